package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// entries compares a workspace's .mcp.json with its agent's servers, and returns
// the names under which rules can apply to the file's own.
func (e *exam) entries(owner *agent.Agent, servers []server.Record) (guests []string) {
	t, file := e.about("entries", server.ID{Agent: owner.Name}), filepath.Join(owner.Workspace, ".mcp.json")
	if e.missing(owner.Workspace) {
		t.add(Warning, "the workspace "+owner.Workspace+" is missing", "Make it, or change workspace in "+e.Paths.Rules(owner.Name)+".")
		return nil
	}
	var entries []launch.Entry
	workspace, err := e.Workspace(owner)
	if err == nil {
		entries, err = workspace.Entries()
	}
	if err != nil {
		t.add(Fault, err.Error(), "Correct "+file+", or move it away and run `toolgate doctor` again for the entries to write.")
		return nil
	}
	before, reached := len(e.report), map[server.ID]bool{}
	for _, entry := range entries {
		t := e.about("entries", server.ID{Agent: owner.Name, Name: entry.Name})
		switch relay := entry.Relay; {
		case relay != nil && relay.Merged && cmp.Or(relay.Agent, agent.Default) == owner.Name:
			for _, record := range servers {
				reached[record.ID] = true
			}
		case entry.Kind == launch.Remote:
			t.add(Warning, "a url entry bypasses the gate, and runs leave it out",
				fmt.Sprintf("Take it out of %s, and run `toolgate connect %s URL --agent %s`.", file, entry.Name, owner.Name))
		case entry.Kind == launch.Ungated:
			guests = append(guests, entry.Name)
			t.add(Warning, "a client starts this entry directly, which bypasses the gate",
				"Take it out of "+file+", and add its command with `toolgate add "+entry.Name+" --agent "+owner.Name+" -- COMMAND`.")
		case entry.Kind == launch.Gated && relay != nil:
			if relay.Wraps {
				guests = append(guests, entry.Name, relay.Server)
			}
			reached[e.relay(t, relay, file)] = true
		}
	}
	for _, record := range servers {
		if !reached[record.ID] {
			e.about("entries", record.ID).add(Warning, "it has no entry, so a client in the workspace does not see it",
				fmt.Sprintf(`Put this under "mcpServers" in %s: %q: %s`, file, record.Name, e.wanted(record.ID, record.Command != nil).Value()))
		}
	}
	if len(e.report) == before {
		t.ok("nothing in " + file + " is stale or bypasses the gate")
	}
	return guests
}

// relay checks an entry that starts Toolgate, and returns which of this home's servers it is for.
func (e *exam) relay(t topic, r *launch.Relay, file string) server.ID {
	// Only the client knows what a variable holds, or where a relative path starts.
	judged := filepath.IsAbs(r.Program) || filepath.Base(r.Program) == r.Program
	if judged && r.Program != "" && !strings.Contains(r.Program, "$") && !e.found(r.Program) {
		t.add(Fault, "the entry starts a Toolgate binary that is gone",
			fmt.Sprintf(`Set its "command" in %s to %s.`, file, e.wanted(t.id, false).Get("command")))
	}
	id := server.ID{Agent: cmp.Or(r.Agent, agent.Default), Name: r.Server}
	switch {
	case r.Server == "":
		t.add(Warning, "the entry bridges a URL outside the agent's rules",
			fmt.Sprintf("Take it out of %s, and run `toolgate connect %s URL --agent %s`.", file, t.id.Name, t.id.Agent))
	case filepath.IsAbs(r.Home) && e.missing(r.Home):
		t.add(Fault, "the entry names a home that is gone", fmt.Sprintf("Set its --home in %s to %s.", file, e.Paths.Home))
		return id
	case filepath.IsAbs(r.Home) && !e.Disk.Same(r.Home, e.Paths.Home), r.Wraps, id.Check() != nil:
	case e.lacks(id):
		t.add(Fault, fmt.Sprintf("the entry is for a server %s, which agent %s does not have", id.Name, id.Agent), "Take it out of "+file+", or add or connect that server again.")
	default:
		return id
	}
	return server.ID{}
}

// wanted is a server's entry as Toolgate would write it.
func (e *exam) wanted(id server.ID, local bool) rawjson.Object {
	entry, _ := e.Entry(id, local) // at worst it lacks the program
	var args []rawjson.Value
	for _, arg := range entry.Args {
		args = append(args, rawjson.String(arg))
	}
	return rawjson.Object{}.With("command", rawjson.String(cmp.Or(entry.Command, "toolgate"))).With("args", rawjson.Array(args...))
}
