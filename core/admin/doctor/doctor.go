// Package doctor examines a home, and says how to mend what it finds.
//
// It changes nothing, starts and contacts no MCP server, and goes on past whatever is
// broken. No finding holds a secret.
//
// Known gaps: a connection's state is the stored one, and the only client config
// that it reads is the .mcp.json of each workspace.
package doctor

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/ports"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Skipped is a check that another finding kept from running.
	Skipped Level = "skipped"
	// Warning is what works, or may be meant, but deserves a look.
	Warning Level = "warning"
	// Fault is what cannot work, or gives other users a way in.
	Fault Level = "fault"
)

// Finding is the outcome of one check.
type Finding struct {
	Level  Level  `json:"level"`
	Check  string `json:"check"`
	Agent  string `json:"agent,omitzero"`
	Server string `json:"server,omitzero"`
	Detail string `json:"detail"`
	// Mend is the next step, which every warning and fault has.
	Mend string `json:"mend,omitzero"`
}

// Report holds the findings about the home, and then those about each agent.
type Report []Finding

// Healthy reports whether there is no fault.
func (r Report) Healthy() bool {
	return !slices.ContainsFunc(r, func(f Finding) bool { return f.Level == Fault })
}

// Paths say where a home's files are.
type Paths struct {
	Home, Config, Key, Store, Audit string
	Rules                           func(agent string) string
}

// Doctor holds the ways to look at a home, none of which may change it.
type Doctor struct {
	Paths Paths
	Disk  ports.Disk
	// User is the number of the user that Toolgate runs as.
	User   int
	Config func() (config.Config, error)
	Keys   ports.Keys
	Store  ports.Store
	// Database is set if Store is a database and no file.
	Database *Database
	Agents   ports.Agents
	Audit    func(context.Context) (audit.Report, error)
	Registry func() (ports.Registry, error)

	Workspace func(*agent.Agent) (launch.Workspace, error)
	// Entry returns what a client should start for a server.
	Entry func(id server.ID, local bool) (install.Entry, error)
	// FindProgram returns why a command's program could not be started.
	FindProgram func(*server.Command) error
	// Isolation returns why programs cannot be isolated here, or else why only in a
	// weaker way. Weaker says what is then weaker.
	Isolation      func() (weaker, err error)
	LandlockLimits string
	// Reach returns what a local server is given, and Give the command that gives it more.
	Reach func(server.Record) sandbox.Reach
	Give  func(id server.ID, more server.Limits) string
	// OldDataFolder returns the folder that holds what a server once wrote beside its code, if there is one.
	OldDataFolder func(server.Record) string
	// Quote writes words for a shell.
	Quote func(words ...string) string
}

// exam is one examination.
type exam struct {
	*Doctor
	report Report

	// stored holds the keys of all servers, the damaged ones too. It is nil if the store did not open.
	stored         map[string]bool
	servers        []server.Record
	paused         []string
	configHoldsURL bool
	vacant         bool // nothing was ever stored
	unisolated     error
}

// Check checks the home and one agent, or all of them if only is empty.
func (d *Doctor) Check(ctx context.Context, only string) Report {
	e := &exam{Doctor: d}
	if e.home() || e.Database != nil {
		e.config()
		e.keyAndStore(ctx, only)
		e.database()
		e.permissions()
		e.audit(ctx)
	}
	e.launchers()
	e.isolation()
	e.agents(only)
	e.withdrawals(ctx, only)
	return e.report
}

// topic is what some findings are about.
type topic struct {
	report *Report
	check  string
	id     server.ID
}

func (e *exam) about(check string, id server.ID) topic { return topic{&e.report, check, id} }

func (e *exam) check(name string) topic { return e.about(name, server.ID{}) }

func (t topic) add(level Level, detail, mend string) {
	*t.report = append(*t.report, Finding{level, t.check, t.id.Agent, t.id.Name, detail, mend})
}

func (t topic) ok(detail string) { t.add(OK, detail, "") }
