// Package home opens a Toolgate home: the folder with the agents, their servers
// and sealed credentials, the approvals and the audit log. The toolgate command
// is built on this package, and a Go program can use it in the same way.
//
// To run the gateway inside your own HTTP server:
//
//	h, err := home.Open(home.Options{Dir: "/var/lib/toolgate"})
//	...
//	defer h.Close()
//	gateway, err := h.Gateway("127.0.0.1:8080")
//	...
//	mux.Handle("/", gateway)
//	gateway.Run(ctx)
//
// [Home.API] carries out whatever a command or the dashboard can. [Home.Relay]
// and its two siblings serve one client on stdin and stdout. Several processes
// may use one home at once. To gate a single server without a home, see package
// [github.com/toolgate/toolgate/apps/gated].
//
// This package only connects the use cases in core to the adapters. It is made of these parts:
//
//	storage     the store, the key, the agents' files and the audit log
//	network     the guarded HTTP clients
//	sandboxes   starting programs in a sandbox
//	dialer      connecting to a local or a remote server
//	gates       the gate to each server, and the merged view
//	automation  events, autopilot and runs
//	backups     backing up, restoring and changing the key
package home

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/adapters/safehttp"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/search"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The environment variables that a home reads.
const (
	DirVariable     = "TOOLGATE_HOME"
	laneVariable    = "TOOLGATE_LANE"
	keyFileVariable = "TOOLGATE_KEY_FILE"
	storeVariable   = "TOOLGATE_STORE_URL"
	originsVariable = "TOOLGATE_ALLOWED_ORIGINS"
)

// Options say which home to open. The zero value opens the one that the toolgate command would.
type Options struct {
	// Dir is the home's folder. The default is $TOOLGATE_HOME, or else ~/.toolgate.
	Dir string
	// Log gets warnings, and the gateway's requests. The zero value discards them.
	Log zerolog.Logger
	// InProject lets local servers work in this process's folder, as those of a
	// client do. Leave it unset for a gateway, whose folder is nobody's project.
	InProject bool
	// IsCommand is set by the toolgate command, so that runs and clients' entries
	// start this very program. Otherwise they start the toolgate on the PATH.
	IsCommand bool
}

// Home is an open home. Its fields are for reading only.
type Home struct {
	// Dir and KeyFile are absolute paths.
	Dir, KeyFile string
	Config       config.Config
	Log          zerolog.Logger

	storage     *storage
	network     network
	sandboxes   sandboxes
	gates       *gates
	automation  automation
	relays      commandline.Relays
	notifier    *notify.Notifier
	signIn      *signin.Connector
	servers     *install.Servers
	api         func() *admin.API
	stopRetries func()
	isCommand   bool
	// isolates is set once the sandbox has passed the doctor's check.
	isolates atomic.Bool
}

// Open reads the home's config.toml. Nothing else is read or created until it is
// needed. The caller must Close the home.
//
// If the store is PostgreSQL, Open removes its URL and password from the process's
// environment, so that no child process inherits them.
func Open(options Options) (*Home, error) {
	return open(options, tomlconfig.Load, pgstore.Options{})
}

func open(options Options, loadConfig func(dir string) (config.Config, error), database pgstore.Options) (*Home, error) {
	s, err := openStorage(options.Dir, loadConfig, database)
	if err != nil {
		return nil, err
	}
	h := &Home{Dir: s.dir, KeyFile: s.keyFile, Config: s.config, Log: options.Log, storage: s, isCommand: options.IsCommand, relays: commandline.Relays{Home: s.dir}}
	if !options.IsCommand {
		h.relays.Locate = func() (string, error) { return cmp.Or(ossandbox.FindProgram("toolgate"), "toolgate"), nil }
	}
	h.network = network{safehttp.New(safehttp.Options{CAFile: s.config.Network.CAFile}), h.Log}
	h.sandboxes = sandboxes{storage: s, log: h.Log}
	h.notifier = newNotifier(s, h.network)
	h.signIn = newSignIn(s, h.network, h.notifier)

	dialer := &dialer{sandboxes: h.sandboxes, network: h.network, signIn: h.signIn}
	if options.InProject {
		dir, _ := os.Getwd() // a folder that has been deleted is no project
		dialer.place = sandbox.ClientPlace(dir, os.Getenv)
	}
	h.gates = &gates{storage: s, log: h.Log, dialer: dialer, pins: gatestore.NewPins(s.vault, s.audit, time.Now), inbox: newInbox(s, h.notifier)}
	h.automation = automation{storage: s, gates: h.gates, sandboxes: h.sandboxes, network: h.network, relays: h.relays, notifier: h.notifier}
	// Adding a server tries it out, and starting one installs its package, so these refer to each other.
	h.servers = h.newServers()
	dialer.servers, h.gates.settings = h.servers, h.servers.Settings
	h.signIn.BeforeMove = func(ctx context.Context, id server.ID) ([]plan.Item, error) { return h.api().LeaveServer(ctx, id) }

	h.api = sync.OnceValue(func() *admin.API { return h.newAPI(s.config, s.accounts(), options.IsCommand) })
	h.stopRetries = retryUnsavedTokens(s, h.signIn)
	return h, nil
}

