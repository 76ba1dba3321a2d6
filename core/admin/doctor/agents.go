package doctor

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// storedIDs go by the keys, which a damaged record still has.
func (e *exam) storedIDs() (ids []server.ID) {
	for _, key := range slices.Sorted(maps.Keys(e.stored)) {
		owner, name, _ := strings.Cut(key, "/")
		ids = append(ids, server.ID{Agent: owner, Name: name})
	}
	return ids
}

func (e *exam) agents(only string) {
	if e.Database != nil && e.stored == nil {
		e.check("rules").add(Skipped, "they are in the store", "")
		return
	}
	names, err := e.Agents.List()
	if err != nil {
		e.check("rules").add(Fault, err.Error(), "Make the home's agents folder one that this user can read.")
	}
	for _, id := range e.storedIDs() { // servers may have outlived their agent's file
		names = append(names, id.Agent)
	}
	if only != "" && (only != agent.Default || slices.Contains(names, only)) {
		names = []string{only}
	} else if only != "" {
		names = nil // the default agent is made on first use
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		e.agent(name)
	}
}

func (e *exam) agent(name string) {
	rules := e.about("rules", server.ID{Agent: name})
	owner, err := e.Agents.Get(name)
	switch {
	case errors.Is(err, agent.ErrUnknown):
		rules.add(Fault, e.Paths.Rules(name)+" is missing", "Restore it from a backup, or start from the default rules with `toolgate agent add "+name+"`.")
	case err != nil:
		rules.add(Fault, err.Error(), "Correct the file. The agent's calls are refused until then.")
	case len(owner.Policy.Rules) == 0:
		rules.add(Warning, "it has no rules, so every call is allowed", "Add action_rules under [capabilities] in "+e.Paths.Rules(name)+".")
	default:
		rules.ok(count(len(owner.Policy.Rules), "rule") + " in " + e.Paths.Rules(name))
	}
	if slices.Contains(e.paused, name) {
		rules.add(Warning, "it is paused, so its calls and runs are refused", "`toolgate agent resume "+name+"` ends that.")
	}
	servers := slices.DeleteFunc(slices.Clone(e.servers), func(r server.Record) bool { return r.Agent != name })
	for _, record := range servers {
		if record.Remote != nil {
			e.remote(record)
		} else {
			e.local(record)
		}
	}
	if err == nil {
		e.strayRules(owner, e.entries(owner, servers))
	}
}

// strayRules finds the typo that leaves a rule without effect. Guests are the
// workspace's own servers, which a run or a wrapping entry puts under the rules.
func (e *exam) strayRules(owner *agent.Agent, guests []string) {
	for _, name := range owner.NamedServers() {
		if id := (server.ID{Agent: owner.Name, Name: name}); e.lacks(id) && !slices.Contains(guests, name) {
			e.about("rules", id).add(Warning, "the rules name a server that the agent does not have",
				fmt.Sprintf("Spell it in %s as `toolgate list --agent %s` does, or take it out.", e.Paths.Rules(owner.Name), owner.Name))
		}
	}
}

// lacks is false if the store could not be asked.
func (e *exam) lacks(id server.ID) bool { return e.stored != nil && !e.stored[id.Key()] }

func lender(record server.Record) string {
	if record.OwnerID() == record.ID {
		return ""
	}
	return " (shared from " + record.OwnerID().Agent + ")"
}

func (e *exam) remote(record server.Record) {
	t, host, reconnect := e.about("server", record.ID), record.Remote.Host(), "Run "+command("connect", record.OwnerID())+"."
	switch record.Status {
	case server.Connected:
		t.ok("connected to " + host + lender(record))
	case server.NeedsSignIn:
		t.add(Fault, host+" needs a new sign-in", reconnect)
	default:
		t.add(Warning, "disconnected from "+host, reconnect)
	}
	u, err := url.Parse(record.Remote.URL.Reveal())
	if err != nil || !strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		return
	}
	sibling, which := "URL", ", where URL is its address with /mcp in place of /sse"
	if strings.Trim(u.Path, "/") == "sse" && u.RawQuery == "" { // any more may be a key
		sibling, which = e.Quote(address.Origin(u)+"/mcp"), ""
	}
	t.add(Warning, "its address ends in /sse, which providers are retiring",
		fmt.Sprintf("Try `toolgate connect %s %s --agent %s`%s.", record.Name, sibling, record.OwnerID().Agent, which))
}

func (e *exam) local(record server.Record) {
	t := e.about("server", record.ID)
	again := fmt.Sprintf("`toolgate add %s --agent %s -- COMMAND`", record.Name, record.OwnerID().Agent)
	contained, _ := sandbox.InContainer(record.Command)
	switch lost := e.FindProgram(record.Command); {
	case record.Status != server.Local:
		t.add(Warning, "disconnected", "Run "+again+".")
	case lost != nil:
		t.add(Fault, lost.Error(), "Put back what is missing, or run "+again+".")
	case e.unisolated != nil && !contained && !record.Command.Limits.Unconfined:
		t.add(Fault, "it cannot start, since there is no sandbox",
			"Make isolation available, or let it read all your files and Toolgate's keys with `"+e.Give(record.OwnerID(), server.Limits{Unconfined: true})+"`.")
	default:
		t.ok("local, started by " + record.Summary().Program + lender(record))
	}
	e.reach(record)
}

// reach says what a local server is given, and what else it probably needs.
func (e *exam) reach(record server.Record) {
	t, reach := e.about("reach", record.ID), e.Reach(record)
	switch {
	case reach.Container:
		return
	case reach.Unconfined && e.unisolated == nil:
		t.add(Warning, "it is unconfined, so it can read and change all your files", "If it does not need that, run `"+e.Give(record.OwnerID(), server.Limits{})+"`.")
	default:
		t.ok("files: " + reach.Files() + ". Network: " + reach.Network.String())
	}
	give := func(more server.Limits) string {
		return "If it should have that, run `" + e.Give(record.OwnerID(), more) + "`."
	}
	for _, w := range reach.Withheld {
		if w.Reason != sandbox.Display {
			t.add(Warning, "it asks for "+w.String(), give(w.Limits()))
		}
	}
	for _, path := range reach.Missing {
		t.add(Warning, "it was given "+path+", which does not exist", "Make it, or set the server's limits anew with "+command("confine", record.OwnerID())+".")
	}
	for _, path := range reach.Likely {
		t.add(Warning, "it probably needs "+path, give(server.Limits{Folders: []string{path}}))
	}
	if folder := e.OldDataFolder(record); folder != "" {
		t.add(Warning, "what it once wrote beside its code is in "+folder+", where it does not look", "Point it there by its own settings, or delete that folder.")
	}
}
