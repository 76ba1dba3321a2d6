package doctor

import (
	"context"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
)

// projectsCheck is about a committed entry whose change waits for the user's decision.
const projectsCheck = "projects"

// committedFiles reports each committed entry that is no longer the one that the user accepted,
// and each committed file into which an earlier set-up wrote the user's own paths.
func (c *checker) committedFiles() {
	rewritten := map[string]bool{}
	for _, e := range c.inventory.Entries {
		committed := e.read.Committed
		if committed == nil || c.only != "" && e.Serves.Agent != "" && e.Serves.Agent != c.only {
			continue
		}
		setUp := func(advice string) problem.Remedy {
			return problem.Do(advice, problem.SetUpClient, namedAgent(e.Serves), e.Client)
		}
		if committed.Undecided() {
			c.about(projectsCheck).in(e.ClientPlace).of(e.Serves).warn(
				problem.New(problem.Conflict, "%s; the server that you accepted keeps running", committed.Describe()), setUp("see the change and decide"))
		}
		if !committed.Rewritten || rewritten[committed.File] {
			continue
		}
		rewritten[committed.File] = true
		var remedies []problem.Remedy
		if !committed.InFile {
			remedies = append(remedies, setUp("put it back and keep its servers gated"))
		}
		c.about("clients").in(e.ClientPlace).warn(
			problem.New(problem.Invalid, "an earlier set-up wrote your own paths into %s, which git tracks or would add", committed.File),
			append(remedies, advise("have git ignore it"), setUp("put it back, ungated,").Set("undo", "").Set("file", committed.File))...)
	}
}

// privateEntries is the part of the inventory that a changed committed entry can be in. It
// is quick, since it reads only the user's own configs that set-up has written.
func (d *Doctor) privateEntries(ctx context.Context) (inventory Inventory) {
	files, _ := d.Clients.Written(ctx) // The check of the store reports why it cannot be read.
	for _, file := range files {
		if place := file.Place(); place.Project == "" {
			servers, _ := file.Servers(ctx, manifest.Options{}) // A config that cannot be read is left to the full check.
			for _, s := range servers {
				inventory.Entries = append(inventory.Entries, d.entryOf(place, s))
			}
		}
	}
	return inventory
}

// namedAgent returns a server's agent, unless that is the one that needs no naming.
func namedAgent(id server.ID) string {
	if id.Agent == agent.Default {
		return ""
	}
	return id.Agent
}
