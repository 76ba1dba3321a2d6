package home

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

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
	o.Spec.AllowSettings(files)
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
	return func(cmd *exec.Cmd) (ports.Process, error) {
		run, err := run.For(owner, h.Homes().Runtime, os.MkdirTemp)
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
		if err != nil {
			return (&localStart{Home: h, record: record}).spawnPlain(cmd, err)
		}
		return process, nil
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
	own := sandbox.OwnFiles{
		Home: h.Dir, KeyFile: h.KeyFile, Data: []string{filepath.Join(h.Dir, "config.toml"), h.storeFile(), h.auditFile()},
		Trusted: append(ossandbox.CommandFiles(h.Config.Approvals.NotifyCommand), h.Config.Network.CAFile),
	}
	if h.Replicated() {
		own.DatabaseLogins = pgstore.SecretFiles(h.Config.Store.URL)
	}
	return ossandbox.ThisHost().Protect(own)
}
