package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// clients reports the entries of the user's clients that bypass the gate or cannot work.
// It says that all are gated only if it has read every config.
func (c *checker) clients(ctx context.Context) {
	if c.Clients == nil {
		return
	}
	c.inventory = c.Inventory(ctx)
	before := len(c.report)
	for _, unread := range c.inventory.Unread {
		c.about(unreadCheck).in(unread.ClientPlace).warn(
			problem.New(problem.Invalid, "a config of %s cannot be read, so its entries may bypass the gate: %w", unread.Title, unread.Err),
			advise("correct %s", unread.Path))
	}
	type clientEntry struct{ client, name string }
	gated, everywhere := 0, map[clientEntry]bool{}
	for _, e := range c.inventory.Entries {
		if e.State == Gated {
			gated++
			everywhere[clientEntry{e.Client, e.Name}] = everywhere[clientEntry{e.Client, e.Name}] || e.Project == ""
		}
	}
	for _, e := range c.inventory.Entries {
		t := c.about("clients").in(e.ClientPlace).of(server.ID{Agent: e.Serves.Agent, Name: e.read.Name})
		switch {
		case e.State == Ungated:
			t.check = ungatedCheck
			c.ungatedEntry(t, e, e.Project != "" && everywhere[clientEntry{e.Client, e.Name}])
		case e.State == Gated && (c.only == "" || c.only == cmp.Or(e.read.Relay.Agent, agent.Default)):
			c.gatedEntry(t, e, cmp.Or(e.Serves.Agent, agent.Default))
		}
	}
	c.committedFiles()
	switch titles := strings.Join(c.inventory.Titles(), ", "); {
	case len(c.report) > before:
	case titles == "":
		c.about("clients").ok("no client that Toolgate knows is on this machine")
	case gated == 0:
		c.about("clients").ok("no server is in use in " + titles)
	default:
		c.about("clients").ok(fmt.Sprintf("every entry of %s is gated (%d in all)", titles, gated))
	}
}

// workspace checks an agent's .mcp.json like a client's config, and also that it has an entry for each of
// the agent's servers. It returns the names under which rules can apply to the servers that only the file has.
func (c *checker) workspace(owner *agent.Agent, servers []server.Record) (workspaceServers []string) {
	t, file := c.about("entries").ofAgent(owner.Name), filepath.Join(owner.Workspace, ".mcp.json")
	if c.missing(owner.Workspace) {
		t.suggest(problem.New(problem.NotFound, "the workspace %s is missing", owner.Workspace), advise("make it"), advise("change workspace in %s", c.Paths.Rules(owner.Name)))
		return nil
	}
	var found []manifest.Server
	workspace, err := c.Workspace(owner)
	if err == nil {
		found, err = workspace.Servers()
	}
	if err != nil {
		t.fail(problem.New(problem.Invalid, "%w", err), advise("correct %s", file), problem.Do("move it away, and see which entries to write", problem.CheckHome, ""))
		return nil
	}
	// Where the workspace is the present project, the file has been checked as its client reads it.
	checked := slices.ContainsFunc(c.inventory.Read, func(p ports.ClientPlace) bool { return c.Disk.Same(p.Path, file) })
	before, reached := len(c.report), map[server.ID]bool{}
	for _, s := range found {
		e, t := c.entryOf(ports.ClientPlace{Path: file, Project: owner.Workspace}, s), t.of(server.ID{Agent: owner.Name, Name: s.Name})
		switch reached[e.Serves] = true; {
		case e.State == Ungated && s.Command != nil:
			workspaceServers = append(workspaceServers, s.Name)
		case e.State == Gated && (s.Relay.Wraps || bridgesURL(s.Relay)):
			workspaceServers = append(workspaceServers, s.Name, s.Relay.Server)
		}
		switch {
		case checked:
		case e.State == Ungated && c.givesAdvice:
			c.ungatedEntry(t, e, false)
		case e.State == Gated:
			c.gatedEntry(t, e, owner.Name)
		}
	}
	for _, record := range servers {
		if record.Everywhere() && !reached[record.ID] && !reached[server.ID{Agent: owner.Name}] {
			t.of(record.ID).suggest(problem.New(problem.NotFound, "it has no entry, so a client in the workspace does not see it"),
				advise(`put this under "mcpServers" in %s: %q: %s`, file, record.Name, c.expectedEntry(record.ID, record.Command != nil).Value()))
		}
	}
	if len(c.report) == before && !checked {
		t.ok("the entries in " + file + " are current and gated")
	}
	return workspaceServers
}

