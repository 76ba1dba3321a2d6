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
	"github.com/toolgate/toolgate/core/server"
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
		Archiver: b.archiver, Rotator: b.rotator(), Open: b.open, WatchWorkspaces: b.watchWorkspaces,
		BeforeRestore: func() { b.restoring = true },
	}
}

func (b backups) archiver() *backup.Archiver {
	archiver := &backup.Archiver{
		Vault: b.vault, Locks: b.store, Audit: b.audit, NewSealer: keyfile.NewSealer, Now: time.Now, ParsePolicy: b.agents.Parse,
		SaveReplaced: func(write func(io.Writer) error) (string, error) {
			return localdisk.SaveReplaced(b.path("backups"), write)
		},
	}
	if file, local := b.store.(*boltstore.Store); local {
		archiver.Files, archiver.MoveDamagedStore, archiver.StoreIsDamaged = b.agents, file.MoveIfDamaged, file.IsDamaged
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
	case missing && otherKeyFile != "":
		return nil, fmt.Errorf("%w, and the key file %s is missing. --key only opens the backup, and the restored home needs a key file of its own from then on: copy %s there, or set %s",
			err, b.keyFile, otherKeyFile, keyFileVariable)
	case missing:
		return nil, fmt.Errorf("%w, and the key file %s is missing: copy the key file of the backup's home there, or set %s", err, b.keyFile, keyFileVariable)
	case otherKeyFile != "":
		return nil, fmt.Errorf("%w, which is in neither %s nor %s", err, b.keyFile, otherKeyFile)
	}
	return nil, fmt.Errorf("%w, which is not in the key file %s: name a file that has it with --key", err, b.keyFile)
}

// agentWorkspace is one agent's use of a folder, which several may share.
type agentWorkspace struct{ agent, dir string }

// serversByWorkspace returns each agent's servers. It leaves out the agents whose settings or servers cannot be read.
func (b backups) serversByWorkspace(ctx context.Context) (map[agentWorkspace][]server.Record, error) {
	found := map[agentWorkspace][]server.Record{}
	names, err := b.agents.List()
	for _, name := range names {
		// Get is not used, since it waits after an edit that leaves fewer rules.
		text, unreadable := b.agents.Read(agent.PolicyOf(name))
		owner, invalid := b.agents.Parse(name, text)
		if unreadable != nil || invalid != nil {
			continue
		}
		records, listErr := b.servers.Records.List(ctx, name)
		if err = errors.Join(err, listErr); listErr == nil {
			found[agentWorkspace{name, owner.Workspace}] = records
		}
	}
	return found, err
}

// watchWorkspaces implements [admin.Backups.WatchWorkspaces].
func (b backups) watchWorkspaces(ctx context.Context) func(sameHome bool) error {
	before, _ := b.serversByWorkspace(ctx) // A home that cannot be read must be restorable.
	return func(sameHome bool) error {
		after, err := b.serversByWorkspace(ctx)
		for w := range before {
			if _, stays := after[w]; !stays && err == nil && !b.hasInvalidSettings(w.agent) {
				after[w] = nil
			}
		}
		for w, records := range after {
			// A folder outside the home may belong to the home that the backup was made in.
			if had, known := before[w]; known || sameHome || w.dir == b.path("workspaces", w.agent) {
				err = errors.Join(err, b.updateWorkspace(ctx, w, had, records))
			}
		}
		return err
	}
}

func (b backups) hasInvalidSettings(name string) bool {
	_, err := b.agents.Get(name)
	return err != nil && !errors.Is(err, agent.ErrUnknown)
}

// updateWorkspace gives entries to the servers that an agent did not have before, and removes those of
// the servers that are gone. It makes a default workspace that is missing, except with a shared store,
// whose agents may work on other machines.
func (b backups) updateWorkspace(ctx context.Context, w agentWorkspace, had, records []server.Record) error {
	if _, missing := os.Lstat(w.dir); missing != nil {
		if b.database != nil || w.dir != b.path("workspaces", w.agent) {
			return nil
		}
		if err := os.MkdirAll(w.dir, 0o700); err != nil {
			return err
		}
		had = nil
	}
	entries, isNew := map[string]ports.ClientEntry{}, map[string]bool{}
	for _, record := range records {
		entry, err := install.EntryOf(b.relays, record.ID, record.Command != nil)
		if err != nil {
			return err
		}
		entries[record.Name], isNew[record.Name] = entry.ClientEntry, record.Everywhere()
	}
	for _, record := range had {
		delete(isNew, record.Name)
	}
	return clientconfig.New(b.dir, b.vault, b.relays).Sync(ctx, filepath.Join(w.dir, ".mcp.json"), w.agent, entries, func(name string) bool { return isNew[name] })
}
