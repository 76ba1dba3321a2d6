// Package admin holds every use case that a person can ask for, and says who may ask.
//
// Each use case is one [Method], declared with its name and its [Audience] at
// the top of the file that implements it. A command and a page call it with
// typed parameters, and the HTTP API with JSON. All go through [Method.Call],
// so they get the same checks and the same auditing. The only other way in for
// a request is [API.Callback], which a one-use state guards.
//
// No result holds a secret, except a new token or signing key (once), a
// sign-in's address, and whatever a person wrote in an [AgentFile].
// An error that one parameter caused names it, for [problem.FieldOf].
package admin

import (
	"context"
	"sync/atomic"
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
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/search"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Dependencies are the use cases that the methods call.
type Dependencies struct {
	// In a gateway, Config's Gateway.Listen is the address that was really bound.
	Config   config.Config
	Accounts *accounts.Directory
	Vault    *vault.Vault
	Locks    ports.Locks
	Agents   ports.Agents
	Pins     *gatestore.Pins
	Inbox    *inbox.Inbox
	Servers  *install.Servers
	SignIn   *signin.Connector
	Audit    ports.AuditTrail
	Backups  Backups
	Tails    ports.StderrLogs
	Now      func() time.Time
	// Gate configures the gate to an agent's server: the stored one, or given if that is not nil.
	Gate func(id server.ID, given *server.Record) (gate.Config, error)
	// ProbeDial reaches stored servers as a client in a project would, or for "" one in the present folder.
	ProbeDial func(project string) ports.Dial
	// Diagnose checks the home, and one agent or all.
	Diagnose func(ctx context.Context, agent string) doctor.Report
	// Inventory lists the entries of the user's clients. It is empty in a gateway that may serve other people.
	Inventory func(context.Context) doctor.Inventory
	// OpenProblems is [doctor.Doctor.OpenProblems], and Registry is asked for its slow check.
	OpenProblems func(context.Context, doctor.SlowChecks) doctor.Report
	Registry     func() (ports.Registry, error)
	// Wording words the remedies in the texts that results hold, unless a call's context has a wording. Nil gives the advice alone.
	Wording problem.Wording
	// Launcher starts runs and keeps their records.
	Launcher func() *launch.Launcher
	// Finder searches the registry. Only the methods that need it ask for it.
	Finder func() (*search.Finder, error)
	// Fetcher gets what is imported, with an administrator's exceptions to the address guard.
	Fetcher func(allowPrivate []string) ports.Fetcher
	// CheckSSOSecret returns [ports.ErrClientRefused] if the single sign-on provider refuses a client secret.
	CheckSSOSecret func(context.Context, secret.Text) error
	// Notify delivers a notice at once.
	Notify func(context.Context, approval.Notice) error
	// Events has the subscriptions, and Work what their events lead to.
	Events *events.Subscriber
	Work   *autopilot.Dispatcher
	// ParseConditions reads conditions as agent.toml has them.
	ParseConditions func(text string) (policy.Conditions, error)
}

// API carries out methods. It is safe for concurrent use.
type API struct {
	deps    Dependencies
	syncDue chan struct{}
	devices *devices
	// lastVerified is the latest report on the audit log's chain, if there is one.
	lastVerified atomic.Pointer[audit.Report]
	// withdrawn is what the registry last said of the installed versions, if it has been asked.
	withdrawn atomic.Pointer[[]install.Withdrawal]
}

// New touches nothing until a method is called.
func New(deps Dependencies) *API {
	return &API{deps: deps, syncDue: make(chan struct{}, 1), devices: newDevices()}
}

// call is what a method works with: the dependencies, the API's state and who is calling.
type call struct {
	*Dependencies
	*API
	caller accounts.Caller
	// Wording is that of the caller's interface.
	Wording problem.Wording
}

// anonymousCall returns a call that has no caller, as the gateway's own work does.
func (api *API) anonymousCall() call {
	return call{&api.deps, api, accounts.Caller{}, api.deps.Wording}
}

// None is the parameters or the result of a method that has none.
type None struct{}
