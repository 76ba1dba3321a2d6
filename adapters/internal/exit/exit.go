// Package exit reads the system's word on how a program ended.
package exit

import (
	"syscall"

	"github.com/toolgate/toolgate/ports"
)

// Of translates a wait status.
func Of(status syscall.WaitStatus) ports.Exit {
	if status.Signaled() {
		return ports.Exit{Code: 128 + int(status.Signal()), Signal: status.Signal().String()}
	}
	return ports.Exit{Code: status.ExitStatus()}
}
