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
	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/store/backup"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// backups wires backing up, restoring and changing the key.
type backups struct {
	*storage
	servers *install.Servers
	relays  commandline.Relays
}

func (b backups) dependencies() admin.Backups {
	return admin.Backups{
		Archiver: b.archiver, Rotator: b.rotator(), Open: b.open, RemakeWorkspaces: b.remakeWorkspaces,
		BeforeRestore: func() { b.restoring = true },
	}
}

func (b backups) archiver() *backup.Archiver {
	archiver := &backup.Archiver{
		Vault: b.vault, Locks: b.store, Audit: b.audit, NewSealer: keyfile.NewSealer, Now: time.Now,
		SaveReplaced: func(write func(io.Writer) error) (string, error) {
			return localdisk.SaveReplaced(b.path("backups"), write)
		},
	}
	if file, local := b.store.(*boltstore.Store); local {
		archiver.Files, archiver.MoveDamagedStore = b.agents, file.MoveIfDamaged
		archiver.PrepareFiles = func() (func(agent.Document, string) error, error) { return tomlconfig.PrepareRestore(b.dir) }
	} else if _, err := os.Stat(b.storeFile()); err == nil {
		archiver.LocalVault = vault.New(boltstore.New(b.storeFile()), keyfile.New(b.keyFile))
	}
	return archiver
}

func (b backups) rotator() backup.Rotator {
	rotator := backup.Rotator{Vault: b.vault, Locks: b.store, Audit: b.audit, Shared: true, AddKey: func() error {
		if err := keyfile.New(b.keyFile).Add(); err != nil {
			return fmt.Errorf("no key was added: %w. Where the file comes from, put the line that `toolgate key new --print` gives at its end; then run `toolgate key rotate`", err)
		}
		return nil
	}}
	if file, local := b.store.(*boltstore.Store); local {
		rotator.Shared, rotator.Compact = false, file.Compact
	}
	return rotator
}

// open checks a backup with the home's keys, and with those in another file if one is named.
func (b backups) open(ctx context.Context, file io.ReaderAt, otherKeyFile string) (*backup.Backup, error) {
	keys, err := keyfile.New(b.keyFile).Load()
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
	opened, err := backup.Open(ctx, file, keys, keyfile.NewSealer)
	switch {
	case !errors.As(err, new(backup.KeyError)):
		return opened, err
	case missing:
		return nil, fmt.Errorf("%w, and the key file %s is missing: copy the key file of the backup's home there, or set %s", err, b.keyFile, keyFileVariable)
	case otherKeyFile != "":
		return nil, fmt.Errorf("%w, which is in neither %s nor %s", err, b.keyFile, otherKeyFile)
	}
	return nil, fmt.Errorf("%w, which is not in the key file %s: name a file that has it with --key", err, b.keyFile)
}

// remakeWorkspaces creates each agent's default workspace that is missing, with its
// .mcp.json. It leaves a shared store alone, whose agents may work on other machines.
func (b backups) remakeWorkspaces(ctx context.Context) error {
	if b.database != nil {
		return nil
	}
	names, err := b.agents.List()
	for _, name := range names {
		workspace := b.path("workspaces", name)
		_, missing := os.Lstat(workspace)
		if owner, invalid := b.agents.Get(name); invalid == nil && owner.Workspace == workspace && missing != nil {
			err = errors.Join(err, os.MkdirAll(workspace, 0o700), b.writeEntries(ctx, owner))
		}
	}
	return err
}

func (b backups) writeEntries(ctx context.Context, owner *agent.Agent) error {
	records, err := b.servers.Records.List(ctx, owner.Name)
	if err != nil {
		return err
	}
	entries := map[string]ports.ClientEntry{}
	for _, record := range records {
		entry, err := install.EntryOf(b.relays, record.ID, record.Command != nil)
		if err != nil {
			return err
		}
		entries[record.Name] = entry.ClientEntry
	}
	return clientconfig.New(b.dir, b.vault, b.relays).Create(ctx, filepath.Join(owner.Workspace, ".mcp.json"), entries)
}
