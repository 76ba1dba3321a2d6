// Package admin is what people can do through the gateway, and who may do what.
//
// Each operation is one [Method], declared in table.go with its name and its
// [Audience]. A page calls it with typed parameters and the API with JSON, and
// both go through [Method.Call], so no page can be more permissive than the API.
// The one other way into an [API] is [API.Callback], which a one-use state guards.
//
// No result holds a secret, but for a new token or signing key, once, a
// sign-in's address, and whatever a person wrote in an [AgentFile].
// An error that one parameter caused names it, for [problem.FieldOf].
package admin

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/search"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Dependencies are the use cases that the methods call.
type Dependencies struct {
	// Config's Gateway.Listen is the address that was really bound.
	Config     config.Config
	Accounts   *accounts.Directory
	Vault      *vault.Vault
	Agents     ports.Agents
	Pins       *gatestore.Pins
	Inbox      *inbox.Inbox
	Installer  *install.Installer
	SignIn     *signin.Connector
	Audit      ports.AuditTrail
	AgentFiles ports.Agents
	Tails      ports.StderrLogs
	Now        func() time.Time
	// Gate configures the gate to an agent's server: the stored one, or given if that is not nil.
	Gate func(id server.ID, given *server.Record) (gate.Config, error)
	// Diagnose checks the home, and one agent or all.
	Diagnose func(ctx context.Context, agent string) doctor.Report
	// Launcher has the records of runs.
	Launcher func() *launch.Launcher
	// Finder searches the registry. Only the methods that need it ask for it.
	Finder func() (*search.Finder, error)
	// Fetcher gets what is imported, with an administrator's exceptions to the address guard.
	Fetcher func(allowPrivate []string) ports.Fetcher
	// Notify delivers a notice at once, and NewWebhookSecret makes a key to sign notices with.
	Notify           func(context.Context, approval.Notice) error
	NewWebhookSecret func() secret.Text
	// Events has the subscriptions, and Work what their events lead to.
	Events *events.Subscriber
	Work   *autopilot.Dispatcher
	// ParseConditions reads conditions as agent.toml has them.
	ParseConditions func(text string) (policy.Conditions, error)
}

// API carries out methods. It is safe for concurrent use.
type API struct {
	parts   Dependencies
	syncDue chan struct{}
	devices *devices
}

// New touches nothing until a method is called.
func New(parts Dependencies) *API { return &API{parts, make(chan struct{}, 1), newDevices()} }

// call is one caller's use of the parts.
type call struct {
	*Dependencies
	caller  accounts.Caller
	syncDue chan<- struct{}
	devices *devices
}

// None is the parameters or the result of a method that has none.
type None struct{}
