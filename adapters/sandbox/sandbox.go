// Package sandbox starts programs confined to a [sandbox.Spec].
//
// On Linux the running binary is executed again, and package sandboxinit sets the sandbox up from the
// inside; a binary needs only to import this package for that. The sandbox uses user, mount and PID
// namespaces, or Landlock alone where the system forbids those. On macOS the program runs under
// sandbox-exec, which no test has tried. Other systems have no sandbox.
//
// A hook is a file that other programs run, such as a Git hook. Mounts make those that exist read-only.
// With namespaces and Linux 5.19, a server can also make no new one, since package egress carries out
// its writes to the given folders. [LandlockLimits] says what Landlock alone cannot do.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// LandlockLimits says what is weaker with Landlock alone.
const LandlockLimits = "hooks in a given folder can be changed, and the names and modes of hidden files and processes can be seen and the modes changed"

// errNoHostFilter means that the system has a sandbox, but cannot limit the hosts that a program reaches.
var errNoHostFilter = errors.New("this system cannot keep a program to some hosts")

// Spawn starts a program without a sandbox. Ending the returned process also ends its descendants.
type Spawn = func(*exec.Cmd) (ports.Process, error)

// Options say how to start a program.
type Options struct {
	Host sandbox.Host
	Spec sandbox.Spec
	// Spawn is used where the sandbox cannot end a program's descendants itself.
	Spawn Spawn
	// Prepare, if set, gets the layout before the program starts.
	Prepare func(sandbox.Layout) error
	// Refused, if set, is called once for each distinct refusal that the sandbox sees.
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

// Start runs cmd's Path with its Args, Env, Dir and three streams, and does not change cmd. If there
// is an error, the program has not run. The error is [sandbox.ErrUnavailable] only if the system is
// the cause.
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
	return fmt.Errorf("its sandbox could not be set up: %v", err) //nolint:errorlint // Callers would take a wrapped ErrNotExist for a missing program.
}

// ThisHost describes the machine, the user and the running binary. The caller adds the Secrets.
func ThisHost() sandbox.Host {
	running, _ := os.Executable()
	host := sandbox.Host{
		Files: os.DirFS("/"), Changed: changeTime, Getenv: os.Getenv, Root: os.Geteuid() == 0,
		Binaries: []string{running, FindProgram(os.Args[0])}, Trusted: []string{FindProgram("toolgate")},
	}
	if home, err := os.UserHomeDir(); err == nil {
		host.UserHome = filepath.Clean(home)
	}
	return host
}

// FindProgram returns a program's absolute path, or "" if there is none.
func FindProgram(name string) string {
	found, err := exec.LookPath(name)
	if err == nil {
		found, _ = filepath.Abs(found)
	}
	return found
}

// CommandFiles returns a command's program and the files among its arguments, such as an interpreter's script.
func CommandFiles(words []string) (files []string) {
	if len(words) == 0 {
		return nil
	}
	for _, word := range words[1:] {
		word, _ = filepath.Abs(word)
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() {
			files = append(files, word)
		}
	}
	return append(files, FindProgram(words[0]))
}