// subject names an entry with its client and its project. A workspace's entry has no client.
func (e Entry) subject() string {
	switch {
	case e.Title == "":
		return "the entry"
	case e.Plugin != "":
		return "its entry in the plugin " + e.Plugin + " of " + e.Title
	case e.Project == "":
		return "its entry in " + e.Title
	}
	return "its entry in " + e.Title + " for " + e.Project
}

// ungatedEntry reports an entry that bypasses the gate, with the way to put it behind the gate.
func (c *checker) ungatedEntry(t topic, e Entry, outranks bool) {
	detail, s := e.subject()+" bypasses the gate", e.read
	if outranks {
		detail += ", and there takes the place of the gated entry of that name"
	}
	first := "take it out of " + e.Path
	if e.Plugin != "" {
		first = "switch it off among the client's servers"
	}
	byHand := problem.Do(first+", and connect the server", problem.ConnectServer, t.id.Agent, s.Name, "URL")
	if s.Command != nil {
		byHand = problem.Do(first+", and add its command", problem.AddServer, t.id.Agent, s.Name)
	} else if s.Remote == nil { // The entry has nothing to add or connect.
		byHand = problem.Do(first+", and look for the server in the registry", problem.SearchRegistry, "", s.Name)
	}
	switch {
	case e.Plugin != "":
		t.warn(problem.New(problem.Invalid, "%s", detail), byHand, problem.Do("switch the whole plugin off", problem.RunProgram, "", e.disablePlugin...))
	case s.Relay != nil:
		t.warn(problem.New(problem.Invalid, "%s: it bridges a URL outside the agent's rules", detail),
			advise("name an agent and a server among its arguments in %s", e.Path).Set("agent", cmp.Or(t.id.Agent, c.only, agent.Default)).Set("server", s.Name), byHand)
	case e.Client == "":
		t.warn(problem.New(problem.Invalid, "%s", detail), byHand)
	case s.Obstacle.Reason == manifest.NotApproved, s.Obstacle.Reason == manifest.InCommittedFile:
		cause, wayOut, _ := strings.Cut(s.Obstacle.Detail, "; ") // These two obstacles name both, and the file is not the user's to edit.
		if s.Obstacle.Reason == manifest.NotApproved {
			detail += " whenever the client uses it"
		}
		t.warn(problem.New(problem.Invalid, "%s. Set-up leaves it alone: %s", detail, cause), problem.Advise(wayOut))
	case strings.HasPrefix(s.Obstacle.Detail, manifest.StartedByClient):
		t.warn(problem.New(problem.Invalid, "%s, and set-up leaves it alone: %s", detail, manifest.StartedByClient),
			problem.Do("switch it off in "+e.Title+", and look for the server in the registry", problem.SearchRegistry, "", s.Name))
	case !s.Installable():
		t.warn(problem.New(problem.Invalid, "%s, and set-up leaves it alone: %s", detail, s.Obstacle.Detail), byHand)
	case len(s.LostSettings) > 0:
		t.warn(problem.New(problem.Invalid, "%s, and set-up leaves it alone, since it would lose %s", detail, strings.Join(s.LostSettings, ", ")), byHand)
	default:
		setUp := problem.Do("put it behind the gate", problem.SetUpClient, c.only, e.Client)
		report, _ := install.Scan(s.Candidate, s.Values, scan.ProtectedFolders{ToolgateHome: c.Paths.Home}) // Set-up explains any other error.
		if same := c.disabledCopyOf(s); same != nil {
			t.warn(problem.New(problem.Invalid, "%s, and set-up leaves it alone: it is the same as server %s, which is disabled", detail, same.Name),
				problem.Do("before the next set-up, enable that server", problem.EnableServer, same.Agent, same.Name), advise("take it out of %s", e.Path))
			return
		}
		if report.Err() == nil {
			t.warn(problem.New(problem.Invalid, "%s", detail), setUp, advise("if the server fails set-up's trial, see why").Set("verbose", ""))
			return
		}
		setUp.Advice = "once a server has that command, " + setUp.Advice
		t.warn(problem.New(problem.Invalid, "%s, and %s", detail, problem.Message(report.Err())),
			problem.Do("if you trust it, first add its command", problem.AddServer, c.only, s.Name), setUp)
	}
}

