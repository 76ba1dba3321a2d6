package home

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// startConfined starts a program whose private home is at dir. It sees none of
// the user's settings, so it is told which package registries are theirs.
func (h *Home) startConfined(cmd *exec.Cmd, o ossandbox.Options, dir string) (*ossandbox.Process, error) {
	o.Spawn = stdio.Spawn
	if o.Spec.Unconfined {
		return ossandbox.Start(cmd, o)
	}
	env, files, err := h.packages().WithMirrors(cmd.Env)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		o.Spec.Rules = append(o.Spec.Rules, sandbox.Rule{Path: file, Access: sandbox.ReadOnly, Exempt: true})
	}
	cmd.Env, o.Prepare = env, func(layout sandbox.Layout) error { return h.Homes().Link(dir, layout.InHome) }
	return ossandbox.Start(cmd, o)
}

// spawnRuntime returns the way to start an agent's runtime, or a program that
// may have no more access than that. The agent gives run's Workspace and Listed, and adds to Shown.
// Starting fails with [sandbox.ErrUnavailable] where no isolation can be had,
// unless the agent's file waives it.
func (h *Home) spawnRuntime(ctx context.Context, owner *agent.Agent, run sandbox.Run) ossandbox.Spawn {
	if owner.Isolation.Off {
		return stdio.Spawn
	}
	run.Workspace, run.Listed, run.Shown = owner.Workspace, owner.Isolation.Writable, slices.Concat(run.Shown, owner.Isolation.Readable)
	return func(cmd *exec.Cmd) (_ ports.Process, err error) {
		if run.ReadOnly { // what an earlier run left in its home must not act in this lane
			run.Home, err = os.MkdirTemp(run.State[0], "home-")
		} else {
			run.Home, err = h.Homes().Runtime(owner.Name)
		}
		if err != nil {
			return nil, err
		}
		host, err := h.host(ctx)
		if err != nil {
			return nil, err
		}
		return h.startConfined(cmd, ossandbox.Options{Host: host, Spec: host.RuntimeSpec(run)}, run.Home)
	}
}

// spawnInstall returns the way to run a package's own code while it is installed
// for a server. It has the server's home and the network, and none of its folders.
func (h *Home) spawnInstall(ctx context.Context, record server.Record, writable, readable []string) ossandbox.Spawn {
	return func(cmd *exec.Cmd) (ports.Process, error) {
		host, err := h.host(ctx)
		if err != nil {
			return nil, err
		}
		dir, err := h.Homes().Prepare(record)
		if err != nil {
			return nil, err
		}
		spec := host.RuntimeSpec(sandbox.Run{Home: dir, State: writable, Readable: readable})
		process, err := ossandbox.Start(cmd, ossandbox.Options{Host: host, Spec: spec, Spawn: stdio.Spawn})
		if errors.Is(err, sandbox.ErrUnavailable) && record.Command.Limits.Unconfined {
			return stdio.Spawn(cmd)
		} else if errors.Is(err, sandbox.ErrUnavailable) {
			return nil, fmt.Errorf("%w. %s", err, (&localStart{Home: h, record: record}).remedy(server.Limits{Unconfined: true}))
		}
		return process, err
	}
}

// isolation returns why programs cannot be isolated here.
func isolation() error {
	_, err := ossandbox.Check()
	return err
}

// host is [Home.machine] for a program that is about to start.
func (h *Home) host(ctx context.Context) (sandbox.Host, error) {
	// Only what exists can be hidden inside a given folder, so the home and the key are made now.
	if err := os.MkdirAll(h.Dir, 0o700); err != nil {
		return sandbox.Host{}, err
	}
	if _, err := os.Stat(h.KeyFile); errors.Is(err, fs.ErrNotExist) {
		if _, err := h.Vault.DeriveKey(ctx, "audit"); err != nil {
			return sandbox.Host{}, err
		}
	}
	return h.machine(), nil
}

func (h *Home) machine() sandbox.Host {
	host := ossandbox.ThisHost()
	host.Secrets, host.Binaries = h.secrets(), append(host.Binaries, filepath.Join(h.Dir, "bin"))
	host.Trusted = slices.Concat(host.Trusted, []string{h.Config.Network.CAFile}, ossandbox.CommandFiles(h.Config.Approvals.NotifyCommand))
	return host
}

// existing also drops what is out of our own reach, which must not keep a program from starting.
func existing(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

// secrets names the home, the key file, whatever the home's files may link to,
// and what opens the database.
func (h *Home) secrets() []string {
	paths := append(h.linkedFiles(), h.Dir, h.KeyFile)
	if h.Replicated() {
		paths = append(paths, existing(pgstore.SecretFiles(h.Config.Store.URL))...)
	}
	return paths
}

// linkedFiles names the files of the home that are links, into a folder of dotfiles for one.
func (h *Home) linkedFiles() []string {
	paths := []string{filepath.Join(h.Dir, "config.toml"), h.storeFile(), h.auditFile()}
	agents := filepath.Join(h.Dir, "agents")
	entries, _ := os.ReadDir(agents)
	for _, entry := range entries {
		if entry.IsDir() || entry.Type() == fs.ModeSymlink {
			paths = append(paths, filepath.Join(agents, entry.Name()), filepath.Join(agents, entry.Name(), "agent.toml"))
		}
	}
	return slices.DeleteFunc(append(paths, agents), func(path string) bool {
		info, err := os.Lstat(path)
		return err != nil || info.Mode()&fs.ModeSymlink == 0
	})
}
