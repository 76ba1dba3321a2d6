package sandbox_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/ports"
)

func TestAProgramGetsItsOwnIdsArgumentsAndEnvironment(t *testing.T) {
	w := newWorld(t)
	cmd := exec.Command("/bin/sh", "-c", `echo $(id -u) $(id -g) "[$1][$2]" $A $GOMAXPROCS`, "sh", "", "two\nlines")
	cmd.Env = []string{"A=1", "A=2"}
	w.wantOutput(cmd, w.server(), fmt.Sprint(os.Geteuid(), os.Getegid(), " [][two\nlines] 2"))
}

func TestAnExitIsReportedAsItWas(t *testing.T) {
	w := newWorld(t)
	for script, want := range map[string]ports.Exit{
		"exit 0": {}, "exit 143": {Code: 143}, "kill $$": {Code: 143, Signal: "terminated"}, "kill -KILL 0": {Code: 137, Signal: "killed"},
		"sleep 1000 & exit 3": {Code: 3},
	} {
		if got, output := w.run(w.shell(script), w.server()); got != want {
			t.Errorf("%s: got %v, want %v: %s", script, got, want, output)
		}
	}
}

func TestAProgramThatCannotStartIsNotASandboxThatFailed(t *testing.T) {
	w := newWorld(t)
	w.write("$HOME/script", "#!/no/such/interpreter\n")
	if _, err := w.start(exec.Command(w.expand("$HOME/script")), w.server()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want a missing file", err)
	}
	must(t, os.RemoveAll(w.expand("$HOME/keys")))
	w.link("keys", "$HOME/keys")
	w.wantRefusal(w.shell("true"), w.server(), "could not be set up")
}

func TestCheckSaysWhyThereAreNoNamespaces(t *testing.T) {
	w := newWorld(t)
	if exit, output := w.run(deed("check", ""), w.server()); exit.Code != refused || !strings.Contains(output, "_namespaces is 0") {
		t.Errorf("inside a sandbox, the check %v: %s", exit, output)
	}
}

func TestAProgramsParentIsNotProcessOne(t *testing.T) {
	w := newWorld(t)
	w.wantOutput(w.shell(`test $PPID -gt 1 && test -d /proc/$PPID && echo alive`), w.server(), "alive")
}

func TestAProgramHasATemporaryFolderThatGoesWithIt(t *testing.T) {
	w := newWorld(t)
	exit, temp := w.run(w.shell(`mktemp`), w.server())
	if _, err := os.Stat(filepath.Dir(temp)); exit.Code != 0 || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it %v with %q, whose folder gives %v", exit, temp, err)
	}
}

func TestOrphansAreReaped(t *testing.T) {
	w := newWorld(t)
	w.needNamespaces()
	w.wantOutput(w.shell(`pid=$(true & echo $!); while test -e /proc/$pid; do sleep 0.01; done`), w.server(), "")
}

// family reports each SIGTERM and goes on, as does its child in another session.
const family = `stay='trap "echo term" TERM; echo ready; while :; do sleep 1000 & wait; done'; env -i setsid sh -c "$stay" & eval "$stay"`

// watch returns a pipe that ends only when no process is left to write to it.
func watch(t *testing.T, cmd *exec.Cmd, start func()) *bufio.Reader {
	t.Helper()
	ours, theirs, err := os.Pipe()
	must(t, errors.Join(err, ours.SetDeadline(time.Now().Add(patience))))
	t.Cleanup(func() { _ = ours.Close() })
	cmd.Stdout = theirs
	start()
	must(t, theirs.Close())
	lines := bufio.NewReader(ours)
	wantLines(t, lines, "ready", "ready")
	return lines
}

func wantLines(t *testing.T, lines *bufio.Reader, want ...string) {
	t.Helper()
	for _, line := range want {
		if got, err := lines.ReadString('\n'); got != line+"\n" {
			t.Fatalf("got %q, %v; want %q", got, err, line)
		}
	}
}

func TestEndTerminatesEachProcessOnceAndThenKillsIt(t *testing.T) {
	w := newWorld(t)
	w.needNamespaces() // else the way to spawn does this
	var process ports.Process
	cmd := w.shell(family)
	lines := watch(t, cmd, func() {
		var err error
		process, err = w.start(cmd, w.server())
		must(t, err)
	})
	process.End(2 * time.Second)
	if rest, err := io.ReadAll(lines); err != nil || string(rest) != "term\nterm\n" || process.Wait().Signal != "killed" {
		t.Errorf("it %v after %q, %v", process.Wait(), rest, err)
	}
}

func TestNothingOutlivesAKilledToolgate(t *testing.T) {
	w := newWorld(t)
	w.vars["TMPDIR"] = w.root // where the killed process leaves a folder
	host := w.equip(deed("host", family))
	lines := watch(t, host, func() { must(t, host.Start()) })
	must(t, host.Process.Kill())
	_ = host.Wait()
	if _, err := io.ReadAll(lines); err != nil {
		t.Error(err)
	}
}

func TestAClosedStdoutIsSeenWhileTheProgramRuns(t *testing.T) {
	w := newWorld(t)
	cmd := w.shell("echo ready; echo ready; exec sleep 1000 >&-")
	lines := watch(t, cmd, func() {
		process, err := w.start(cmd, w.server())
		must(t, err)
		t.Cleanup(func() { process.End(patience) })
	})
	if _, err := io.ReadAll(lines); err != nil {
		t.Error(err)
	}
}
