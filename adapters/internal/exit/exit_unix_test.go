//go:build unix

package exit_test

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/toolgate/toolgate/adapters/internal/exit"
	"github.com/toolgate/toolgate/ports"
)

func TestASignalIsToldApartFromAnExitCode(t *testing.T) {
	for script, want := range map[string]ports.Exit{
		"exit 0": {}, "exit 143": {Code: 143}, "kill $$": {Code: 143, Signal: "terminated"},
	} {
		cmd := exec.Command("/bin/sh", "-c", script)
		if err := cmd.Run(); cmd.ProcessState == nil {
			t.Fatal(err)
		}
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if got := exit.Of(status); got != want {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
	}
}
