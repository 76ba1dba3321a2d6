package home

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Diagnose checks a home and changes nothing, whatever state the home is in. It
// checks one agent, or all of them if agent is empty. The report includes the given probes.
func Diagnose(ctx context.Context, options Options, agent string, probes ...doctor.Probe) (doctor.Report, error) {
	return withDoctor(ctx, options, agent, func(d *doctor.Doctor) doctor.Report {
		d.Probes = probes
		return d.Check(ctx, agent)
	})
}

// Status is like [Diagnose], and returns only what needs a person. It is quick.
func Status(ctx context.Context, options Options, agent string) (doctor.Status, error) {
	return withDoctor(ctx, options, agent, func(d *doctor.Doctor) doctor.Status { return d.Status(ctx, agent) })
}

func withDoctor[R any](ctx context.Context, options Options, agent string, check func(*doctor.Doctor) R) (result R, err error) {
	if err := server.CheckName("agent", agent); agent != "" && err != nil {
		return result, err
	}
	h, err := open(options, func(dir string) (config.Config, error) {
		settings := config.Default()
		if loaded, err := tomlconfig.Load(dir); err == nil { // an error becomes a finding later
			settings.Store, settings.Registry, settings.Network = loaded.Store, loaded.Registry, loaded.Network
		}
		return settings, nil
	}, pgstore.Options{ReadOnly: true})
	if err != nil {
		return result, err
	}
	d, log := h.newDoctor(ctx, options.IsCommand)
	defer log.Close()
	return check(d), h.Close()
}

// isDesktop reports whether a gateway with these settings plainly serves only the user who started it.
// Only then may it show what that user's clients have.
func (h *Home) isDesktop(settings config.Gateway) bool {
	host, _, _ := net.SplitHostPort(settings.Listen)
	return h.isCommand && h.storage.database == nil && address.IsLoopback(host) && settings.PublicURL == "" && settings.SSO.Issuer == ""
}

func (h *Home) diagnose(ctx context.Context, agent string, withClients bool) doctor.Report {
	d, log := h.newDoctor(ctx, withClients)
	defer log.Close()
	return d.Check(ctx, agent)
}

func (h *Home) inventory(ctx context.Context, withClients bool) doctor.Inventory {
	d, log := h.newDoctor(ctx, withClients)
	defer log.Close()
	return d.Inventory(ctx)
}

func (h *Home) openProblems(ctx context.Context, latest doctor.SlowChecks, withClients bool) doctor.Report {
	d, log := h.newDoctor(ctx, withClients)
	defer log.Close()
	return d.OpenProblems(ctx, latest)
}

// newDoctor returns a doctor that reads every file again, as the next process would, through
// adapters that write nothing. The caller closes the audit log that it reads.
func (h *Home) newDoctor(ctx context.Context, withClients bool) (*doctor.Doctor, auditLog) {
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
	relays := h.relays
	if relays.Locate == nil { // the usual way may copy the program into the home
		relays.Locate = func() (string, error) {
			running, err := os.Executable()
			return cmp.Or(ossandbox.FindProgram(os.Args[0]), running), err
		}
	}
	pins := gatestore.NewPins(readOnly, log, time.Now)
	d := &doctor.Doctor{
		Vault: readOnly, Agents: s.agents, Subscriptions: subscriber.List, Work: dispatcher.List, Wording: problem.WordingOf(ctx, commandline.WordRemedy),
		Paths: doctor.Paths{Home: s.dir, Config: s.configFile(), Key: s.keyFile, Rules: s.agents.Path, Store: s.storeFile(), Audit: s.auditFile()},
		Disk:  localdisk.Disk{}, User: os.Geteuid(), Keys: keys, Store: store, Database: database,
		Writable: s.writable, Isolation: h.isolation, Config: func() (config.Config, error) { return tomlconfig.Load(s.dir) },
		FindProgram: func(command *server.Command) error {
			_, err := stdio.FindProgram(command, os.Environ())
			return err
		},
		Entry:     func(id server.ID, local bool) (install.Entry, error) { return install.EntryOf(relays, id, local) },
		Workspace: h.automation.readWorkspace, LandlockLimits: ossandbox.LandlockLimits,
		Reach: h.sandboxes.reach, OldDataFolder: h.sandboxes.homes().OldDataFolder,
		Cards: inbox.New(readOnly, log, h.notifier, approval.Limits{}, time.Now).List, Reviews: pins.Reviews,
		Explain: func(ctx context.Context, id server.ID) (gate.Explainer, error) {
			return gate.ExplainStored(ctx, gate.Config{Terms: gatestore.Terms(readOnly, s.agents, id, nil), Pins: pins})
		},
		Requests: func(ctx context.Context) ([]install.Request, error) {
			return install.OpenRequests(ctx, readOnly, time.Now())
		},
	}
	d.VerifyAudit, d.Tokens = log.Verify, accounts.New(readOnly, log, time.Now).Tokens
	if withClients {
		d.Clients = clientconfig.New(h.Dir, readOnly, relays).Machine(clientconfig.ThisSystem(), nil)
	}
	d.GatewayRunning = subscriber.GatewayRunning
	d.Withdrawals = func(ctx context.Context, records []server.Record) ([]install.Withdrawal, error) {
		return install.Withdrawals(ctx, readOnly, h.checkedRegistry, records)
	}
	return d, log
}

// checkedRegistry returns the registry to ask about what is installed.
func (h *Home) checkedRegistry() (ports.Registry, error) {
	if _, err := tomlconfig.Load(h.Dir); err != nil { // the default registry must not learn what is installed from a private one
		return nil, errors.New("config.toml, which names the registry, cannot be read")
	}
	return h.network.registry(h.Config.Registry.URL)
}

// isolation starts a process to check the sandbox, so it does not check again once that has passed.
func (h *Home) isolation() (weaker, err error) {
	if !h.isolates.Load() {
		weaker, err = ossandbox.Check()
		h.isolates.Store(weaker == nil && err == nil)
	}
	return weaker, err
}

// writable returns why a call or a change could not be recorded now.
func (s *storage) writable() error {
	if err := s.diskWritable(); err != nil {
		return err
	}
	return s.audit.retry()
}

// diskWritable returns why the files of the store and the audit log could not be written now. A database has none.
func (s *storage) diskWritable() error {
	if s.database != nil {
		return nil
	}
	return localdisk.CheckWritable(s.dir, s.storeFile(), s.auditFile())
}

// monitoredLog is an audit log that knows whether its last write failed.
type monitoredLog struct {
	auditLog
	failing atomic.Bool
	// log is told when writes begin to fail and when they work again. It is nil
	// for a command, which prints the error itself.
	log atomic.Pointer[zerolog.Logger]
}

func (m *monitoredLog) Append(records ...audit.Record) error {
	err := m.auditLog.Append(records...)
	if failed := err != nil; len(records) > 0 && m.failing.Load() != failed && m.failing.Swap(failed) != failed {
		if log := m.log.Load(); log != nil && failed {
			log.Error().Err(err).Msg("the audit log cannot be written, so calls and changes are refused")
		} else if log != nil {
			log.Info().Msg("the audit log can be written again")
		}
	}
	return err
}

// retry writes a record if the last write failed. A gateway that is not ready gets no calls, so nothing else would.
func (m *monitoredLog) retry() error {
	if !m.failing.Load() {
		return nil
	}
	return m.Append(audit.Record{Event: audit.LogWritable})
}
