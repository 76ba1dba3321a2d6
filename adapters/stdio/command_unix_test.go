//go:build unix

package stdio

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
)

func script(text string) Options {
	return Options{Command: command(shell, []string{"-c", text}), Environ: os.Environ()}
}

func TestAProgramAddedUnderNvmRunsWithoutItOnPATH(t *testing.T) {
	nvm, system, link := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "this-terminal")
	writeFile(t, nvm, "npx", "#!/bin/sh\nexec node\n")
	writeFile(t, nvm, "node", "#!/bin/sh\necho new node >&2\n")
	writeFile(t, system, "node", "#!/bin/sh\necho old node >&2\n")
	if err := os.Symlink(nvm, link); err != nil {
		t.Fatal(err)
	}
	npx := command("npx", nil)
	found, err := FindProgram(npx, []string{"PATH=" + link + ":" + system})
	if err != nil || found.Path != filepath.Join(link, "npx") {
		t.Fatalf("found %v, %v", found, err)
	}
	os.Remove(link)
	npx.Fallback = found.Fallback
	if got := call(start(t, Options{Command: npx, Environ: []string{"PATH=" + system}}, nil), mcp.Ping, "{}"); !got.failedWith("new node") {
		t.Errorf("got %v", got.err)
	}
}

func TestWhatCannotStartSaysWhy(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	writeFile(t, dir, "planted", "#!/bin/sh\n")
	if err := os.Chmod(writeFile(t, dir, "plain", ""), 0o600); err != nil {
		t.Fatal(err)
	}
	ownPath := command("planted", nil, variable("PATH", "/own"))
	ownPath.Fallback = []string{dir}
	for want, c := range map[string]*server.Command{
		"PATH searched: /a:/b)":   command("planted", nil),
		"PATH searched: /own)":    ownPath,
		"absent was not found":    command("./absent", nil),
		"plain is not executable": command("./plain", nil),
		"Windows line ending":     command(writeFile(t, dir, "crlf", "#!/bin/sh\r\n"), nil),
		"directory /gone is":      {Program: shell, Dir: "/gone"},
	} {
		if _, err := Start(Options{Command: c, Environ: []string{"PATH=/a:.::/b"}}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARelativeProgramIsFoundFromTheWorkingDirectory(t *testing.T) {
	dir := t.TempDir()
	want := writeFile(t, dir, "serve", "")
	if found, err := FindProgram(&server.Command{Program: "./serve", Dir: dir}, nil); found.Path != want {
		t.Errorf("found %v, %v", found, err)
	}
}

func TestAChildThatClosesAStreamIsEnded(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"<&-", ">&-"} {
		c := start(t, script("exec sleep 600 "+stream), nil)
		// More than a pipe holds, so that the write cannot finish before stdin closes.
		if got := call(c, mcp.Ping, `{"a":"`+strings.Repeat("x", 2*widePipe)+`"}`); !got.failedWith("signal: terminated") {
			t.Errorf("%s: got %v", stream, got.err)
		}
	}
}

func TestCloseFreesACallToAChildThatDoesNotRead(t *testing.T) {
	t.Parallel()
	reading := make(chan struct{})
	c := start(t, script(`head -c 1 >/dev/null; echo '{"jsonrpc":"2.0","method":"m"}'; exec sleep 600`), func(jsonrpc.Message) { close(reading) })
	go func() { <-reading; c.Close() }()
	if got := call(c, mcp.Ping, `{"a":"`+strings.Repeat("x", 2*widePipe)+`"}`); !errors.Is(got.err, mcp.ErrClosed) {
		t.Errorf("got %v", got.err)
	}
}

func TestAnswersAlreadyWrittenOutliveTheChild(t *testing.T) {
	exited := make(chan struct{})
	c := start(t, script(`read -r a; read -r b; echo '{"jsonrpc":"2.0","method":"m"}'; read -r c
		echo '{"jsonrpc":"2.0","id":1,"result":{}}'; exit 5`), func(jsonrpc.Message) { exited <- struct{}{}; <-exited })
	first := make(chan error, 1)
	c.Call(t.Context(), jsonrpc.NewRequest(jsonrpc.ID("1"), mcp.Ping, nil), jsonrpc.Reply{Done: func(_ jsonrpc.Message, err error) { first <- err }})
	second := begin(t.Context(), c, mcp.Ping, "{}")
	<-exited // the reader is now held up, and the answer will still be in the pipe
	c.Send(jsonrpc.NewNotification("go-on", nil))
	<-c.(*connection).child.gone //nolint:errcheck // Start makes no other kind
	close(exited)
	if err, got := <-first, <-second; err != nil || !got.failedWith("code 5") {
		t.Errorf("got %v, then %v", err, got.err)
	}
}
