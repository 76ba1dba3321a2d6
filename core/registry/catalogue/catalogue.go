// Package catalogue holds the servers that Toolgate knows by a short name.
//
// Its effects are model-labelled, from the tools that the pinned version lists.
// A tool that another version adds has none, and is judged like any server's.
package catalogue

import (
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Entry is a server of the catalogue.
type Entry struct {
	registry.Candidate
	Title, Description string
	// Effects holds the tools of each effect.
	Effects map[policy.Effect][]string
	// RestoreTools need the real values in place of redaction's placeholders.
	RestoreTools []string
	// domain is set only for an aggregator, a service that relays calls to many other apps.
	domain string
}

// Find returns the entry of a name, in any letter case.
func Find(name string) (Entry, bool) {
	return first(func(e Entry) bool { return strings.EqualFold(e.Name, name) })
}

// ForPackage returns the entry for what a scanned command runs, in any version,
// provided that it is that very package from its usual source.
func ForPackage(p scan.Package) (Entry, bool) {
	return first(func(e Entry) bool { return p.Genuine && e.Origin.Kind == p.Kind && e.Origin.Identifier == p.Name })
}

func first(match func(Entry) bool) (Entry, bool) {
	entries := Entries()
	if at := slices.IndexFunc(entries, match); at >= 0 {
		return entries[at], true
	}
	return Entry{}, false
}

// Notice returns what to tell a person who connects a server at host, which may
// have a port. It is empty unless the host belongs to an aggregator.
func Notice(host string) string {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	e, found := first(func(e Entry) bool { return e.domain != "" && strings.HasSuffix("."+name, "."+e.domain) })
	if !found {
		return ""
	}
	return "Calls to this server pass through " + e.Title + ", who can act in every app that you link there. " +
		"Enable only the few actions that the agent needs, and make a separate connection for each agent."
}

// Endpoint returns the URL with which to connect a server, and the [Notice] for its host.
// A new server that is given no URL gets that of the catalogue's entry with the same name.
func Endpoint(name string, given secret.Text, stored server.Record) (_ secret.Text, notice string) {
	target := server.Remote{URL: given}
	switch entry, _ := Find(name); {
	case !given.IsZero(), stored.Command != nil:
	case stored.Remote != nil:
		target = *stored.Remote
	case entry.Remote != nil:
		given = secret.New(entry.Display(nil).URL)
		target.URL = given
	}
	return given, Notice(target.Host())
}

// Only returns the entry with settings for just some of its tools.
func (e Entry) Only(wanted func(tool string) bool) Entry {
	keep := func(tools []string) []string {
		return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !wanted(tool) })
	}
	effects := map[policy.Effect][]string{}
	for effect, tools := range e.Effects {
		effects[effect] = keep(tools)
	}
	e.Effects, e.RestoreTools = effects, keep(e.RestoreTools)
	return e
}

// Clauses returns the entry's settings for a server of this name, without those
// about which the agent's settings already say something.
func (e Entry) Clauses(serverName string, current *agent.Agent) (clauses agent.Clauses) {
	decided := func(tool string) bool {
		_, found := current.Policy.ToolEffects[policy.Selector{Server: serverName, Tool: tool}]
		return found
	}
	clauses.ToolEffects = map[policy.Selector]policy.Effect{}
	for effect, tools := range e.Effects {
		for _, tool := range tools {
			if !decided(tool) && !decided(policy.EveryTool) {
				clauses.ToolEffects[policy.Selector{Server: serverName, Tool: tool}] = effect
			}
		}
	}
	for _, tool := range e.RestoreTools {
		if !current.Redaction.Restores(serverName, tool) {
			clauses.RestoreTools = append(clauses.RestoreTools, policy.Selector{Server: serverName, Tool: tool})
		}
	}
	return clauses
}
