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
	f := newFixture(t)
	cmd := exec.Command("/bin/sh", "-c", `echo $(id -u) $(id -g) "[$1][$2]" $A $GOMAXPROCS`, "sh", "", "two\nlines")
	cmd.Env = []string{"A=1", "A=2"}
	f.wantOutput(cmd, f.serverSpec(), fmt.Sprint(os.Geteuid(), os.Getegid(), " [][two\nlines] 2"))
}

func TestAnExitIsReportedAsItWas(t *testing.T) {
	f := newFixture(t)
	for script, want := range map[string]ports.Exit{
		"exit 0": {}, "exit 143": {Code: 143}, "kill $$": {Code: 143, Signal: "terminated"}, "kill -KILL 0": {Code: 137, Signal: "killed"},
		"sleep 1000 & exit 3": {Code: 3},
	} {
		if got, output := f.run(f.shell(script), f.serverSpec()); got != want {
			t.Errorf("%s: got %v, want %v: %s", script, got, want, output)
		}
	}
}

func TestAMissingProgramIsToldApartFromAFailedSetUp(t *testing.T) {
	f := newFixture(t)
	f.write("$HOME/script", "#!/no/such/interpreter\n")
	if _, err := f.start(exec.Command(f.expand("$HOME/script")), f.serverSpec()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want a missing file", err)
	}
	must(t, os.RemoveAll(f.expand("$HOME/keys")))
	f.link("keys", "$HOME/keys")
	f.wantRefusal(f.shell("true"), f.serverSpec(), "could not be set up")
}

func TestCheckSaysWhyThereAreNoNamespaces(t *testing.T) {
	f := newFixture(t)
	if exit, output := f.run(actionCommand("check", ""), f.serverSpec()); exit.Code != exitRefused || !strings.Contains(output, "_namespaces is 0") {
		t.Errorf("inside a sandbox, the check %v: %s", exit, output)
	}
}

func TestAProgramsParentIsNotProcessOne(t *testing.T) {
	f := newFixture(t)
	f.wantOutput(f.shell(`test $PPID -gt 1 && test -d /proc/$PPID && echo alive`), f.serverSpec(), "alive")
}

func TestTheTemporaryFolderIsRemovedWhenTheProgramEnds(t *testing.T) {
	f := newFixture(t)
	exit, temp := f.run(f.shell(`mktemp`), f.serverSpec())
	if _, err := os.Stat(filepath.Dir(temp)); exit.Code != 0 || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it %v with %q, whose folder gives %v", exit, temp, err)
	}
}

func TestOrphansAreReaped(t *testing.T) {
	f := newFixture(t)
	f.needNamespaces()
	f.wantOutput(f.shell(`pid=$(true & echo $!); while test -e /proc/$pid; do sleep 0.01; done`), f.serverSpec(), "")
}

// ignoresSIGTERM is a script that prints each SIGTERM and keeps running, as does its child in another session.
const ignoresSIGTERM = `stay='trap "echo term" TERM; echo ready; while :; do sleep 1000 & wait; done'; env -i setsid sh -c "$stay" & eval "$stay"`

// startWithPipe starts cmd and returns its output, which ends only when no process is left to write to it.
func startWithPipe(t *testing.T, cmd *exec.Cmd, start func()) *bufio.Reader {
	t.Helper()
	ours, theirs, err := os.Pipe()
	must(t, errors.Join(err, ours.SetDeadline(time.Now().Add(timeout))))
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
	f := newFixture(t)
	f.needNamespaces() // Under Landlock, Spawn ends the processes instead.
	var process ports.Process
	cmd := f.shell(ignoresSIGTERM)
	lines := startWithPipe(t, cmd, func() {
		var err error
		process, err = f.start(cmd, f.serverSpec())
		must(t, err)
	})
	process.End(2 * time.Second)
	if rest, err := io.ReadAll(lines); err != nil || string(rest) != "term\nterm\n" || process.Wait().Signal != "killed" {
		t.Errorf("it %v after %q, %v", process.Wait(), rest, err)
	}
}

func TestNothingOutlivesAKilledToolgate(t *testing.T) {
	f := newFixture(t)
	f.vars["TMPDIR"] = f.root // where the killed process leaves a folder
	host := f.withEnv(actionCommand("host", ignoresSIGTERM))
	lines := startWithPipe(t, host, func() { must(t, host.Start()) })
	must(t, host.Process.Kill())
	_ = host.Wait()
	if _, err := io.ReadAll(lines); err != nil {
		t.Error(err)
	}
}

func TestAClosedStdoutIsSeenWhileTheProgramRuns(t *testing.T) {
	f := newFixture(t)
	cmd := f.shell("echo ready; echo ready; exec sleep 1000 >&-")
	lines := startWithPipe(t, cmd, func() {
		process, err := f.start(cmd, f.serverSpec())
		must(t, err)
		t.Cleanup(func() { process.End(timeout) })
	})
	if _, err := io.ReadAll(lines); err != nil {
		t.Error(err)
	}
}