// Close finishes pending writes and notices, and releases the store.
func (h *Home) Close() error {
	h.signIn.Close()
	h.notifier.Close()
	err := h.storage.audit.Close()
	h.stopRetries()
	if h.storage.database != nil {
		h.storage.database.Close()
	}
	return err
}

// API returns the use cases of package admin for this home. They are called as in
//
//	agents, err := admin.AgentList.Call(ctx, h.API(), accounts.Local("ada"), admin.None{})
func (h *Home) API() *admin.API { return h.api() }

// SignIn returns the home's OAuth client, for a command that takes a person through a sign-in.
func (h *Home) SignIn() *signin.Connector { return h.signIn }

// AgentFile returns where an agent's settings and rules are kept.
func (h *Home) AgentFile(agent string) string { return h.storage.agents.Path(agent) }

// newAPI reads the configs of the user's clients only if withClients is set.
func (h *Home) newAPI(settings config.Config, users *accounts.Directory, withClients bool) *admin.API {
	s := h.storage
	return admin.New(admin.Dependencies{
		Config: settings, Accounts: users, Vault: s.vault, Locks: s.store, Agents: s.agents, Audit: s.audit, Tails: s.stderrLogs(),
		Gate: h.gates.configFor, ProbeDial: h.probeDial, Pins: h.gates.pins, Inbox: h.gates.inbox, Notify: h.notifier.Send,
		Servers: h.servers, SignIn: h.signIn, Fetcher: h.network.fetcher,
		Finder: sync.OnceValues(func() (*search.Finder, error) { return newFinder(s, h.network) }),
		Events: h.automation.subscriber(), Work: h.automation.dispatcher(), Launcher: sync.OnceValue(h.automation.launcher),
		Backups: (backups{s, h.servers, h.relays}).dependencies(), Registry: h.checkedRegistry,
		OpenProblems: func(ctx context.Context, latest doctor.SlowChecks) doctor.Report {
			return h.openProblems(ctx, latest, withClients)
		},
		Diagnose:  func(ctx context.Context, agent string) doctor.Report { return h.diagnose(ctx, agent, withClients) },
		Inventory: func(ctx context.Context) doctor.Inventory { return h.inventory(ctx, withClients) },
		CheckSSOSecret: func(ctx context.Context, value secret.Text) error {
			provider, err := h.singleSignOn(users)
			if err != nil {
				return err
			}
			return provider.CheckSecret(ctx, value)
		},
		ParseConditions: tomlconfig.ParseConditions, Wording: commandline.WordRemedy, Now: time.Now,
	})
}

func newNotifier(s *storage, n network) *notify.Notifier {
	return notify.New(notify.Options{
		Webhook:   func(ctx context.Context) (approval.Webhook, error) { return inbox.Webhook(ctx, s.vault) },
		Client:    func(hook approval.Webhook) (*http.Client, error) { return n.client(hook.URL, hook.AllowPrivate) },
		Command:   s.config.Approvals.NotifyCommand,
		Outbox:    inbox.NewOutbox(s.vault),
		PublicURL: s.config.Gateway.PublicURL,
		Log:       n.log,
		Wording:   commandline.WordRemedy,
	})
}

func newInbox(s *storage, notifier *notify.Notifier) *inbox.Inbox {
	limits := approval.Limits{TTL: s.config.Approvals.TTL, MaxPending: s.config.Approvals.MaxPending}
	pending := inbox.New(s.vault, s.audit, notifier, limits, time.Now)
	pending.Stamp, pending.Agents, pending.Locks = s.agents.Stamp, s.agents, s.store
	return pending
}
