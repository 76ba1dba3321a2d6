// Package install adds, upgrades, shares and removes the agents' servers. It keeps
// three places in step: the store, each agent's settings, and the entries in the
// .mcp.json of its workspace.
//
// A server that somebody else has described, in the catalogue, the registry or an
// imported file, first becomes a [Spec], which a person can review. Exactly that
// spec is then installed, at once or through a request. Its command is scanned
// each time, and nothing can skip the scan. A command that an administrator types
// is added without one.
//
// [New] builds the parts, each of which has one job. An [Importer] and a [Setup]
// use them for the servers of one file.
package install

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Config is what the parts of [Servers] are built from.
type Config struct {
	Vault *vault.Vault
	Locks ports.Locks
	Audit ports.AuditLog
	Now   func() time.Time

	Agents ports.Agents
	// EditPolicy runs an edit of an agent's settings, and ends the standing approvals whose rules it changes.
	EditPolicy func(ctx context.Context, agent, by string, edit func() error) error

	Clients ports.ClientConfig
	// CommandLine writes what an entry starts, and Home is the home that entries name.
	CommandLine ports.CommandLine
	Home        string

	// Protected are the folders that the scan lets no command reach.
	Protected scan.ProtectedFolders
	// ResolvePaths makes a command work from any folder, or says that its program is missing.
	ResolvePaths func(server.Command) (server.Command, error)
	// Reach returns what a local server would be given.
	Reach func(server.Record) sandbox.Reach
	// Environment, if set, returns what gives live variables their values in this process. TrialFolder
	// stands in for a client's project when a server is tried.
	Environment func() server.Environment
	TrialFolder string
	// InPresentProject, if set, reports whether a variable's value names the present folder's project or something
	// in it. That is never so in the user's home folder or above it, nor if the given project is the present one.
	InPresentProject func(value, project string) bool
	// Homes is nil where local servers have no private homes.
	Homes ports.ServerHomes

	// Packages, if set, installs what npx and uvx would download.
	Packages ports.Packages
	// OnSwept, if set, is called after unused packages have been deleted. It gets the
	// folders that hold what servers wrote into those packages, and an error that fails nothing.
	OnSwept func(kept []string, err error)

	// Dial starts or contacts a server that is not stored yet.
	Dial ports.Dial
	// Log, if set, gives the way to note in a server's log how such a start went.
	Log  func(server.ID) func(server.LogEntry)
	Pins *gatestore.Pins
	// SaveInstructions keeps what a server said of itself for its first client.
	SaveInstructions func(ctx context.Context, record server.Record, instructions string)

	// BeforeRemove, if set, ends what an agent holds at a server, such as subscriptions, while it still
	// has the credentials. It gets a server, or a whole agent if Name is empty. Its failure stops no removal.
	BeforeRemove func(ctx context.Context, id server.ID, by string) error
}

// Servers holds the parts. They are safe for concurrent use, also by several processes of one home.
type Servers struct {
	Records   *Records
	Settings  *Settings
	Entries   *Entries
	Packages  *Packages
	Planner   *Planner
	Installer *Installer
	Upgrader  *Upgrader
	Remover   *Remover
	Sharing   *Sharing
	Requests  *Requests
	Variables *Variables

	config Config
}

// New builds the parts, and touches nothing.
func New(c Config) *Servers {
	st := store{c.Vault, c.Locks, c.Audit, c.Now}
	s := &Servers{config: c, Records: &Records{st}}
	s.Settings = &Settings{st, c.Agents, c.EditPolicy}
	s.Entries = &Entries{s.Settings, c.Clients, c.CommandLine}
	s.Variables = &Variables{c.Environment, c.Protected, c.TrialFolder, c.InPresentProject}
	s.Packages = &Packages{st, c.Packages, c.OnSwept, s.Variables}
	s.Planner = &Planner{st, c.Agents, s.Entries, c.Protected, s.Variables, c.ResolvePaths, c.Reach}
	write, list := writer{store: st, packages: s.Packages}, &lister{s.Variables, c.Dial, c.Log, c.Now, c.Agents, c.Pins, c.SaveInstructions}
	s.Installer = &Installer{write, s.Planner, list, s.Settings, s.Entries}
	s.Upgrader = &Upgrader{write, s.Records, s.Planner, list, s.Settings}
	s.Remover = &Remover{st, s.Settings, s.Entries, s.Packages, c.Homes, c.BeforeRemove}
	s.Sharing = &Sharing{st, s.Settings, s.Entries, s.Remover}
	s.Requests = &Requests{st, s.Planner, s.Installer}
	return s
}
