package sandbox

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// OwnFiles names the files that Toolgate keeps or relies on.
type OwnFiles struct {
	// Home is Toolgate's home folder.
	Home, KeyFile string
	// Data are the files in the home that hold its settings, its store and its audit log.
	Data []string
	// DatabaseLogins are the files and sockets that may give access to a shared store.
	DatabaseLogins []string
	// Trusted are the files outside the home that Toolgate runs or believes.
	Trusted []string
}

// Protect returns the host with Toolgate's own files hidden from every program,
// and the files that it runs or believes read-only.
func (h Host) Protect(own OwnFiles) Host {
	view := h.view()
	agents := path.Join(own.Home, "agents")
	data := append(slices.Clone(own.Data), agents)
	entries, _ := view.list(agents) // a home may have no agents yet
	for _, entry := range entries {
		data = append(data, path.Join(agents, entry.Name()), path.Join(agents, entry.Name(), "agent.toml"))
	}
	// A file that is a link, as into a folder of dotfiles, is not hidden by hiding the home.
	links := slices.DeleteFunc(data, func(name string) bool { return view.lstat(name).target == "" })
	// A login that is out of Toolgate's own reach must not keep a program from starting.
	logins := slices.DeleteFunc(slices.Clone(own.DatabaseLogins), func(name string) bool { return !view.exists(name) })

	h.Secrets = slices.Concat(links, []string{own.Home, own.KeyFile}, logins)
	h.Binaries = slices.Concat(h.Binaries, []string{path.Join(own.Home, "bin")})
	h.Trusted = slices.Concat(h.Trusted, own.Trusted)
	return h
}

// Place says where the client of a local server works. A gateway has the zero
// Place, since the folder that it was started in is nobody's project.
type Place struct {
	// Here is the folder in which the client would have started the server.
	Here     string
	Projects []string
	// Entered are the paths, links included, by which the client's user came to its folder.
	// A client may pass on only the real path.
	Entered []string
}

// ClientPlace returns the place of a process that a client or a person has started in dir.
func ClientPlace(dir string, getenv func(string) string) Place {
	place := Place{Here: dir, Projects: []string{dir}}
	for name := range strings.FieldsSeq(ProjectVariables) {
		place.Projects = append(place.Projects, strings.FieldsFunc(getenv(name), func(r rune) bool { return r == ',' })...)
	}
	return place
}

// RunPlace returns the place of an agent's run. Its servers get the workspace as their
// project, but do not start there: a launcher such as npx would run files that the
// agent has written, and give them the server's secrets.
func RunPlace(workspace string) Place { return Place{Projects: []string{workspace}} }

// Server describes a server that is started at this place. The workspace is its
// agent's, and home is its private home folder.
func (p Place) Server(record server.Record, workspace, home string) LocalServer {
	stored := record.Created
	if record.Updated.Before(stored) { // a shared server has the borrower's Created and the owner's Updated
		stored = record.Updated
	}
	return LocalServer{Command: record.Command, Stored: stored, Here: p.Here, Projects: p.Projects, Entered: p.Entered, Workspace: workspace, Home: home}
}

// For returns the run with the folders that an agent's settings give it, and a home.
// That is the agent's lasting one, except in the read-only lane: what an earlier
// run left there must not take effect, so it gets a new folder inside its state.
func (r Run) For(owner *agent.Agent, lastingHome func(agent string) (string, error), makeTemp func(dir, pattern string) (string, error)) (_ Run, err error) {
	r.Workspace, r.Listed, r.Shown = owner.Workspace, owner.Isolation.Writable, slices.Concat(r.Shown, owner.Isolation.Readable)
	if r.ReadOnly {
		r.Home, err = makeTemp(r.State[0], "home-")
	} else {
		r.Home, err = lastingHome(owner.Name)
	}
	return r, err
}

// AllowSettings lets the program read files that Toolgate has prepared for it, even in Toolgate's home.
func (s *Spec) AllowSettings(files []string) {
	s.Rules.add(Rule{Access: ReadOnly, Exempt: true}, files...)
}

// WithoutSandbox decides what follows when a server, or the installation of its
// package, has failed to start in a sandbox. It returns nil if the program may start
// without one, which takes a system that has none and the user's agreement.
func WithoutSandbox(failure error, limits server.Limits, remedy func(more server.Limits) string) error {
	switch {
	case !errors.Is(failure, ErrUnavailable):
		return failure
	case limits.Unconfined:
		return nil
	}
	return fmt.Errorf("%w. Without a sandbox it could read all your files and Toolgate's keys. %s", failure, remedy(server.Limits{Unconfined: true}))
}

// Widen returns the remedy that gives a stored server more. For the zero limits,
// it returns the one that restores the server's defaults.
func Widen(id server.ID, more server.Limits) problem.Remedy {
	if id.Agent == agent.Default {
		id.Agent = ""
	}
	remedy := problem.Do("allow it", problem.ConfineServer, id.Agent, id.Name)
	switch {
	case more.IsZero():
		return remedy.Set("reset", "")
	case more.Unconfined:
		return remedy.Set("unconfined", "")
	}
	remedy.Options = append([]problem.Option{{Name: "add"}}, more.Options()...)
	return remedy
}

// AuditRecord describes a refused connection. A server can put anything into a name
// that it looks up, so its secrets are removed from the host.
func (r Refusal) AuditRecord(record server.Record) audit.Record {
	return audit.Record{Event: audit.HostRefused, Agent: record.Agent, Server: record.Name, Host: redact.Scrub(r.Host, record.Sensitive())}
}
