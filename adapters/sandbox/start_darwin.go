package sandbox

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"sync"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// check fails inside another sandbox, since macOS does not nest them.
var check = sync.OnceValues(func() (weaker, err error) {
	if err := try([]string{"-p", "(version 1)(allow default)"}); err != nil {
		return nil, unavailable(err.Error())
	}
	return nil, nil
})

func try(args []string) error {
	if output, err := exec.Command(sandboxExec, slices.Concat(args, []string{"/usr/bin/true"})...).CombinedOutput(); err != nil {
		return fmt.Errorf("sandbox-exec failed (%w): %s", err, bytes.TrimSpace(output))
	}
	return nil
}

func (p *Process) start(cmd *exec.Cmd, o Options) (err error) {
	if len(o.Spec.Network.Hosts) > 0 {
		return fmt.Errorf("%w: macOS allows a program the whole network or none of it", errNoHostFilter)
	}
	o.Spec.GuardHooks = false
	if err := p.prepare(cmd, o); err != nil {
		return err
	}
	args, program := p.Layout.Seatbelt(), p.Layout.Program
	// The profile is tried first, since its failure would later look like the program's.
	if err := try(args); err != nil {
		if _, err := check(); err != nil {
			return err
		}
		return setUpFailed(err)
	}
	wrapped := exec.Command(sandboxExec, slices.Concat(args, []string{program.Path}, program.Args[1:])...)
	wrapped.Env, wrapped.Dir, wrapped.WaitDelay = program.Env, program.Dir, cmd.WaitDelay
	wrapped.Stdin, wrapped.Stdout, wrapped.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	p.Process, err = o.Spawn(wrapped)
	return err
}
