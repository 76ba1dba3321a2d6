package install

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The obstacles that a review finds.
const (
	Blocked                registry.Reason = "blocked"
	reasonAlreadyInstalled registry.Reason = "already_installed"
	reasonRepeated         registry.Reason = "repeated"
	reasonRefused          registry.Reason = "refused"
)

// ImportItem is a choice with its name settled and its command scanned. Its Obstacle
// includes what the review found.
type ImportItem struct {
	ImportChoice
	Spec Spec
	// Stored is set if the agent already has this server.
	Stored *server.Record
	// Replaces is set if the server is to take the place of a stored one.
	Replaces *server.Record
	// Escapes says which rules for a stored server of the same package or host would not apply to it.
	Escapes []string
	// alike are the stored servers of its package or script that ask or block rules name.
	alike []storedServer
	// Others are the ways to run the server that were not chosen.
	Others []ImportItem

	// refusal is the error behind an obstacle that the review found.
	refusal error
	// record is what it would be stored as. It is zero while values are missing.
	record server.Record
	// identities are those that a server may have to be this one. The first is that of record.
	identities []identity
}

// Skipped reports whether leaving the item out is what the user would expect.
func (i ImportItem) Skipped() bool {
	return slices.Contains([]registry.Reason{manifest.Disabled, manifest.AlreadyGated, reasonAlreadyInstalled, reasonRepeated}, i.Obstacle.Reason)
}

// Err says why the item cannot be installed as it is.
func (i ImportItem) Err() error {
	if i.refusal != nil {
		return i.refusal
	}
	if !i.Installable() {
		return errors.New(i.Obstacle.Detail)
	}
	if missing := i.Spec.Missing(); len(missing) > 0 {
		return &MissingValuesError{i.ID, missing}
	}
	_, err := i.Spec.Candidate.Resolve(i.Spec.Values)
	return err
}

func (i *ImportItem) refuse(reason registry.Reason, err error) {
	i.Obstacle, i.refusal = registry.Obstacle{Reason: reason, Detail: err.Error()}, err
}

// UnsetInputs returns the inputs for which the environment has given no value.
func (i ImportItem) UnsetInputs() []registry.Input {
	return slices.DeleteFunc(slices.Clone(i.Inputs), func(input registry.Input) bool { return !i.Values[input.Name].IsZero() })
}

// Review settles each choice's name and scans its command. It saves, starts and contacts nothing. Of
// several ways to run a server, it takes one that is installed already, or else the first that can be.
//
// A choice that is the same server as a stored one, or as another choice, is given that server, whatever
// its name. But two entries of one scope never share a server, since they are there to be two accounts.
func (im *Importer) Review(ctx context.Context, choices []ImportChoice) ([]ImportItem, error) {
	r := reviewer{
		Importer: im, known: map[identity][]*knownServer{}, changed: map[identity][]*knownServer{},
		stored: map[string]*knownServer{}, claimed: map[claim]bool{}, serverOf: map[*ImportItem]*knownServer{},
	}
	if !im.IgnoreStored {
		if err := r.readStored(ctx); err != nil {
			return nil, err
		}
	}
	items := make([]ImportItem, len(choices))
	var scopes [][]*ImportItem
	position := map[scope]int{}
	for i, choice := range choices {
		items[i] = r.chooseWay(choice)
		at, found := position[choice.scope()]
		if !found {
			at, scopes = len(scopes), append(scopes, nil)
			position[choice.scope()] = at
		}
		scopes[at] = append(scopes[at], &items[i])
		if relay := choice.Relay; relay != nil && relay.Stored && relay.Agent == im.Agent && (choice.Committed == nil || !choice.Committed.InFile) {
			r.claimed[claim{choice.scope(), r.stored[relay.Server]}] = true
		}
	}
	for _, entries := range scopes {
		r.match(entries)
		r.plan(entries)
	}
	for _, entries := range scopes { // What the scan blocks in one spelling may have passed in a later one.
		r.match(entries)
	}
	if err := r.settle(ctx, items); err != nil {
		return nil, err
	}
	return items, ctx.Err()
}

// scope is where a client has an entry: in one project, or in all of them.
type scope struct{ client, project string }

func (c ImportChoice) scope() scope { return scope{c.Client, c.Project} }

// knownServer is a stored server, or the one that the first of some equal items will become.
type knownServer struct {
	// entryName is what the entry that it was made from calls it.
	name, entryName string
	stored          *server.Record
	first           *ImportItem
}

// claim says that an entry of a scope has a server.
type claim struct {
	scope
	server *knownServer
}

