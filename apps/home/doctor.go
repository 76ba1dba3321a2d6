package home

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Diagnose checks a home, whatever state it is in.
func Diagnose(ctx context.Context, options Options) (doctor.Report, error) {
	h, err := open(options, func(dir string) (config.Config, error) {
		settings := config.Default()
		if loaded, err := tomlconfig.Load(dir); err == nil { // else that is a finding
			settings.Store, settings.Registry, settings.Network = loaded.Store, loaded.Registry, loaded.Network
		}
		return settings, nil
	}, pgstore.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer h.closeDatabase()
	return h.examine(ctx, h.NamedAgent), nil
}

// examine reads every file anew, as the next process would, and through adapters that write nothing.
func (h *Home) examine(ctx context.Context, agent string) doctor.Report {
	paths := doctor.Paths{
		Home: h.Dir, Config: filepath.Join(h.Dir, "config.toml"), Key: h.KeyFile, Rules: h.Agents.Path,
		Store: h.storeFile(), Audit: h.auditFile(),
	}
	store, keys := boltstore.ReadOnly(paths.Store), keyfile.New(paths.Key)
	var database *doctor.Database
	if h.Replicated() {
		store, database = h.database, &doctor.Database{NoPassword: h.database.LacksAuthentication()}
		database.IgnoredFiles, _ = fs.Glob(os.DirFS(h.Dir), "agents/*/agent.toml") // the pattern is valid
	}
	readOnly := vault.New(store, keys)
	subscriber, dispatcher := h.Events(), h.work()
	subscriber.Vault, dispatcher.Vault = readOnly, readOnly
	subscriber.Gate = func(id server.ID) (gate.Config, error) {
		return gate.Config{Terms: gatestore.Terms(readOnly, h.Agents, id, nil)}, nil
	}
	log := h.auditLog(func() ([]byte, error) { return readOnly.DeriveKey(ctx, "audit") })
	defer log.Close()
	relays := commandline.Relays{Home: h.Dir, Locate: func() (string, error) {
		running, err := os.Executable()
		return cmp.Or(sandbox.FindProgram(os.Args[0]), running), err
	}}
	entry := func(id server.ID, local bool) (install.Entry, error) { return install.EntryOf(relays, id, local) }
	d := doctor.Doctor{
		State: doctor.State{Vault: readOnly, Agents: h.Agents, Subscriptions: subscriber.List, Work: dispatcher.List, Wording: h.wording},
		Paths: paths, Disk: localdisk.Disk{}, User: os.Geteuid(), Keys: keys, Store: store, Database: database, VerifyAudit: log.Verify,
		Config:    func() (config.Config, error) { return tomlconfig.Load(h.Dir) },
		Workspace: h.Workspace, Entry: entry, Isolation: sandbox.Check, LandlockLimits: sandbox.LandlockLimits,
		Reach: h.reach, OldDataFolder: h.Homes().OldDataFolder,
		Registry: func() (ports.Registry, error) {
			if _, err := tomlconfig.Load(h.Dir); err != nil { // the default registry may be the wrong one to tell what is installed
				return nil, errors.New("config.toml, which names the registry, cannot be read")
			}
			return h.Registry()
		},
		FindProgram: func(command *server.Command) error {
			_, err := stdio.FindProgram(command, os.Environ())
			return err
		},
	}
	return d.Check(ctx, agent)
}
