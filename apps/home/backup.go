package home

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/store/backup"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Backups returns what backs the home up and restores it.
func (h *Home) Backups() *backup.Archiver {
	k := &backup.Archiver{
		Vault: h.Vault, Locks: h.Store, Audit: h.Audit, NewSealer: keyfile.NewSealer, Now: time.Now,
		SaveReplaced: func(write func(io.Writer) error) (string, error) {
			return localdisk.SaveReplaced(filepath.Join(h.Dir, "backups"), write)
		},
	}
	if file, local := h.Store.(*boltstore.Store); local {
		k.Files, k.MoveDamagedStore = h.Agents, file.MoveIfDamaged
		k.PrepareFiles = func() (func(agent.Document, string) error, error) { return tomlconfig.PrepareRestore(h.Dir) }
	} else if _, err := os.Stat(h.storeFile()); err == nil {
		k.LocalVault = vault.New(boltstore.New(h.storeFile()), keyfile.New(h.KeyFile))
	}
	return k
}

// OpenBackup checks a backup with the home's keys, and with those in another file if one is named.
func (h *Home) OpenBackup(ctx context.Context, file io.ReaderAt, otherKeyFile string) (*backup.Backup, error) {
	keys, err := keyfile.New(h.KeyFile).Load()
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return nil, err
	}
	if otherKeyFile != "" && !missing {
		others, err := keyfile.New(otherKeyFile).Load()
		if err != nil {
			return nil, err
		}
		keys = append(keys, others...)
	}
	b, err := backup.Open(ctx, file, keys, keyfile.NewSealer)
	switch {
	case !errors.As(err, new(backup.KeyError)):
		return b, err
	case missing:
		return nil, fmt.Errorf("%w, and the key file %s is missing: copy the key file of the backup's home there, or set %s", err, h.KeyFile, keyFileVariable)
	case otherKeyFile != "":
		return nil, fmt.Errorf("%w, which is in neither %s nor %s", err, h.KeyFile, otherKeyFile)
	}
	return nil, fmt.Errorf("%w, which is not in the key file %s: name a file that has it with --key", err, h.KeyFile)
}

// RemakeWorkspaces gives the agents whose default workspace is missing a new one, with
// its .mcp.json. A shared store has agents that never work on this machine.
func (h *Home) RemakeWorkspaces(ctx context.Context) error {
	if h.Replicated() {
		return nil
	}
	names, err := h.Agents.List()
	for _, name := range names {
		workspace := filepath.Join(h.Dir, "workspaces", name)
		_, missing := os.Lstat(workspace)
		if owner, invalid := h.Agents.Get(name); invalid == nil && owner.Workspace == workspace && missing != nil {
			err = errors.Join(err, os.MkdirAll(workspace, 0o700), h.writeEntries(ctx, owner))
		}
	}
	return err
}

func (h *Home) writeEntries(ctx context.Context, owner *agent.Agent) error {
	servers, err := h.Servers.Records.List(ctx, owner.Name)
	if err != nil {
		return err
	}
	entries := map[string]ports.ClientEntry{}
	for _, record := range servers {
		entry, err := install.EntryOf(commandline.Relays{Home: h.Dir}, record.ID, record.Command != nil)
		if err != nil {
			return err
		}
		entries[record.Name] = entry.ClientEntry
	}
	return h.clientConfigs().Create(ctx, filepath.Join(owner.Workspace, ".mcp.json"), entries)
}

// Rotator returns what moves the home to a new key.
func (h *Home) Rotator() backup.Rotator {
	r := backup.Rotator{Vault: h.Vault, Locks: h.Store, Audit: h.Audit, Shared: true, AddKey: func() error {
		if err := keyfile.New(h.KeyFile).Add(); err != nil {
			return fmt.Errorf("no key was added: %w. Where the file comes from, put the line that `toolgate key new --print` gives at its end; then run `toolgate key rotate`", err)
		}
		return nil
	}}
	if file, local := h.Store.(*boltstore.Store); local {
		r.Shared, r.Compact = false, file.Compact
	}
	return r
}