// disabledCopyOf returns the disabled server that set-up would take an entry for, or nil.
func (c *checker) disabledCopyOf(s manifest.Server) *server.Record {
	for _, stored := range c.servers[cmp.Or(c.only, agent.Default)] {
		if stored.Status == server.Disabled && install.IsSameServer(s, stored) {
			return &stored
		}
	}
	return nil
}

// gatedEntry reports an entry that starts Toolgate and cannot work, since its program, its home or its server is gone.
func (c *checker) gatedEntry(t topic, e Entry, owner string) {
	r := e.read.Relay
	// Set-up rewrites only the entries that it could have written.
	withSetup := func(advice string, byHand ...problem.Remedy) []problem.Remedy {
		if e.Client == "" || e.read.Committed != nil && e.read.Committed.InFile || !r.Stored || r.Agent == "" || r.Home != c.Paths.Home || e.read.Project != e.Project {
			return byHand
		}
		return append([]problem.Remedy{problem.Do(advice, problem.SetUpClient, owner, e.Client)}, byHand...)
	}
	setCommand := func() problem.Remedy {
		return advise(`set its "command" in %s to %s`, e.Path, c.expectedEntry(t.id, false).Get("command"))
	}
	// Only the client knows what a variable holds, where a relative path starts, or what is on its PATH.
	switch bare := filepath.Base(r.Program) == r.Program; {
	case !bare && !filepath.IsAbs(r.Program), strings.ContainsAny(r.Program, "${"), c.programExists(r.Program):
	case bare:
		t.suggest(problem.New(problem.NotFound, "%s starts %s, which is not on this PATH", e.subject(), r.Program), advise("see that it is on the client's PATH"), setCommand())
	default:
		t.fail(problem.New(problem.NotFound, "%s starts a Toolgate binary that is gone", e.subject()), withSetup("have it start this one", setCommand())...)
	}
	switch id := e.Serves; {
	case filepath.IsAbs(r.Home) && c.missing(r.Home) && r.Home == c.Paths.Home:
		t.fail(problem.New(problem.NotFound, "%s names a home that is gone", e.subject()), problem.Do("restore a backup", problem.Restore, "", "FILE"), advise("take it out of %s", e.Path))
	case filepath.IsAbs(r.Home) && c.missing(r.Home):
		t.fail(problem.New(problem.NotFound, "%s names a home that is gone", e.subject()), advise("change that home in %s to %s", e.Path, c.Paths.Home))
	case !bridgesURL(r) && id.Check() == nil && c.isUnknown(id):
		t.fail(problem.New(problem.NotFound, "%s is for a server %s, which agent %s does not have", e.subject(), id.Name, id.Agent),
			withSetup("take it out", advise("take it out of %s", e.Path), advise("add or connect that server again"))...)
	}
}

// expectedEntry is a server's entry as Toolgate would write it.
func (c *checker) expectedEntry(id server.ID, local bool) rawjson.Object {
	entry, _ := c.Entry(id, local) // After an error, only the program is missing.
	var args []rawjson.Value
	for _, arg := range entry.Args {
		args = append(args, rawjson.String(arg))
	}
	return rawjson.Object{}.With("command", rawjson.String(cmp.Or(entry.Command, "toolgate"))).With("args", rawjson.Array(args...))
}
