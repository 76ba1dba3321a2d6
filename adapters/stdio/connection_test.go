package stdio

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

const longSleep = `{"name":"sleep","arguments":{"ms":600000},"_meta":{"progressToken":1}}`

func initialized(t testing.TB, o Options, receive func(jsonrpc.Message)) ports.Connection {
	t.Helper()
	c := start(t, o, receive)
	if got := call(c, mcp.Initialize, "{}"); got.err != nil {
		t.Fatal(got.err)
	}
	return c
}

func hiding(secret string) func(string) string {
	return strings.NewReplacer(secret, "[secret]").Replace
}

func TestLargeCallsPassExactlyInBothDirectionsAtOnce(t *testing.T) {
	c := initialized(t, Options{Command: commandInRole("fakemcp")}, nil)
	waiting := map[string]<-chan outcome{}
	for _, size := range []int{1, 65 << 10, 2 << 20, 1 << 20, 2} {
		arguments := `{"n": 9007199254740993,"s":"\u00e9` + strings.Repeat("x", size) + `"}`
		waiting[arguments] = begin(t.Context(), c, mcp.CallTool, `{"name":"echo","arguments":`+arguments+`}`)
	}
	for want, done := range waiting {
		if got := <-done; string(got.Body.Get("structuredContent")) != want {
			t.Errorf("%d bytes came back changed: %v", len(want), got.err)
		}
	}
}

func TestABusyChildDoesNotHoldUpItsCaller(t *testing.T) {
	c := start(t, Options{Command: command("sleep", []string{"600"}), Environ: os.Environ()}, nil)
	ctx, cancel := context.WithCancel(t.Context())
	done := begin(ctx, c, mcp.CallTool, `{"text":"`+strings.Repeat("x", 2<<20)+`"}`)
	cancel()
	if got := <-done; !errors.Is(got.err, context.Canceled) {
		t.Errorf("got %v", got.err)
	}
}

func TestAnAnswerRightAfterOtherOutputIsDeliveredButAQuotedOneIsNot(t *testing.T) {
	const script = `read line; id=${line#*'"id":'}; id=${id%%,*}
		echo 'will send: {"jsonrpc":"2.0","id":'$id',"result":{"real":false}}'
		echo 'working...{"jsonrpc":"2.0","id":'$id',"result":{"real":true}}'; read line`
	c := start(t, Options{Command: command("sh", []string{"-c", script}), Environ: os.Environ()}, nil)
	if got := call(c, mcp.Ping, "{}"); !got.Body.Get("real").IsTrue() {
		t.Errorf("got %s, %v", got.Raw, got.err)
	}
}

func TestProgressArrivesAndCancellationReachesTheChild(t *testing.T) {
	record := filepath.Join(t.TempDir(), "calls")
	ctx, cancel := context.WithCancel(t.Context())
	c := initialized(t, Options{Command: commandInRole("fakemcp", "-record", record)}, func(jsonrpc.Message) { cancel() })
	c.Send(jsonrpc.NewNotification(mcp.Initialized, nil))
	if got := <-begin(ctx, c, mcp.CallTool, longSleep); !errors.Is(got.err, context.Canceled) {
		t.Errorf("got %v", got.err)
	}
	eventually(t, "the child has it all in order", func() bool {
		calls, _ := os.ReadFile(record)
		return string(calls) == "initialize\nnotifications/initialized\ntools/call sleep {\"ms\":600000}\nnotifications/cancelled\n"
	})
}

func TestOtherOutputGoesToTheLogAsHarmlessText(t *testing.T) {
	const key = "-----BEGIN KEY-----\nMIIEvQIBADANBg\n-----END KEY-----"
	var log transcript
	child := commandInRole("fakemcp", "-banner", strings.Join([]string{
		"v1 \x1b[32mready\x1b[0m with hun\x1b[1mter2", `{"level":"info","key":"hunter2"}`, "[1,2]",
		"\x1b]0;title\a\rover\u202e\u009b\xff\tü", key, strings.Repeat("x", maxLogLine-3) + "hunter2",
	}, "\n"))
	child.Env = append(child.Env, variable("KEY", key))
	initialized(t, Options{Command: child, Stderr: &log, Scrub: strings.NewReplacer("hunter2", "[secret]", key, "[secret]").Replace}, nil)
	eventually(t, "the last line is logged", func() bool { return strings.Contains(log.String(), longLineNote) })
	want := []string{
		"v1 ready with [secret]", `{"level":"info","key":"[secret]"}`, "[1,2]",
		`\x1b]0;title\a\rover\u202e\u009b` + "\ufffd\tü", "[secret]", "[secret]", "[secret]", longLineNote, "",
	}
	if diff := cmp.Diff(want, strings.Split(log.String(), "\n")); diff != "" {
		t.Error(diff)
	}
}

func TestStderrLinesOnBothSidesOfTheLimit(t *testing.T) {
	var log transcript
	l, longest := newChildLog(Options{Command: commandInRole(), Stderr: &log}), strings.Repeat("x", maxLogLine)
	l.addAll(strings.NewReader(longest + "\r\n" + longest + "y\n" + longest + longest + "secret\nlast"))
	<-l.flushed()
	if log.String() != longest+"\n"+longLineNote+"\n"+longLineNote+"\nlast\n" || len(l.lastLines()) > maxQuotedOutput {
		t.Errorf("the log ends in %q", l.lastLines())
	}
}

func TestALogThatNobodyReadsStallsNothing(t *testing.T) {
	var log transcript
	log.Lock()
	initialized(t, Options{Command: commandInRole("flood"), Stderr: &log}, nil).Close()
	log.Unlock()
	eventually(t, "the loss is reported", func() bool { return strings.Contains(log.String(), "faster than the log was read") })
}

