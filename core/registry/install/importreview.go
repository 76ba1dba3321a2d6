package install

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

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
	// Others are the ways to run the server that were not chosen.
	Others []ImportItem

	// refusal is the error behind an obstacle that the review found.
	refusal error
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
func (im *Importer) Review(ctx context.Context, choices []ImportChoice) (items []ImportItem, err error) {
	r := reviewer{Importer: im}
	if !im.IgnoreStored {
		if r.stored, err = im.Servers.Records.List(ctx, im.Agent); err != nil {
			return nil, err
		}
	}
	for _, choice := range choices {
		r.names = append(r.names, choice.Name)
	}
	for _, choice := range choices {
		var ways []ImportItem
		for _, way := range waysOf(choice.Server) {
			way.Alternatives = nil
			ways = append(ways, r.item(ctx, ImportChoice{way, choice.Given, choice.As}))
		}
		at := slices.IndexFunc(ways, func(i ImportItem) bool { return i.Stored != nil })
		if at < 0 {
			at = max(0, slices.IndexFunc(ways, ImportItem.Installable))
		}
		item := ways[at]
		if item.Others = slices.Delete(ways, at, at+1); item.Installable() {
			r.planned = append(r.planned, item)
		}
		items = append(items, item)
	}
	return items, ctx.Err()
}

type reviewer struct {
	*Importer
	stored []server.Record
	// names are those of all the chosen servers, and planned are the earlier items that can be installed.
	names   []string
	planned []ImportItem
}

func (r reviewer) item(ctx context.Context, choice ImportChoice) ImportItem {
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
	record, incomplete := item.Spec.Candidate.Resolve(values)
	if incomplete == nil && choice.As == "" {
		item.Stored = r.find(choice.Name, record)
	}
	if item.Stored != nil {
		item.Spec.ID = item.Stored.ID
		item.Obstacle = registry.Obstacle{Reason: reasonAlreadyInstalled, Detail: "agent " + r.Agent + " already has it, as " + item.Stored.Name}
		return item
	}
	// A numbered name must not be one that another server of the file is about to ask for.
	taken := slices.DeleteFunc(slices.Clone(r.names), func(name string) bool { return !numbered(name, choice.Name) })
	for _, earlier := range r.planned {
		if taken = append(taken, earlier.Spec.ID.Name); earlier.Name == choice.Name && incomplete == nil && r.repeats(record, earlier) {
			item.Spec.ID = earlier.Spec.ID
			item.Obstacle = registry.Obstacle{Reason: reasonRepeated, Detail: "it is the same as an earlier entry of this name"}
			return item
		}
	}
	spec, err := r.Servers.Planner.NewSpec(ctx, Order{
		Agent: r.Agent, Name: choice.As, Candidate: item.Spec.Candidate, Values: values, Taken: taken, NoEntry: r.NoEntry,
		Own: choice.FromLocalFile, Limits: r.Limits,
	})
	if err == nil && incomplete == nil && record.Remote != nil {
		err = checkAddress(record.Remote)
	}
	if err != nil {
		item.refuse(reasonRefused, err)
	} else if item.Spec = spec; spec.Scan.Err() != nil {
		item.refuse(Blocked, spec.Scan.Err())
	}
	return item
}

// checkAddress refuses an address that could never be connected. A private one passes, since an
// administrator can allow it later.
func checkAddress(remote *server.Remote) error {
	_, err := address.NewScope(remote.URL.Reveal(), slices.Concat(remote.AllowPrivate, []string{"0.0.0.0/0", "::/0"}))
	return err
}

// find returns the stored server that an earlier import of this one made. The name must match too, since
// two accounts may have one address.
func (r reviewer) find(name string, wanted server.Record) *server.Record {
	for i, stored := range r.stored {
		if !strings.EqualFold(stored.Name, name) && (!numbered(stored.Name, name) || slices.Contains(r.names, stored.Name)) {
			continue
		}
		if r.same(wanted, stored) {
			return &r.stored[i]
		}
	}
	return nil
}

func (r reviewer) repeats(wanted server.Record, earlier ImportItem) bool {
	record, err := earlier.Spec.Candidate.Resolve(earlier.Spec.Values)
	return err == nil && r.same(wanted, record) && r.same(record, wanted)
}

func (r reviewer) same(wanted, stored server.Record) bool {
	return wanted.Remote != nil && stored.Remote != nil && sameRemote(*wanted.Remote, *stored.Remote) ||
		wanted.Command != nil && stored.Command != nil && r.sameCommand(*wanted.Command, *stored.Command)
}

// numbered reports whether name is what [registry.UniqueName] may make of base.
func numbered(name, base string) bool {
	second := strings.TrimSuffix(registry.UniqueName(base, []string{base}), "2")
	number, found := strings.CutPrefix(strings.ToLower(name), strings.ToLower(second))
	_, err := strconv.Atoi(number)
	return found && err == nil
}

// sameRemote ignores a stored token that the entry lacks, since it may have been given when the server was
// connected.
func sameRemote(wanted, stored server.Remote) bool {
	return wanted.URL.Equal(stored.URL) && (wanted.Token.IsZero() || wanted.Token.Equal(stored.Token)) &&
		slices.EqualFunc(wanted.Headers, stored.Headers, func(a, b server.Header) bool { return a.Name == b.Name && a.Value.Equal(b.Value) })
}

func (r reviewer) sameCommand(wanted, stored server.Command) bool {
	if resolved, err := r.Servers.Planner.ResolvePaths(wanted); err == nil {
		wanted.Program = resolved.Program
		if stored.Dir != "" { // A server stored without a folder still matches if it has since made a file here that its arguments name.
			wanted.Dir = resolved.Dir
		}
	}
	lacking := func(v server.Variable) bool {
		return !slices.ContainsFunc(stored.Env, func(other server.Variable) bool { return other.Name == v.Name && other.Value.Equal(v.Value) })
	}
	return wanted.Program == stored.Program && wanted.Dir == stored.Dir && slices.EqualFunc(wanted.Args, stored.Args, secret.Text.Equal) &&
		len(wanted.Env) == len(stored.Env) && !slices.ContainsFunc(wanted.Env, lacking)
}
