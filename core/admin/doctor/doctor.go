// Package doctor finds what is wrong with a home, and gives each problem its remedies.
//
// There is one list of checks. [Doctor.Check] reports all of their findings.
// [Doctor.OpenProblems] keeps what has stopped working or needs a person, which is every
// fault and every warning but the advice on a set-up that may be intended. It is quick,
// so the dashboard's overview and the metrics can ask for it often, and it reads no
// client's config. [Doctor.Status] is that list with the clients' problems, for a terminal.
//
// None of them changes anything, starts or contacts an MCP server, or stops at the
// first fault. No finding holds a secret.
//
// Known gaps: a connection's state is the stored one, and of the projects' own configs
// only those of the present project are read.
package doctor

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Doctor holds the ways to look at a whole home, none of which may change it.
type Doctor struct {
	// Vault is made of Store and Keys, which are also checked apart.
	Vault *vault.Vault
	Keys  ports.Keys
	Store ports.Store
	// Database is set if Store is a database and not a file.
	Database *Database
	Agents   ports.Agents
	SlowChecks
	// Probes are the outcomes of asking the servers just before, if that was done.
	Probes []Probe
	// Wording words the remedies in each finding's Mend.
	Wording problem.Wording

	Paths Paths
	Disk  ports.Disk
	// User is the id of the user that Toolgate runs as.
	User int
	// Writable returns why the store or the audit log could not be written now.
	Writable func() error
	Config   func() (config.Config, error)
	// FindProgram returns why a command's program could not be started.
	FindProgram func(*server.Command) error
	// Isolation returns why programs cannot be isolated here, or else why only by Landlock.
	Isolation func() (weaker, err error)

	// Subscriptions, Work and Cards list those of one agent, or of all for "".
	Subscriptions func(ctx context.Context, agent string) ([]subscription.Report, error)
	Work          func(ctx context.Context, agent string) ([]autopilot.RuleReport, []autopilot.ResponsibilityReport, error)
	Cards         func(ctx context.Context, agent string) ([]approval.Card, error)
	// Requests lists the install requests that are open.
	Requests func(context.Context) ([]install.Request, error)
	Reviews  func(ctx context.Context, id server.ID, strict bool) ([]pin.Review, error)
	Tokens   func(context.Context) ([]accounts.Token, error)

	// Explain returns a server's stored listing under its agent's settings.
	Explain func(context.Context, server.ID) (gate.Explainer, error)

	// GatewayRunning is nil in a gateway's own list of open problems.
	GatewayRunning func(context.Context) (bool, error)

	// Clients are the user's. They are nil in a gateway that may serve other people.
	Clients   ports.Clients
	Workspace func(*agent.Agent) (launch.Workspace, error)
	// Entry returns what a client should start for a server.
	Entry func(id server.ID, local bool) (install.Entry, error)
	// LandlockLimits says what Landlock alone does not prevent.
	LandlockLimits string
	// Reach returns what a local server is given.
	Reach func(server.Record) sandbox.Reach
	// OldDataFolder returns the folder that holds what a server once wrote beside its code, if there is one.
	OldDataFolder func(server.Record) string
}

// SlowChecks take too long to be made for each list of open problems.
type SlowChecks struct {
	VerifyAudit func(context.Context) (audit.Report, error)
	// Withdrawals says which of the servers have a version that the registry has withdrawn.
	Withdrawals func(context.Context, []server.Record) ([]install.Withdrawal, error)
}

// Paths say where a home's files are.
type Paths struct {
	Home, Config, Key, Store, Audit string
	Rules                           func(agent string) string
}

// Database describes a store that replicas share.
type Database struct {
	// NoPassword is set if whoever reaches its port can use it.
	NoPassword bool
	// IgnoredFiles are the agents' files, relative to the home, that the store's texts replace.
	IgnoredFiles []string
}

// Check checks the home and one agent, or all of them if only is empty.
func (d *Doctor) Check(ctx context.Context, only string) Report {
	return (&checker{Doctor: d, only: only, givesAdvice: true}).run(ctx)
}

// OpenProblems returns what has stopped working or needs a person, for a gateway that
// is running. The caller gives slow checks that only return their latest results.
func (d *Doctor) OpenProblems(ctx context.Context, latest SlowChecks) Report {
	quick := *d
	quick.SlowChecks, quick.GatewayRunning, quick.Clients = latest, nil, nil
	c := &checker{Doctor: &quick}
	c.run(ctx)
	if d.Clients != nil {
		c.inventory = d.privateEntries(ctx)
		c.committedFiles()
	}
	return slices.DeleteFunc(c.report, func(f Finding) bool { return !f.IsProblem() })
}

func (c *checker) run(ctx context.Context) Report {
	if c.home() || c.Database != nil {
		c.config()
		c.disk()
		c.keyAndStore(ctx)
		c.damagedRecords()
		c.database()
		c.permissions()
		c.audit(ctx)
	}
	if c.givesAdvice {
		c.launchers()
		c.isolation()
	}
	c.clients(ctx)
	c.serverUse(ctx)
	for _, name := range c.agentNames() {
		owner := c.agentState(name)
		c.agentSetup(ctx, name, owner)
		c.unasked(ctx, owner)
		c.modelKey(ctx, owner)
		c.reviews(ctx, owner)
	}
	c.copies(ctx)
	c.decisions(ctx)
	c.automation(ctx)
	c.notices(ctx)
	c.singleSignOn(ctx)
	c.tokens(ctx)
	c.withdrawals(ctx)
	c.probes()
	return c.report
}

// checker runs the checks once, and keeps what the earlier ones found out for the later ones.
type checker struct {
	*Doctor
	// only is the one agent to check, or empty for all.
	only string
	// givesAdvice is set if the report is to have [topic.suggest]'s warnings too.
	givesAdvice bool
	report      Report

	// stored has the key of every server, with the error if its record is damaged.
	// It is nil if the store could not be read.
	stored   map[string]error
	servers  map[string][]server.Record // by agent
	paused   []string
	failures map[server.ID]*server.Failure

	inventory Inventory
	// unused has the servers that set-up took and that no entry starts. Their state is no problem.
	unused map[server.ID]bool

	configHoldsURL bool
	storeIsEmpty   bool
	noSandbox      error
	// isolationKnown is set once noSandbox is.
	isolationKnown bool
}
