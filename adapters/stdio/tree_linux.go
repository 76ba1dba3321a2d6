package stdio

import (
	"bytes"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

func (t *tree) start(cmd *exec.Cmd) error {
	// The death signal covers the moment before the watchdog runs, and systems that have no shell for it.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	if unix.Access(shell, unix.X_OK) != nil {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// A descendant may have an empty environment, or overwrite it with its title, so the mark
	// is also stored as the limit on file locks. That limit is always inherited, and Linux
	// does not enforce it.
	_ = unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: t.mark, Max: unix.RLIM_INFINITY}, nil)
	return nil
}

// signalMembers signals each living member but the watchdog, and reports whether there was one.
func (t *tree) signalMembers(signal syscall.Signal) (found bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || t.isWatchdog(pid) || !t.contains(pid) {
			continue
		}
		// The handle keeps referring to this process even if its id is reused.
		if process, err := os.FindProcess(pid); err == nil {
			found = t.contains(pid) && process.Signal(signal) == nil || found
			_ = process.Release()
		}
	}
	return found
}

// contains reports whether a process is a living member of the tree.
func (t *tree) contains(pid int) bool {
	const state, group, threads = 0, 2, 17 // in stat, after the name
	read := func(name string) []byte {
		text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
		return text
	}
	stat := read("stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	switch {
	case len(fields) <= threads, string(fields[state]) == "Z" && string(fields[threads]) == "1":
		return false
	case t.watchdog != nil && string(fields[group]) == strconv.Itoa(t.leader.Pid):
		return true
	}
	mark := []byte(t.markText())
	return bytes.Contains(read("limits"), mark) || bytes.Contains(read("environ"), mark)
}
