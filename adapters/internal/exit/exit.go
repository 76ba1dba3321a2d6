// Package exit converts the wait status of a process into a [ports.Exit], for the adapters that start programs.
package exit

import (
	"syscall"

	"github.com/toolgate/toolgate/ports"
)

// Of returns how a process ended. One that a signal killed has the code 128 plus the signal's number,
// as in a shell.
func Of(status syscall.WaitStatus) ports.Exit {
	if status.Signaled() {
		return ports.Exit{Code: 128 + int(status.Signal()), Signal: status.Signal().String()}
	}
	return ports.Exit{Code: status.ExitStatus()}
}
