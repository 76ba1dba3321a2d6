//go:build unix

package stdio

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

const (
	shell = "/bin/sh"
	// markVariable carries the run's mark to descendants that leave the group.
	markVariable = "MCP_RUN_MARK"
	pollInterval = 10 * time.Millisecond
	killGrace    = 300 * time.Millisecond
)

// watchdogScript ends the tree if Toolgate dies, which it notices when its stdin closes. It
// runs inside the child's process group, so "kill 0" cannot reach an unrelated process, and
// the group's id is not reused until we have reaped the watchdog.
const watchdogScript = `trap '' HUP INT QUIT TERM TSTP TTIN TTOU
read -r _
mark=$1
marked() {
	for file in $(grep -lsF "$mark" /proc/[0-9]*/environ /proc/[0-9]*/limits); do
		pid=${file#/proc/}
		grep -qsF "$mark" "$file" && kill -s "$1" "${pid%/*}"
	done
}
kill -s TERM 0; marked TERM
sleep 1
marked KILL; marked KILL; kill -s KILL 0`

// tree is a child's process group and, on Linux, every process that carries its mark.
type tree struct {
	leader        *os.Process
	mark          uint64
	watchdog      *exec.Cmd
	watchdogStdin *os.File // only Toolgate holds this end of the watchdog's stdin
}

func startTree(cmd *exec.Cmd) (*tree, error) {
	t := &tree{mark: 1<<62 | rand.Uint64()>>2} // always 19 digits, which no other text holds by chance
	// If another Toolgate started us, its mark is passed on too.
	cmd.Env = append(cmd.Env, markVariable+"="+t.markText()+os.Getenv(markVariable))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := t.start(cmd); err != nil {
		return nil, err
	}
	t.leader = cmd.Process
	return t, nil
}

func (t *tree) markText() string { return strconv.FormatUint(t.mark, 10) }

// startWatchdog starts the watchdog, if there is a shell. The leader must not have been reaped yet.
func (t *tree) startWatchdog() {
	stdin, watchdogStdin, err := os.Pipe()
	if err != nil {
		return
	}
	defer stdin.Close()
	watchdog := exec.Command(shell, "-c", watchdogScript, "toolgate-watchdog", t.markText())
	watchdog.Stdin, watchdog.Dir = stdin, "/"
	watchdog.Env = []string{"PATH=/usr/bin:/bin:/run/current-system/sw/bin"} // the last is NixOS's
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: t.leader.Pid}
	if watchdog.Start() != nil {
		_ = watchdogStdin.Close()
		return
	}
	t.watchdog, t.watchdogStdin = watchdog, watchdogStdin
}

// end sends SIGTERM to whatever still runs, and SIGKILL after grace.
func (t *tree) end(grace time.Duration) {
	if t.signalMembers(syscall.SIGTERM) {
		t.repeat(0, grace)
		t.repeat(syscall.SIGKILL, killGrace)
	}
	_ = t.leader.Kill() // it may have left its group; once reaped, it gets no signal
	if t.watchdog != nil {
		_ = syscall.Kill(-t.leader.Pid, syscall.SIGKILL)
		_ = t.watchdog.Wait()
		_ = t.watchdogStdin.Close()
	}
}

// repeat sends a signal until no member is left or the time is up.
func (t *tree) repeat(signal syscall.Signal, limit time.Duration) {
	for deadline := time.Now().Add(limit); t.signalMembers(signal) && time.Now().Before(deadline); {
		time.Sleep(pollInterval)
	}
}

func (t *tree) isWatchdog(pid int) bool { return t.watchdog != nil && pid == t.watchdog.Process.Pid }

// writeRoom writes what a non-blocking pipe has room for.
func writeRoom(pipe *os.File, p []byte) (n int, err error) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(fd uintptr) { n, err = syscall.Write(int(fd), p) }); closed != nil {
		return 0, closed
	}
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		return 0, nil
	}
	return max(n, 0), err
}

// readWaiting reads what is already in a non-blocking pipe.
func readWaiting(pipe *os.File, p []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	return n
}
