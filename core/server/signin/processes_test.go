package signin_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

const homeVariable = "SIGNIN_TEST_HOME"

func TestMain(m *testing.M) {
	if home := os.Getenv(homeVariable); home != "" {
		fmt.Println(callWhenStdinCloses(home))
		return
	}
	m.Run()
}

func connectorOnDisk(home string) *signin.Connector {
	store := boltstore.New(filepath.Join(home, "toolgate.db"))
	return newConnector(vault.New(store, keyfile.New(filepath.Join(home, "keyfile"))), store, &memory.AuditLog{})
}

// callWhenStdinCloses is a bridge in a process of its own. It loads the token, and makes
// its call when stdin closes.
func callWhenStdinCloses(home string) error {
	ctx, connector := context.Background(), connectorOnDisk(home)
	record, err := connector.Stored(ctx, docs)
	if err != nil {
		return err
	}
	b := bridge{record, connector.Credentials(record)}
	if _, err := b.Token(ctx); err != nil {
		return err
	}
	fmt.Println("ready")
	if cue, _ := io.ReadAll(os.Stdin); string(cue) == "later" {
		connector.Now = func() time.Time { return time.Now().Add(time.Hour) }
	}
	return b.call(ctx, "echo")
}

type process struct {
	*exec.Cmd
	cue    io.WriteCloser
	output *bufio.Reader
}

func (w *harness) onDisk() (home string) {
	home = w.TempDir()
	w.connector = connectorOnDisk(home)
	w.connected(signin.Request{})
	return home
}

func (w *harness) spawn(home string) process {
	w.Helper()
	command := exec.CommandContext(w.Context(), os.Args[0])
	command.Env = append(os.Environ(), homeVariable+"="+home, "GORACE=atexit_sleep_ms=0")
	cue, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	w.ok(command.Start())
	w.Cleanup(func() { _ = command.Wait() })
	p := process{command, cue, bufio.NewReader(output)}
	equal(w, "first line", p.line(), "ready")
	return p
}

func (p process) line() string {
	line, _ := p.output.ReadString('\n')
	return strings.TrimSpace(line)
}

func (p process) start(cue string) {
	_, _ = io.WriteString(p.cue, cue)
	p.cue.Close()
}

func TestTwentyProcessesSpendOneRefreshToken(t *testing.T) {
	for name, cue := range map[string]string{"told by the clock": "later", "told by a 401": ""} {
		t.Run(name, func(t *testing.T) {
			w := newHarness(t, quirks{})
			home := w.onDisk()
			var all []process
			for range 20 {
				all = append(all, w.spawn(home))
			}
			w.ExpireTokens()
			w.Change(func(o *quirks) { o.OnToken = func() { time.Sleep(200 * time.Millisecond) } }) // so that the others catch up
			for _, p := range all {
				p.start(cue)
			}
			for _, p := range all {
				equal(w, "error", p.line(), "<nil>")
			}
			equal(w, "renewals", w.Refreshes(), 1)
			w.ExpireTokens()
			w.ok(w.bridge().call(t.Context(), "echo")) // nobody erased the winner's refresh token
		})
	}
}

func TestAProcessKilledWhileItHoldsTheLockBlocksNobody(t *testing.T) {
	w := newHarness(t, quirks{})
	home := w.onDisk()
	victim, waiter := w.spawn(home), w.spawn(home)
	holding := make(chan struct{})
	w.ExpireTokens()
	w.Change(func(o *quirks) { o.BeforeToken = func(r *http.Request) { close(holding); <-r.Context().Done() } })
	victim.start("")
	<-holding
	w.Change(func(o *quirks) { o.BeforeToken = nil })
	waiter.start("")
	w.ok(victim.Process.Kill())
	equal(w, "error", waiter.line(), "<nil>")
}