type reviewer struct {
	*Importer
	inventory inventory
	known     map[identity][]*knownServer
	// changed has the stored servers as they were before a person gave them credentials or deleted the
	// rules of their filters. Only an entry of the same name is matched with these.
	changed map[identity][]*knownServer
	stored  map[string]*knownServer
	claimed map[claim]bool
	// planned are the items that become servers, and serverOf has the server of each item that has one.
	planned  []*ImportItem
	serverOf map[*ImportItem]*knownServer
}

func (r *reviewer) readStored(ctx context.Context) (err error) {
	r.inventory, err = r.Servers.Planner.inventory(ctx, r.Agent)
	for _, stored := range r.inventory.servers {
		from := stored.source.Spec
		known, id := &knownServer{name: stored.Name, entryName: from.Candidate.Name, stored: stored.Record}, stored.identity
		r.stored[stored.Name], r.known[id] = known, append(r.known[id], known)
		if template, found := r.Servers.Variables.beforeStoring(stored.source.Spec, *stored.Record); found {
			live := identityOf(template, policy.Filter{})
			live.filter = id.filter
			r.known[live] = append(r.known[live], known)
		}
		if from.Candidate.Remote == nil {
			id.account = identity{}.account
		} else if first, err := from.resolve(); err == nil {
			id.account = accountOf(first.Remote)
		}
		id = id.filtered(from.Candidate.Tools)
		r.changed[id] = append(r.changed[id], known)
	}
	return err
}

func (r *reviewer) chooseWay(choice ImportChoice) ImportItem {
	var ways []ImportItem
	for _, way := range waysOf(choice.Server) {
		way.Alternatives = nil
		choice.Server = way
		ways = append(ways, r.item(choice))
	}
	at := slices.IndexFunc(ways, func(i ImportItem) bool {
		return slices.ContainsFunc(i.identities, func(id identity) bool { return r.known[id] != nil || r.changed[id] != nil })
	})
	if at < 0 {
		at = max(0, slices.IndexFunc(ways, ImportItem.Installable))
	}
	item := ways[at]
	item.Others = slices.Delete(ways, at, at+1)
	return item
}

// item scans a choice, and works out which server it is.
func (r *reviewer) item(choice ImportChoice) ImportItem {
	values := registry.Values{}
	maps.Copy(values, choice.Values)
	maps.Copy(values, choice.Given)
	maps.DeleteFunc(values, func(name string, _ secret.Text) bool { return !asks(choice.Server, name) })
	item := ImportItem{ImportChoice: choice}
	item.Spec = Spec{ID: server.ID{Agent: r.Agent, Name: choice.Name}, Candidate: choice.CandidateFor(values), Values: values}
	if !item.Installable() {
		return item
	}
	if item.Remote != nil {
		remote := *item.Remote
		remote.AllowPrivate, item.Spec.Candidate.Remote = r.AllowPrivate, &remote
	}
	var err error
	item.Spec.Scan, err = Scan(item.Spec.Candidate, values, r.Servers.Planner.protected)
	if record, incomplete := item.Spec.Candidate.Resolve(values); incomplete == nil {
		if r.identify(&item, record); err == nil && record.Remote != nil {
			err = checkAddress(record.Remote)
		}
	}
	if err != nil {
		item.refuse(reasonRefused, err)
	} else if err := item.Spec.Scan.Err(); err != nil {
		item.refuse(Blocked, err)
	}
	return item
}

func (r *reviewer) identify(item *ImportItem, record server.Record) {
	spellings := []server.Record{record}
	if record.Command != nil {
		if resolved, err := r.Servers.Planner.ResolvePaths(*record.Command); err == nil {
			// A server stored without a folder still matches if it has since made a file here that its arguments name.
			asGiven := resolved
			asGiven.Dir = record.Command.Dir
			spellings = []server.Record{{Command: &resolved}, {Command: &asGiven}}
		}
	}
	if item.record = spellings[0]; item.As != "" {
		return
	}
	// Rules that take away only the tools which the client leaves out anyway change nothing for it.
	whole := item.ClientTools
	whole.Blocked = slices.Concat(whole.Blocked, item.Tools.Blocked)
	for _, spelling := range spellings {
		id := identityOf(spelling, item.Tools)
		if item.identities = append(item.identities, id); item.ClientTools.Rules(item.Name) != nil {
			item.identities = append(item.identities, id.filtered(whole))
		}
	}
	item.identities = slices.Compact(item.identities)
}

