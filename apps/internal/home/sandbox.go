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

	"github.com/toolgate/toolgate/adapters/pgstore"
	"github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// spawnServer returns the way to start a local server: isolated if the system
// allows it, and otherwise as it is, unless it has limits of its own.
func (h *Home) spawnServer(ctx context.Context, record server.Record) sandbox.Spawn {
	return func(cmd *exec.Cmd) (ports.Process, error) {
		if contained, err := confine.InContainer(record.Command); err != nil {
			return nil, err
		} else if contained {
			return stdio.Spawn(cmd)
		}
		owner, err := h.Roster.Agent(record.Agent)
		if err != nil {
			return nil, err
		}
		host, err := h.host(ctx)
		if err != nil {
			return nil, err
		}
		process, err := sandbox.StartServer(cmd, host, host.CacheOf(h.Dir, record), confine.Local{Command: record.Command, Workspace: owner.Workspace}, stdio.Spawn)
		switch {
		case !errors.Is(err, confine.ErrUnavailable):
			return process, err
		case !record.Command.Limits.IsZero():
			return nil, fmt.Errorf("its limits on network and folders cannot be kept, since %w", err)
		}
		h.Log.Warn().Str("server", record.Name).Msgf("the server is not isolated, since %v", err)
		return stdio.Spawn(cmd)
	}
}

// spawnRuntime returns the way to start an agent's runtime, or a program that
// may have no more access than that. The agent gives run's Workspace, Listed and Shown.
// Starting fails with [confine.ErrUnavailable] where no isolation can be had,
// unless the agent's file waives it.
func (h *Home) spawnRuntime(ctx context.Context, owner *agent.Agent, run confine.Run) sandbox.Spawn {
	if owner.Isolation.Off {
		return stdio.Spawn
	}
	run.Workspace, run.Listed, run.Shown = owner.Workspace, owner.Isolation.Writable, owner.Isolation.Readable
	return func(cmd *exec.Cmd) (ports.Process, error) {
		host, err := h.host(ctx)
		if err != nil {
			return nil, err
		}
		return sandbox.StartRuntime(cmd, host, run, stdio.Spawn)
	}
}

func (h *Home) host(ctx context.Context) (confine.Host, error) {
	// Only what exists can be hidden, so the home and the key are made now.
	if err := os.MkdirAll(h.Dir, 0o700); err != nil {
		return confine.Host{}, err
	}
	if _, err := os.Stat(h.KeyFile); errors.Is(err, fs.ErrNotExist) {
		if _, err := h.Vault.Derive(ctx, "audit"); err != nil {
			return confine.Host{}, err
		}
	}
	host := sandbox.ThisHost()
	host.Secrets, host.Binaries = h.secrets(), append(host.Binaries, filepath.Join(h.Dir, "bin"))
	host.Trusted = slices.Concat(host.Trusted, []string{h.Config.Network.CAFile}, sandbox.CommandFiles(h.Config.Approvals.NotifyCommand))
	return host, nil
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

// linkedFiles names the files of the home that may be links, into a folder of dotfiles for one.
func (h *Home) linkedFiles() []string {
	paths := []string{filepath.Join(h.Dir, "config.toml"), h.storeFile(), h.auditFile()}
	agents := filepath.Join(h.Dir, "agents")
	entries, _ := os.ReadDir(agents)
	for _, entry := range entries {
		if entry.IsDir() || entry.Type() == fs.ModeSymlink {
			paths = append(paths, filepath.Join(agents, entry.Name()), filepath.Join(agents, entry.Name(), "agent.toml"))
		}
	}
	return append(paths, agents)
}
