package stdio

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/core/mcp"
)

// family is the number of processes: a launcher and its three children.
const family = 4

func init() {
	roles["tidy"] = runTwice
	// "stubborn" ignores EOF and SIGTERM, and announces itself with a file that is named by its process id.
	roles["stubborn"] = func(args []string) {
		signal.Ignore(syscall.SIGTERM)
		_ = os.WriteFile(filepath.Join(args[0], strconv.Itoa(os.Getpid())), nil, 0o600)
		time.Sleep(3 * waitLimit)
	}
	// "launcher" starts children that hold its pipes: in its group, detached, and
	// detached with no environment. It then stays, or exits at the second request.
	roles["launcher"] = func(args []string) {
		requests := bufio.NewScanner(os.Stdin)
		requests.Scan()
		for i := range family - 1 {
			cmd := roleCommand("stubborn", args[0])
			cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: i > 0}
			if i == 2 {
				cmd.Env = []string{}
			}
			_ = cmd.Start()
		}
		go roles["stubborn"](args)
		if requests.Scan() {
			roles["die"]([]string{"launcher gave up"})
		}
		time.Sleep(3 * waitLimit)
	}
	roles["proxy"] = func(args []string) {
		c, err := Start(Options{Command: commandInRole("launcher", args[0])}, nil)
		if err != nil {
			panic(err)
		}
		for !hasWatchdog() {
			time.Sleep(time.Millisecond)
		}
		fmt.Println(call(c, mcp.Ping, "{}").err)
	}
}

// hasWatchdog reports whether this process has started its second child.
func hasWatchdog() bool {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	children := 0
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		children += len(strings.Fields(string(text)))
	}
	return children == 2 || len(lists) == 0
}

// awaitProcesses waits until the launcher and its children have started, and returns a
// function that counts those that still run.
func awaitProcesses(t *testing.T, dir string) (running func() int) {
	t.Helper()
	var entries []os.DirEntry
	eventually(t, "all have started", func() bool { entries, _ = os.ReadDir(dir); return len(entries) == family })
	var handles []unix.PollFd
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); _ = unix.Close(fd) })
		handles = append(handles, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	return func() int {
		for {
			if ended, err := unix.Poll(handles, 0); err == nil {
				return family - ended
			}
		}
	}
}

// checkOtherRunSurvives checks, as the test ends, that another server's processes were left alone.
func checkOtherRunSurvives(t *testing.T) {
	t.Helper()
	c := start(t, Options{Command: commandInRole("fakemcp")}, nil)
	t.Cleanup(func() {
		if got := call(c, mcp.Ping, "{}"); got.err != nil {
			t.Errorf("the bystander got %v", got.err)
		}
	})
}

func TestCloseEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	checkOtherRunSurvives(t)
	dir := t.TempDir()
	c := start(t, Options{Command: commandInRole("launcher", dir)}, nil)
	begin(t.Context(), c, mcp.Ping, "{}")
	running := awaitProcesses(t, dir)
	c.Close()
	eventually(t, "all have ended", func() bool { return running() == 0 })
}

func TestKillingTheProxyEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	checkOtherRunSurvives(t)
	dir := t.TempDir()
	proxy := roleCommand("proxy", dir)
	proxy.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	running := awaitProcesses(t, dir)
	_ = syscall.Kill(-proxy.Process.Pid, syscall.SIGKILL) // its group, as a client may do
	_ = proxy.Wait()
	eventually(t, "all have ended", func() bool { return running() == 0 })
}

func TestAnExitIsReportedThoughGrandchildrenHoldThePipes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := start(t, Options{Command: commandInRole("launcher", dir)}, nil)
	begin(t.Context(), c, mcp.Ping, "{}")
	running := awaitProcesses(t, dir)
	if got := call(c, mcp.Ping, "{}"); !got.failedWith("code 4", "launcher gave up") {
		t.Errorf("got %v", got.err)
	}
	eventually(t, "all have ended without a Close", func() bool { return running() == 0 })
}

func TestOutputEndsWithTheChildWhoeverElseHoldsThePipe(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(r, w)
	fmt.Fprint(w, "last words")
	out := &output{File: r}
	out.childExited()
	if got := texts(receiveAll(t, out)); len(got) != 1 || got[0] != "last words" {
		t.Errorf("got %q", got)
	}
}

func TestCloseAsksBeforeItKills(t *testing.T) {
	t.Parallel()
	var log transcript
	o := script(`trap 'echo TERM >&2; exit' TERM; echo ready >&2; cat; echo EOF >&2; sleep 600 & wait`)
	o.Stderr = &log
	c := start(t, o, nil)
	eventually(t, "the trap is set", func() bool { return log.String() != "" })
	c.Close()
	eventually(t, "the child has seen both", func() bool { return strings.HasSuffix(log.String(), "EOF\nTERM\n") })
}

func TestCloseLeavesNoProcessOrDescriptor(t *testing.T) {
	if out, err := roleCommand("tidy").CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("%v: %s", err, out)
	}
}

// runTwice prints whatever two runs have left behind in this process.
func runTwice([]string) {
	descriptorsAfterRun := func() int {
		c, _ := Start(Options{Command: commandInRole("fakemcp")}, nil)
		c.Close()
		<-c.(*connection).delivered //nolint:errcheck // Start makes no other kind
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	if first, second := descriptorsAfterRun(), descriptorsAfterRun(); second > first {
		fmt.Println("descriptors grew from", first, "to", second)
	}
	if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); err == nil {
		fmt.Println("a child is left")
	}
}
