package plan

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// ForServer returns the plan for storing one record in place of another. Before
// is zero for a new server, and after is zero for one that is removed. The
// further items are deleted too. The plan holds until the server is next changed.
func ForServer(before, after server.Record, further ...Item) Plan {
	changes := Compare(before, after)
	changes.Deletes = append(changes.Deletes, further...)
	return New(changes, struct {
		server.ID
		Owner   string
		Updated time.Time
	}{before.ID, before.Owner, before.Updated.UTC()})
}

// ForShown returns the plan of a form that acts on the server which its page shows. It holds until
// that server is changed or removed, or another takes its name.
func ForShown(shown server.Summary) Plan {
	return ForServer(server.Record{ID: shown.ID, Owner: shown.Owner, Updated: shown.Updated}, server.Record{ID: shown.ID})
}

// ForLimits returns the plan for giving a local server any limits in place of these.
func ForLimits(limits server.Limits) Plan {
	return New(Replacing(!limits.IsZero(), Limits, ""), limits)
}

// CompareLimits returns what a local server loses by getting other limits. A restriction that ends counts as lost too.
func CompareLimits(before, after server.Limits) Changes {
	opened := before.NoNetwork && !after.NoNetwork || len(before.AllowHosts) > 0 && len(after.AllowHosts) == 0 && !after.NoNetwork
	projectChanged := before.Project != nil && (after.Project == nil || *after.Project != *before.Project)
	changes := Replacing(opened || projectChanged || !before.IsZero() && before.Unconfined != after.Unconfined, Limits, "")
	if after.Unconfined {
		return changes
	}
	for _, folder := range slices.Concat(before.Folders, before.ReadFolders) {
		switch {
		case slices.Contains(after.Folders, folder):
		case !slices.Contains(after.ReadFolders, folder):
			changes.Deletes = append(changes.Deletes, Item{Kind: Folder, Name: folder})
		case slices.Contains(before.Folders, folder):
			changes.Deletes = append(changes.Deletes, Item{Kind: WriteAccess, Name: folder})
		}
	}
	for _, host := range before.AllowHosts {
		if !opened && !slices.Contains(after.AllowHosts, host) {
			changes.Deletes = append(changes.Deletes, Item{Kind: Host, Name: host})
		}
	}
	return changes
}

// ReachChange says in words what a local server may reach before and after a change, and what is new.
type ReachChange struct {
	Before []string `json:"before"`
	After  []string `json:"after"`
	Gains  []string `json:"gains,omitempty"`
}

// CompareReach returns nil if the server may reach the same as before.
func CompareReach(before, after sandbox.Reach) *ReachChange {
	change := ReachChange{Before: before.Describe(), After: after.Describe(), Gains: after.GainsOver(before)}
	if slices.Equal(change.Before, change.After) {
		return nil
	}
	return &change
}

// OtherProgram reports whether two local servers run different programs, packages or scripts.
func OtherProgram(before, after server.Record) bool {
	return before.Command != nil && after.Command != nil && scan.Name(before) != scan.Name(after)
}

// Compare returns what storing one record in place of another changes.
func Compare(before, after server.Record) (changes Changes) {
	old, next := partsOf(before), partsOf(after)
	for _, was := range old {
		switch at := slices.IndexFunc(next, was.sameSlot); {
		case at < 0:
			changes.Deletes = append(changes.Deletes, was.Item)
		case !slices.Equal(was.values, next[at].values):
			changes.Replaces = append(changes.Replaces, was.Item)
		}
	}
	for _, part := range next {
		if !slices.ContainsFunc(old, part.sameSlot) {
			changes.Adds = append(changes.Adds, part.Item)
		}
	}
	if slices.Contains(changes.Deletes, Item{Kind: OAuthClient}) { // Its secret needs no mention of its own.
		changes.Deletes = slices.DeleteFunc(changes.Deletes, func(i Item) bool { return i.Kind == ClientSecret })
	}
	return changes
}

// CompareEdited is [Compare] for a record that has been edited. It names each argument in place of the whole command.
func CompareEdited(before, after server.Record, edits []server.Edit) Changes {
	changes := Compare(before, after)
	at := slices.IndexFunc(changes.Replaces, func(i Item) bool { return i.Kind == Command })
	if at < 0 || !slices.ContainsFunc(edits, func(e server.Edit) bool { return e.Part == server.ArgumentPart }) {
		return changes
	}
	changes.Replaces = slices.Delete(changes.Replaces, at, at+1)
	for _, e := range edits {
		if list := map[server.EditAction]*[]Item{"": &changes.Replaces, server.Insert: &changes.Adds, server.Remove: &changes.Deletes}[e.Action]; e.Part == server.ArgumentPart {
			*list = append(*list, Item{Kind: Argument, Name: e.Subject()})
		}
	}
	return changes
}

// part is an item of a server with its values, which are only compared.
type part struct {
	Item
	values []string
}

// sameSlot reports whether storing one part overwrites the other.
func (p part) sameSlot(other part) bool {
	return p.Kind == other.Kind && (p.Name == other.Name || p.Kind == Command || p.Kind == Address)
}

func partsOf(record server.Record) (parts []part) {
	add := func(present bool, kind Kind, name string, values ...string) {
		if present {
			parts = append(parts, part{Item{Kind: kind, Name: name}, values})
		}
	}
	add(record.Name != "", Server, record.Name)
	if record.Owner != "" { // All else is its owner's, and stays.
		return parts
	}
	if command := record.Command; command != nil {
		add(true, Command, scan.Name(record), append(command.Words(), command.Dir)...)
		for _, variable := range command.Env {
			add(true, Variable, variable.Name, command.Getenv(variable.Name))
		}
		add(!command.Limits.IsZero(), Limits, "", string(rawjson.Encode(command.Limits)))
	}
	if remote := record.Remote; remote != nil {
		add(!remote.URL.IsZero(), Address, remote.Host(), remote.URL.Reveal())
		add(!remote.Token.IsZero(), BearerToken, "", remote.Token.Reveal())
		add(remote.OAuth.Grant != nil, OAuthTokens, "")
		for _, header := range remote.Headers {
			add(true, Header, header.Name, header.Value.Reveal())
		}
		add(!remote.HeaderCommand.IsZero(), HeaderCommand, "", remote.HeaderCommand.Line.Reveal(), remote.HeaderCommand.Dir)
		client := remote.OAuth.Settings.Client
		add(client.ID != "", OAuthClient, "", client.ID)
		add(!client.Secret.IsZero() || !client.Key.IsZero(), ClientSecret, "", client.Secret.Reveal(), client.Key.Reveal())
	}
	return parts
}
