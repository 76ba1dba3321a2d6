//go:build !linux && !darwin

package sandbox

import (
	"os/exec"
	"runtime"

	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/ports"
)

func start(*exec.Cmd, confine.Profile, Spawn) (ports.Process, error) {
	return nil, setUpFailed(check())
}

func check() error {
	return unavailable("Toolgate has no sandbox for " + runtime.GOOS + "; run it on Linux (WSL 2 will do) or macOS")
}
