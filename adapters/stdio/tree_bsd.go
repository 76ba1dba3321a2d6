//go:build unix && !linux

package stdio

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

func (*tree) start(cmd *exec.Cmd) error { return cmd.Start() }

// signalMembers signals the process group if it has any member besides the watchdog, and
// reports whether it did.
func (t *tree) signalMembers(signal syscall.Signal) bool {
	listed, _ := exec.Command("/usr/bin/pgrep", "-g", strconv.Itoa(t.leader.Pid)).Output()
	found := slices.ContainsFunc(strings.Fields(string(listed)), func(field string) bool {
		pid, err := strconv.Atoi(field)
		return err == nil && !t.isWatchdog(pid)
	})
	return found && syscall.Kill(-t.leader.Pid, signal) == nil
}
