// Package home wires the use cases to the adapters, for the home that the
// command line names. Nothing here touches the disk before it is needed, but
// for config.toml.
package home

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
)

// The environment variables that Toolgate reads.
const (
	DirVariable     = "TOOLGATE_HOME"
	laneVariable    = "TOOLGATE_LANE"
	keyFileVariable = "TOOLGATE_KEY_FILE"
	storeVariable   = "TOOLGATE_STORE_URL"
)

// Options say which home to open, and how it reports. The zero value opens the
// home that the toolgate command would, and logs nothing.
type Options struct {
	// Dir is the home's folder. The default is $TOOLGATE_HOME, or else ~/.toolgate.
	Dir string
	// Agent is the agent to act for. Empty means the default agent.
	Agent string
	// Log gets warnings, and the gateway's requests.
	Log zerolog.Logger
	// InProject lets local servers work in this process's folder, as those of a
	// client do. Leave it unset for a gateway, whose folder is nobody's project.
	InProject bool
}

// Home is everything that a command works with.
type Home struct {
	Dir     string
	KeyFile string
	Config  config.Config
	Log     zerolog.Logger
	// NamedAgent is empty unless the flag or the environment names one.
	NamedAgent string

	Store     Store
	Vault     *vault.Vault
	Agents    *tomlconfig.Agents
	Audit     AuditLog
	HTTP      *safehttp.Factory
	Announcer *notify.Notifier
	Inbox     *inbox.Inbox
	Pins      *gatestore.Pins
	SignIn    *signin.Connector
	Servers   *install.Servers

	pool func() *upstream.Pool
	// database is the store if that is PostgreSQL, and else nil.
	database      *pgstore.Store
	closeDatabase func()
	wording       problem.Wording
	restoring     bool
	api           *admin.API
	place         sandbox.Place
	meters        gate.Meters
}

// Open reads the home's config.toml. Nothing else is read or created until it is needed.
// The caller must Close the home.
func Open(options Options) (*Home, error) {
	return open(options, tomlconfig.Load, pgstore.Options{})
}

// Close finishes pending writes and notices, and releases the store.
func (h *Home) Close() error {
	defer h.closeDatabase()
	h.SignIn.Close()
	h.Announcer.Close()
	return h.Audit.Close()
}

func open(options Options, load func(dir string) (config.Config, error), use pgstore.Options) (h *Home, err error) {
	h = &Home{NamedAgent: options.Agent, Log: options.Log, wording: commandline.WordRemedy}
	if options.InProject {
		dir, _ := os.Getwd() // a folder that has been deleted is no project
		h.place = sandbox.ClientPlace(dir, os.Getenv)
	}
	if err := server.CheckName("agent", h.Agent()); err != nil {
		return nil, err
	}
	if h.Dir, err = absolute(cmp.Or(options.Dir, os.Getenv(DirVariable), "~/.toolgate")); err != nil {
		return nil, fmt.Errorf("find the home (--home names one): %w", err)
	}
	if h.Config, err = load(h.Dir); err != nil {
		return nil, err
	}
	if h.KeyFile, err = absolute(cmp.Or(os.Getenv(keyFileVariable), filepath.Join(h.Dir, "keyfile"))); err != nil {
		return nil, err
	}

	h.pool = sync.OnceValue(func() *upstream.Pool { return h.newPool(upstream.AgentShare(h.Config.Endpoint.MaxLocalServers)) })
	if err := h.wireStore(use); err != nil {
		return nil, err
	}
	h.Vault = vault.New(h.Store, homeKeys{keyfile.New(h.KeyFile), h.Dir})
	if h.Agents = tomlconfig.NewAgents(h.Dir); h.Replicated() {
		h.Agents = tomlconfig.NewStoredAgents(h.Dir, h.Vault, h.Store)
	}
	h.Audit = h.auditLog(func() ([]byte, error) { return h.Vault.DeriveKey(context.Background(), "audit") })
	h.HTTP = safehttp.New(safehttp.Options{CAFile: h.Config.Network.CAFile})
	h.Pins = gatestore.NewPins(h.Vault, h.Audit, time.Now)
	h.wireApprovals()
	h.wireSignIn()
	h.wireServers()
	h.closeDatabase = h.keepDatabase()
	return h, nil
}

// Agent is the name of the agent that the command acts for.
func (h *Home) Agent() string { return cmp.Or(h.NamedAgent, agent.Default) }

// Server names one of that agent's servers.
func (h *Home) Server(name string) (server.ID, error) {
	id := server.ID{Agent: h.Agent(), Name: name}
	return id, id.Check()
}

// absolute also expands "~", which no shell has done for a value in a client's config.
func absolute(path string) (string, error) {
	if rest, tilde := strings.CutPrefix(path, "~"); tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
		user, err := os.UserHomeDir()
		return filepath.Join(user, rest), err
	}
	return filepath.Abs(path)
}