func TestAChildThatDiesAtStartSaysWhy(t *testing.T) {
	c := start(t, Options{Command: commandInRole("die", "starting\nbad key hunter2"), Scrub: hiding("hunter2")}, nil)
	for range 2 {
		if got := call(c, mcp.Initialize, "{}"); !got.failedWith("exited with code 4", "starting\nbad key [secret]") {
			t.Errorf("got %v", got.err)
		}
	}
}

func TestACallThatMayHaveRunIsNotReportedLost(t *testing.T) {
	c := initialized(t, Options{Command: commandInRole("fakemcp")}, nil)
	if got := call(c, mcp.CallTool, `{"name":"crash"}`); !got.failedWith("code 3", "crashing") || errors.Is(got.err, mcp.ErrSessionLost) {
		t.Errorf("the fatal call got %v", got.err)
	}
	if got := call(c, mcp.Ping, "{}"); !errors.Is(got.err, mcp.ErrSessionLost) {
		t.Errorf("the next call got %v", got.err)
	}
}

func TestCloseFailsWaitingCallsThoughTheReceiverIsStuck(t *testing.T) {
	t.Parallel()
	stuck := make(chan struct{})
	c := initialized(t, Options{Command: commandInRole("fakemcp")}, func(jsonrpc.Message) { close(stuck); <-t.Context().Done() })
	waiting := begin(t.Context(), c, mcp.CallTool, longSleep)
	<-stuck
	c.Close()
	if got := <-waiting; !errors.Is(got.err, mcp.ErrClosed) {
		t.Errorf("got %v", got.err)
	}
}

func TestTheChildGetsWhatProgramsNeedAndNoSecrets(t *testing.T) {
	passed := []string{
		"HOME=/h", "LC_ALL=C", "https_proxy=http://proxy.example", "NO_PROXY=a", "SSL_CERT_FILE=/ca", "SystemRoot=C:\\Windows",
		"APPDATA=a", "ComSpec=c", "PATHEXT=.EXE", "NVM_DIR=/n", "ASDF_NODEJS_VERSION=22", "MISE_DATA_DIR=/m", "VOLTA_HOME=/v",
		"DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH=/c", "DOCKER_CONFIG=/d", "CLAUDE_PROJECT_DIR=/p",
		"npm_config_registry=https://mirror.example", "PIP_INDEX_URL=https://mirror.example",
	}
	withheld := []string{
		"ANTHROPIC_API_KEY=k", "OPENAI_API_KEY=k", "TOOLGATE_HOME=/t", "MISE_GITHUB_TOKEN=k", "npm_config__authToken=k",
		"SSH_AUTH_SOCK=/s", "NODE_OPTIONS=-r x", "PIP_INDEX_URL=https://u:k@mirror.example", "LANG=overridden", "=C:=C:\\",
	}
	child := commandInRole("fakemcp")
	child.Env = append(child.Env, variable("LANG", "own"), variable("OWN_TOKEN", "a=b"))
	got := call(initialized(t, Options{Command: child, Environ: slices.Concat(passed, withheld)}, nil), mcp.CallTool, `{"name":"env"}`)
	text, _ := got.Body.Get("content").Elements()[0].Get("text").Text()
	seen := slices.DeleteFunc(strings.Split(text, "\n"), func(entry string) bool { return strings.HasPrefix(entry, "MCP_RUN_MARK=") })
	if diff := cmp.Diff(append(passed, "GORACE=atexit_sleep_ms=0", "LANG=own", "OWN_TOKEN=a=b"), seen); diff != "" {
		t.Error(diff)
	}
}

func TestAPrivateCAIsAddedToTheRootsInUse(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(name, dir)
	}
	env := inherit([]string{"SSL_CERT_FILE=" + writeFile(t, dir, "public", "PUBLIC"), "NODE_EXTRA_CA_CERTS=" + writeFile(t, dir, "node", "NODE")}, false)
	if err := trust(env, writeFile(t, dir, "private", byteOrderMark+"PRIVATE")); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"NODE_EXTRA_CA_CERTS": "NODE", "SSL_CERT_FILE": "PUBLIC", "REQUESTS_CA_BUNDLE": "PUBLIC", "CURL_CA_BUNDLE": "PUBLIC"} {
		if got, err := os.ReadFile(env.get(name)); !bytes.Equal(got, []byte(want+"\nPRIVATE")) {
			t.Errorf("%s holds %.40q, %v", name, got, err)
		}
	}
}

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func BenchmarkCall(b *testing.B) {
	for _, size := range []int{200, 10 << 20} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			c := start(b, Options{Command: commandInRole("sized")}, nil)
			b.SetBytes(int64(size))
			for b.Loop() {
				if got := <-begin(b.Context(), c, strconv.Itoa(size), "{}"); got.err != nil {
					b.Fatal(got.err)
				}
			}
		})
	}
}

func BenchmarkStartToFirstAnswer(b *testing.B) {
	for b.Loop() {
		c := initialized(b, Options{Command: commandInRole("fakemcp"), Environ: os.Environ()}, nil)
		b.StopTimer()
		c.Close()
		b.StartTimer()
	}
}

func TestAtMost16MiBOfInputWaitForAChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := input{size: 16<<20 - 1, drained: make(chan struct{})}
		began := time.Now()
		if err := stuck.send(nil); err != nil || time.Since(began) != 0 {
			t.Errorf("with room for a line: %v after %v", err, time.Since(began))
		}
		if err := stuck.send(nil); !errors.Is(err, errNotReading) || time.Since(began) != 10*time.Second {
			t.Errorf("without: %v after %v", err, time.Since(began))
		}
	})
}