// checkAddress refuses an address that could never be connected. A private one passes, since an
// administrator can allow it later.
func checkAddress(remote *server.Remote) error {
	if remote.HasLiveURL() { // It is checked whenever it is filled in.
		return nil
	}
	_, err := address.NewScope(remote.URL.Reveal(), slices.Concat(remote.AllowPrivate, []string{"0.0.0.0/0", "::/0"}))
	return err
}

// match gives the entries of one scope the known servers that they are the same as: first by their
// names, then by the names of the entries that those were made from, and then regardless.
func (r *reviewer) match(entries []*ImportItem) {
	copies := map[identity]int{}
	for _, item := range entries {
		if item.identities != nil {
			copies[item.identities[0]]++
		}
	}
	sameName := func(item *ImportItem, known *knownServer) bool { return strings.EqualFold(item.Name, known.name) }
	sameEntryName := func(item *ImportItem, known *knownServer) bool { return strings.EqualFold(item.Name, known.entryName) }
	// Only a name tells which of several sign-ins at one address is meant.
	unambiguous := func(item *ImportItem, _ *knownServer) bool {
		id, remote := item.identities[0], item.record.Remote
		return remote == nil || !remote.Token.IsZero() || !remote.Authorization().IsZero() || copies[id] == 1 && len(r.known[id]) == 1
	}
	r.assign(entries, r.known, sameName)
	r.assign(entries, r.changed, sameName)
	r.assign(entries, r.known, sameEntryName)
	r.assign(entries, r.changed, sameEntryName)
	r.assign(entries, r.known, unambiguous)
}

func (r *reviewer) assign(entries []*ImportItem, servers map[identity][]*knownServer, fits func(*ImportItem, *knownServer) bool) {
	for _, item := range entries {
		for _, id := range item.identities {
			for _, known := range servers[id] {
				if r.serverOf[item] != nil {
					break
				}
				if taken := (claim{item.scope(), known}); fits(item, known) && !r.claimed[taken] {
					r.serverOf[item], r.claimed[taken] = known, true
				}
			}
		}
	}
}

// plan makes a new server of each entry that has none and can be installed.
func (r *reviewer) plan(entries []*ImportItem) {
	for _, item := range entries {
		if r.serverOf[item] != nil || !item.Installable() {
			continue
		}
		known := &knownServer{name: item.Name, first: item}
		r.planned, r.serverOf[item], r.claimed[claim{item.scope(), known}] = append(r.planned, item), known, true
		if item.identities != nil {
			r.known[item.identities[0]] = append(r.known[item.identities[0]], known)
		}
	}
}

// settle names the new servers and completes their specs, and tells the other items which server they are.
func (r *reviewer) settle(ctx context.Context, items []ImportItem) error {
	names, err := r.newNamer(ctx, r.planned)
	if err != nil {
		return err
	}
	for _, item := range r.planned {
		name, err := names.choose(ctx, item)
		if err != nil {
			item.refuse(reasonRefused, err)
			continue
		}
		r.complete(item, name)
		for i := range item.Others {
			r.complete(&item.Others[i], name)
		}
	}
	for i := range items {
		switch item, known := &items[i], r.serverOf[&items[i]]; {
		case known == nil || known.first == item:
		case known.stored != nil:
			item.Stored, item.Spec.ID, item.refusal = known.stored, known.stored.ID, nil
			item.Obstacle = registry.Obstacle{Reason: reasonAlreadyInstalled, Detail: "agent " + r.Agent + " already has it, as " + known.name}
			if !strings.EqualFold(item.Name, known.name) {
				item.Obstacle.Detail += "; the file calls it " + item.Name
			}
		case !known.first.Installable():
			item.Obstacle, item.refusal = known.first.Obstacle, known.first.refusal
		default:
			item.Spec.ID, item.refusal = known.first.Spec.ID, nil
			item.Obstacle = registry.Obstacle{Reason: reasonRepeated, Detail: "it is the same as another entry, which becomes " + item.Spec.ID.Name}
		}
	}
	return nil
}

func (r *reviewer) complete(item *ImportItem, name string) {
	if item.Spec.ID.Name = name; !item.Installable() {
		return
	}
	spec := item.Spec
	if spec.Author, spec.NoEntry, spec.Limits = server.Publisher, r.NoEntry, r.Limits; item.FromLocalFile {
		spec.Author = server.User
	}
	spec, err := r.Servers.Planner.Fill(spec, nil)
	if err != nil {
		item.refuse(reasonRefused, err)
		return
	}
	if item.Spec, item.record.ID = spec, spec.ID; item.record.Remote != nil || item.record.Command != nil {
		item.Escapes, item.alike = r.inventory.escapes(item.record, item.Name), r.inventory.restrictedLike(item.record)
	}
}
