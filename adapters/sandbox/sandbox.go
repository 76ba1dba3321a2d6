// Package sandbox starts programs confined to a [confine.Profile].
//
// On Linux 5.12 and later, the running binary is executed again in new user,
// mount and PID namespaces, where an init function takes over, arranges the
// mounts, and starts the program without the privilege to undo them. Importing
// this package is all that a binary needs for that. On macOS the program runs
// under sandbox-exec, which no test has tried. Other systems have no isolation.
//
// Known gaps: a program can leave something that the user later runs outside,
// wherever its profile lets it write; it can talk to any socket that its profile does not
// hide; and a file that is replaced from outside loses its cover until the
// program is started again.
package sandbox

import (
	"errors"
	"fmt"
	"os/exec"

	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/ports"
)

// Spawn starts a program as it is, and sees to what it starts in turn.
type Spawn = func(*exec.Cmd) (ports.Process, error)

// Start runs cmd's Path with its Args, Env, Dir and three streams, in a session
// of its own, and leaves cmd as it was. The program has not run if there is an
// error, which is [confine.ErrUnavailable] only if the system is the cause.
// spawn is used where the sandbox cannot end a program's descendants itself.
func Start(cmd *exec.Cmd, profile confine.Profile, spawn Spawn) (ports.Process, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	return start(cmd, profile, spawn)
}

// Check returns nil if programs can be isolated here, and otherwise why not.
func Check() error { return check() }

func unavailable(reason string) error {
	return fmt.Errorf("%w: %s", confine.ErrUnavailable, reason)
}

func setUpFailed(err error) error {
	if errors.Is(err, confine.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("its sandbox could not be set up: %v", err) //nolint:errorlint // a missing path here is not a missing program
}
