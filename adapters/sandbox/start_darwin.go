package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/ports"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// check fails inside another sandbox, since macOS does not nest them.
var check = sync.OnceValue(func() error {
	if err := try([]string{"-p", "(version 1)(allow default)"}); err != nil {
		return unavailable(err.Error())
	}
	return nil
})

func try(args []string) error {
	if output, err := exec.Command(sandboxExec, slices.Concat(args, []string{"/usr/bin/true"})...).CombinedOutput(); err != nil {
		return fmt.Errorf("sandbox-exec failed (%w): %s", err, bytes.TrimSpace(output))
	}
	return nil
}

func start(cmd *exec.Cmd, profile confine.Profile, spawn Spawn) (_ ports.Process, err error) {
	env, scratch := cmd.Environ(), ""
	if profile.Strict { // one folder stands in for all the private ones
		if scratch, err = os.MkdirTemp("", "toolgate-"); err != nil {
			return nil, setUpFailed(err)
		}
		defer func() {
			if err != nil {
				_ = os.RemoveAll(scratch)
			}
		}()
		profile.Rules = append(slices.Clip(profile.Rules), confine.Rule{Path: scratch, Access: confine.Writable})
		env = append(env, "TMPDIR="+scratch, "XDG_CACHE_HOME="+scratch, "npm_config_cache="+scratch+"/npm", "UV_TOOL_DIR="+scratch+"/uv-tools")
	}
	layout, err := lay(cmd, profile)
	if err != nil {
		return nil, setUpFailed(err)
	}
	args := layout.Seatbelt()
	if err := try(args); err != nil { // later, its failure would pass for the program's
		if err := check(); err != nil {
			return nil, err
		}
		return nil, setUpFailed(err)
	}
	wrapped := exec.Command(sandboxExec, slices.Concat(args, []string{cmd.Path}, cmd.Args[1:])...)
	wrapped.Env, wrapped.Dir, wrapped.WaitDelay = env, layout.Dir, cmd.WaitDelay
	wrapped.Stdin, wrapped.Stdout, wrapped.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	process, err := spawn(wrapped)
	if err != nil || scratch == "" {
		return process, err
	}
	return tidy{process, scratch}, nil
}

// tidy removes a process's private folder after it.
type tidy struct {
	ports.Process
	scratch string
}

func (t tidy) End(grace time.Duration) {
	t.Process.End(grace)
	_ = os.RemoveAll(t.scratch)
}

// machineRules has nothing to add: only root reads a Mac's disks, and no folder is mounted twice.
func machineRules([]confine.Rule) []confine.Rule { return nil }
