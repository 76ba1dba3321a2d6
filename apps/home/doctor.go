package home

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Diagnose checks a home and changes nothing, whatever state the home is in. It
// checks one agent, or all of them if agent is empty.
func Diagnose(ctx context.Context, options Options, agent string) (doctor.Report, error) {
	if err := server.CheckName("agent", agent); agent != "" && err != nil {
		return nil, err
	}
	h, err := open(options, func(dir string) (config.Config, error) {
		settings := config.Default()
		if loaded, err := tomlconfig.Load(dir); err == nil { // an error becomes a finding later
			settings.Store, settings.Registry, settings.Network = loaded.Store, loaded.Registry, loaded.Network
		}
		return settings, nil
	}, pgstore.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	return h.diagnose(ctx, agent), h.Close()
}

// diagnose reads every file again, as the next process would, through adapters that write nothing.
func (h *Home) diagnose(ctx context.Context, agent string) doctor.Report {
	s := h.storage
	store, keys := boltstore.ReadOnly(s.storeFile()), keyfile.New(s.keyFile)
	var database *doctor.Database
	if s.database != nil {
		store, database = s.database, &doctor.Database{NoPassword: s.database.LacksAuthentication()}
		database.IgnoredFiles, _ = fs.Glob(os.DirFS(s.dir), "agents/*/agent.toml") // the pattern is valid
	}
	readOnly := vault.New(store, keys)
	subscriber, dispatcher := h.automation.subscriber(), h.automation.dispatcher()
	subscriber.Vault, dispatcher.Vault = readOnly, readOnly
	subscriber.Gate = func(id server.ID) (gate.Config, error) {
		return gate.Config{Terms: gatestore.Terms(readOnly, s.agents, id, nil)}, nil
	}
	log := s.openAudit(ctx, readOnly)
	defer log.Close()
	relays := h.relays
	if relays.Locate == nil { // the usual way may copy the program into the home
		relays.Locate = func() (string, error) {
			running, err := os.Executable()
			return cmp.Or(ossandbox.FindProgram(os.Args[0]), running), err
		}
	}
	d := doctor.Doctor{
		State: doctor.State{Vault: readOnly, Agents: s.agents, Subscriptions: subscriber.List, Work: dispatcher.List, Wording: problem.WordingOf(ctx, commandline.WordRemedy)},
		Paths: doctor.Paths{Home: s.dir, Config: s.configFile(), Key: s.keyFile, Rules: s.agents.Path, Store: s.storeFile(), Audit: s.auditFile()},
		Disk:  localdisk.Disk{}, User: os.Geteuid(), Keys: keys, Store: store, Database: database, VerifyAudit: log.Verify,
		Config:    func() (config.Config, error) { return tomlconfig.Load(s.dir) },
		Entry:     func(id server.ID, local bool) (install.Entry, error) { return install.EntryOf(relays, id, local) },
		Workspace: h.automation.readWorkspace, Isolation: ossandbox.Check, LandlockLimits: ossandbox.LandlockLimits,
		Reach: h.sandboxes.reach, OldDataFolder: h.sandboxes.homes().OldDataFolder,
		Registry: func() (ports.Registry, error) {
			if _, err := tomlconfig.Load(s.dir); err != nil { // the default registry must not learn what is installed from a private one
				return nil, errors.New("config.toml, which names the registry, cannot be read")
			}
			return h.network.registry(s.config.Registry.URL)
		},
		FindProgram: func(command *server.Command) error {
			_, err := stdio.FindProgram(command, os.Environ())
			return err
		},
	}
	return d.Check(ctx, agent)
}
