//go:build !linux && !darwin

package sandbox

import (
	"os/exec"
	"runtime"
	"time"
)

func (*Process) start(*exec.Cmd, Options) error {
	_, err := check()
	return err
}

func check() (weaker, err error) {
	return nil, unavailable("Toolgate has no sandbox for " + runtime.GOOS + "; run it on Linux (WSL 2 will do) or macOS")
}

func changeTime(string) time.Time { return time.Time{} }
