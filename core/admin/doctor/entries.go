package doctor

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
)

// entries compares a workspace's .mcp.json with its agent's servers, and returns
// the names under which rules can apply to the servers that only the file has.
func (c *checker) entries(owner *agent.Agent, servers []server.Record) (workspaceServers []string) {
	t, file := c.about("entries").of(server.ID{Agent: owner.Name}), filepath.Join(owner.Workspace, ".mcp.json")
	if c.missing(owner.Workspace) {
		t.suggest(problem.New(problem.NotFound, "the workspace %s is missing", owner.Workspace), advise("make it"), advise("change workspace in %s", c.Paths.Rules(owner.Name)))
		return nil
	}
	var entries []launch.Entry
	workspace, err := c.Workspace(owner)
	if err == nil {
		entries, err = workspace.Entries()
	}
	if err != nil {
		t.fail(problem.New(problem.Invalid, "%w", err), advise("correct %s", file), problem.Do("move it away, and see which entries to write", problem.CheckHome, ""))
		return nil
	}
	before, reached := len(c.report), map[server.ID]bool{}
	for _, entry := range entries {
		t := c.about("entries").of(server.ID{Agent: owner.Name, Name: entry.Name})
		switch relay := entry.Relay; {
		case relay != nil && relay.Merged && cmp.Or(relay.Agent, agent.Default) == owner.Name:
			for _, record := range servers {
				reached[record.ID] = true
			}
		case entry.Kind == launch.Remote:
			t.suggest(problem.New(problem.Invalid, "a url entry bypasses the gate, and runs leave it out"), connectInstead(file, t.id))
		case entry.Kind == launch.Ungated:
			workspaceServers = append(workspaceServers, entry.Name)
			t.suggest(problem.New(problem.Invalid, "a client starts this entry directly, which bypasses the gate"),
				problem.Do("take it out of "+file+", and add its command", problem.AddServer, owner.Name, entry.Name))
		case entry.Kind == launch.Gated && relay != nil:
			if relay.Wraps {
				workspaceServers = append(workspaceServers, entry.Name, relay.Server)
			}
			reached[c.relay(t, relay, file)] = true
		}
	}
	for _, record := range servers {
		if !reached[record.ID] && record.Everywhere() {
			c.about("entries").of(record.ID).suggest(problem.New(problem.NotFound, "it has no entry, so a client in the workspace does not see it"),
				advise(`put this under "mcpServers" in %s: %q: %s`, file, record.Name, c.expectedEntry(record.ID, record.Command != nil).Value()))
		}
	}
	if len(c.report) == before {
		t.ok("nothing in " + file + " is stale or bypasses the gate")
	}
	return workspaceServers
}

// relay checks an entry that starts Toolgate, and returns which of this home's servers it is for.
func (c *checker) relay(t topic, r *manifest.Relay, file string) server.ID {
	// Only the client knows what a variable holds, where a relative path starts, or what is on its PATH.
	setCommand := func() problem.Remedy {
		return advise(`set its "command" in %s to %s`, file, c.expectedEntry(t.id, false).Get("command"))
	}
	switch bare := filepath.Base(r.Program) == r.Program; {
	case !bare && !filepath.IsAbs(r.Program), strings.Contains(r.Program, "$"), c.programExists(r.Program):
	case bare:
		t.suggest(problem.New(problem.NotFound, "the entry starts %s, which is not on this PATH", r.Program), advise("see that it is on the client's PATH"), setCommand())
	default:
		t.fail(problem.New(problem.NotFound, "the entry starts a Toolgate binary that is gone"), setCommand())
	}
	id := server.ID{Agent: cmp.Or(r.Agent, agent.Default), Name: r.Server}
	switch {
	case r.Server == "":
		t.suggest(problem.New(problem.Invalid, "the entry bridges a URL outside the agent's rules"), connectInstead(file, t.id))
	case filepath.IsAbs(r.Home) && c.missing(r.Home):
		t.fail(problem.New(problem.NotFound, "the entry names a home that is gone"), advise("change that home in %s to %s", file, c.Paths.Home))
		return id
	case filepath.IsAbs(r.Home) && !c.Disk.Same(r.Home, c.Paths.Home), r.Wraps, id.Check() != nil:
	case c.isUnknown(id):
		t.fail(problem.New(problem.NotFound, "the entry is for a server %s, which agent %s does not have", id.Name, id.Agent),
			advise("take it out of %s", file), advise("add or connect that server again"))
	default:
		return id
	}
	return server.ID{}
}

func connectInstead(file string, id server.ID) problem.Remedy {
	return problem.Do("take it out of "+file+", and connect the server", problem.ConnectServer, id.Agent, id.Name, "URL")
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
