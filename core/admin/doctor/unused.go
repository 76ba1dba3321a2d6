package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
)

// serverUse reports the servers that set-up took and that no entry uses any more, and the variables of gated entries
// that their servers do not get.
func (c *checker) serverUse(ctx context.Context) {
	if c.Clients == nil {
		return
	}
	users, allRead := c.entriesByServer(ctx)
	borrowed := map[server.ID]bool{}
	for _, records := range c.servers {
		for _, record := range records {
			borrowed[record.OwnerID()] = borrowed[record.OwnerID()] || record.OwnerID() != record.ID
		}
	}
	c.unused = map[server.ID]bool{}
	for _, record := range c.records() {
		shared := record.Everywhere() || record.OwnerID() != record.ID || borrowed[record.ID]
		for _, e := range users[record.ID] {
			c.ignoredVariables(e, record, shared || len(users[record.ID]) > 1)
		}
		if c.unused[record.ID] = allRead && !shared && users[record.ID] == nil; !c.unused[record.ID] {
			continue
		}
		// An ungated entry of its name is reported, and set-up may give it this server again.
		if !slices.ContainsFunc(c.inventory.Entries, func(e Entry) bool { return e.State == Ungated && strings.HasPrefix(record.Name+"-", e.read.Name+"-") }) {
			c.about("unused").of(record.ID).suggest(problem.New(problem.NotFound, "set-up took it from a client, and no entry uses it any more"),
				problem.Do("remove it", problem.RemoveServer, record.Agent, record.Name))
		}
	}
}

// entriesByServer also reads the configs of other projects that set-up has written, and reports whether it could
// read all. It leaves out the entries of a project whose folder is gone.
func (c *checker) entriesByServer(ctx context.Context) (users map[server.ID][]Entry, allRead bool) {
	entries := slices.Clone(c.inventory.Entries)
	written, err := c.Clients.Written(ctx)
	allRead = err == nil && len(c.inventory.Unread) == 0
	for _, file := range written {
		if place := file.Place(); !slices.Contains(c.inventory.Read, place) {
			servers, err := file.Servers(ctx, manifest.Options{})
			allRead = allRead && err == nil
			for _, s := range servers {
				entries = append(entries, c.entryOf(place, s))
			}
		}
	}
	users = map[server.ID][]Entry{}
	for _, e := range entries {
		if r := e.read.Relay; r != nil && e.State == SwitchedOff {
			e.Serves = server.ID{Agent: r.Agent, Name: r.Server}
		}
		if e.Project == "" || !c.missing(e.Project) {
			users[e.Serves] = append(users[e.Serves], e)
		}
	}
	return users, allRead
}

func (c *checker) ignoredVariables(e Entry, record server.Record, shared bool) {
	for _, v := range install.IgnoredVariables(e.read, record) {
		remedy := record.StoreValue(v.Name)
		if remedy.Advice = "take it out of " + e.Path + ", and store it"; !shared && install.CanMove(v) && (e.read.Committed == nil || !e.read.Committed.InFile) {
			remedy = problem.Do("move it into the stored server", problem.SetUpClient, namedAgent(record.ID), e.Client)
		}
		c.about("clients").in(e.ClientPlace).of(record.ID).warn(
			problem.New(problem.Invalid, "%s sets %q, which the server does not get from a gated entry", e.subject(), v.Name), remedy)
	}
}
