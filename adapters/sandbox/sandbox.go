// Package sandbox starts programs confined to a [sandbox.Spec].
//
// On Linux the running binary is executed again, and an init function takes over
// and sets the sandbox up: importing this package is all that a binary needs for
// that. It uses user, mount and PID namespaces, and Landlock alone where the
// system forbids those. On macOS the program runs under sandbox-exec, which no
// test has tried. Other systems have no isolation.
//
// A hook that is made or replaced while a program runs is not read-only to it
// until it is started again. [LandlockLimits] says what Landlock alone cannot do.
package sandbox

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// LandlockLimits says what is weaker with Landlock alone.
const LandlockLimits = "hooks in a given folder can be changed, and the names and modes of hidden files and processes can be seen and the modes changed"

// errNoHostFilter means that the system has a sandbox, but cannot keep a program to some hosts.
var errNoHostFilter = errors.New("this system cannot keep a program to some hosts")

// Spawn starts a program as it is, and sees to what it starts in turn.
type Spawn = func(*exec.Cmd) (ports.Process, error)

// Options say how to start a program.
type Options struct {
	Host sandbox.Host
	Spec sandbox.Spec
	// Spawn is used where the sandbox cannot end a program's descendants itself.
	Spawn Spawn
	// Prepare, if set, gets the layout before the program starts.
	Prepare func(sandbox.Layout) error
	// Refused, if set, is told of each different refusal that the sandbox sees.
	Refused func(sandbox.Refusal)
}

// Process is a confined program.
type Process struct {
	ports.Process
	Layout   sandbox.Layout
	Refusals sandbox.Refusals
	// Weaker is set if Landlock alone confines it, and says why there are no namespaces.
	Weaker error

	cleanups []func()
	cleaned  sync.Once
}

// End also frees what the sandbox held for the program.
func (p *Process) End(grace time.Duration) {
	p.Process.End(grace)
	p.cleanUp()
}

func (p *Process) cleanUp() {
	p.cleaned.Do(func() {
		for _, cleanup := range p.cleanups {
			cleanup()
		}
	})
}

// Start runs cmd's Path with its Args, Env, Dir and three streams, and leaves
// cmd as it was. The program has not run if there is an error, which is
// [sandbox.ErrUnavailable] only if the system is the cause.
func Start(cmd *exec.Cmd, o Options) (*Process, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	p := &Process{}
	p.Refusals.First = o.Refused
	err := p.start(cmd, o)
	if errors.Is(err, errNoHostFilter) && o.Spec.Network.FromProfile {
		p.cleanUp()
		o.Spec.Network = sandbox.Network{}
		return Start(cmd, o)
	}
	if err != nil {
		p.cleanUp()
		return nil, err
	}
	return p, nil
}

// Check returns an error if programs cannot be isolated here. Otherwise weaker is
// set if there is only Landlock, and says why.
func Check() (weaker, err error) { return check() }

func unavailable(reason string) error {
	return fmt.Errorf("%w: %s", sandbox.ErrUnavailable, reason)
}

func setUpFailed(err error) error {
	if errors.Is(err, sandbox.ErrUnavailable) || errors.Is(err, errNoHostFilter) {
		return err
	}
	return fmt.Errorf("its sandbox could not be set up: %v", err) //nolint:errorlint // a missing path here is not a missing program
}
