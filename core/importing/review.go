package importing

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/address"
	"github.com/toolgate/toolgate/core/install"
	"github.com/toolgate/toolgate/core/manifest"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// The obstacles that a review finds.
const (
	Blocked          registry.Reason = "blocked"
	AlreadyInstalled registry.Reason = "already_installed"
	Refused          registry.Reason = "refused"
)

// Item is a choice with its name settled and its command scanned. Its Obstacle
// includes what the review found.
type Item struct {
	Choice
	Plan install.Plan
	// Stored is the server itself, if the agent already has it.
	Stored *server.Record
	// Others are the ways to the server that were not taken.
	Others []Item
}

// Skipped reports whether leaving the item out is what the user would expect.
func (i Item) Skipped() bool {
	return slices.Contains([]registry.Reason{manifest.Disabled, manifest.AlreadyGated, AlreadyInstalled}, i.Obstacle.Reason)
}

// Err says why the item cannot be installed as it is.
func (i Item) Err() error {
	if !i.Installable() {
		return errors.New(i.Obstacle.Detail)
	}
	_, err := i.Plan.Candidate.Resolve(i.Plan.Values)
	return err
}

// Review saves, starts and contacts nothing. Of several ways to a server it
// takes the first that is installed, or else can be.
func (im *Importer) Review(ctx context.Context, choices []Choice) (items []Item, err error) {
	r := review{Importer: im}
	if r.stored, err = im.Installs.Servers(ctx, im.Agent); err != nil {
		return nil, err
	}
	for _, choice := range choices {
		r.names = append(r.names, choice.Name)
	}
	for _, choice := range choices {
		var ways []Item
		for _, way := range waysOf(choice.Server) {
			way.Alternatives = nil
			ways = append(ways, r.item(ctx, Choice{way, choice.Given}))
		}
		at := slices.IndexFunc(ways, func(i Item) bool { return i.Stored != nil })
		if at < 0 {
			at = max(0, slices.IndexFunc(ways, Item.Installable))
		}
		item := ways[at]
		if item.Others = slices.Delete(ways, at, at+1); item.Installable() {
			r.taken = append(r.taken, item.Plan.ID.Name)
		}
		items = append(items, item)
	}
	return items, ctx.Err()
}

type review struct {
	*Importer
	stored []server.Record
	// names are all those in the file, and taken those that earlier items are to get.
	names, taken []string
}

func (r review) item(ctx context.Context, choice Choice) Item {
	values := registry.Values{}
	maps.Copy(values, choice.Values)
	maps.Copy(values, choice.Given)
	maps.DeleteFunc(values, func(name string, _ secret.Text) bool { return !asks(choice.Server, name) })
	item := Item{Choice: choice}
	item.Plan = install.Plan{ID: server.ID{Agent: r.Agent, Name: choice.Name}, Candidate: choice.Settled(values), Values: values}
	if !item.Installable() {
		return item
	}
	record, incomplete := item.Plan.Candidate.Resolve(values)
	if incomplete == nil {
		item.Stored = r.find(choice.Name, record)
	}
	if item.Stored != nil {
		item.Plan.ID = item.Stored.ID
		item.Obstacle = registry.Obstacle{Reason: AlreadyInstalled, Detail: "agent " + r.Agent + " already has it, as " + item.Stored.Name}
		return item
	}
	// A numbered name must not be one that another server of the file is about to ask for.
	others := slices.DeleteFunc(slices.Clone(r.names), func(name string) bool { return !numbered(name, choice.Name) })
	plan, err := r.Installs.Plan(ctx, install.Order{
		Agent: r.Agent, Candidate: item.Plan.Candidate, Values: values, Taken: append(others, r.taken...), NoEntry: r.NoEntry,
	})
	if err == nil && incomplete == nil && record.Remote != nil {
		_, err = address.NewScope(record.Remote.URL.Reveal(), nil)
		if u, _ := address.Parse(record.Remote.URL.Reveal()); u != nil && u.Scheme == "https" {
			err = nil // an administrator can allow a private address when connecting
		}
	}
	if err != nil {
		item.Obstacle = registry.Obstacle{Reason: Refused, Detail: err.Error()}
	} else if item.Plan = plan; plan.Scan.Err() != nil {
		item.Obstacle = registry.Obstacle{Reason: Blocked, Detail: plan.Scan.Err().Error()}
	}
	return item
}

// find returns the stored server that an earlier import of this one made. The
// name counts too, since two accounts may be at one address.
func (r review) find(name string, wanted server.Record) *server.Record {
	for i, stored := range r.stored {
		if !strings.EqualFold(stored.Name, name) && (!numbered(stored.Name, name) || slices.Contains(r.names, stored.Name)) {
			continue
		}
		if wanted.Remote != nil && stored.Remote != nil && sameRemote(*wanted.Remote, *stored.Remote) ||
			wanted.Command != nil && stored.Command != nil && r.sameCommand(*wanted.Command, *stored.Command) {
			return &r.stored[i]
		}
	}
	return nil
}

// numbered reports whether name is what [registry.UniqueName] may make of base.
func numbered(name, base string) bool {
	second := strings.TrimSuffix(registry.UniqueName(base, []string{base}), "2")
	number, found := strings.CutPrefix(strings.ToLower(name), strings.ToLower(second))
	_, err := strconv.Atoi(number)
	return found && err == nil
}

// sameRemote allows for a token that was given when the server was connected.
func sameRemote(wanted, stored server.Remote) bool {
	return wanted.URL.Equal(stored.URL) && (wanted.Token.IsZero() || wanted.Token.Equal(stored.Token)) &&
		slices.EqualFunc(wanted.Headers, stored.Headers, func(a, b server.Header) bool { return a.Name == b.Name && a.Value.Equal(b.Value) })
}

func (r review) sameCommand(wanted, stored server.Command) bool {
	if anchored, err := r.Installs.Anchor(wanted); err == nil {
		wanted.Program = anchored.Program
		if stored.Dir != "" { // else a file that it has since made here would tie it to this folder
			wanted.Dir = anchored.Dir
		}
	}
	lacking := func(v server.Variable) bool {
		return !slices.ContainsFunc(stored.Env, func(other server.Variable) bool { return other.Name == v.Name && other.Value.Equal(v.Value) })
	}
	return wanted.Program == stored.Program && wanted.Dir == stored.Dir && slices.EqualFunc(wanted.Args, stored.Args, secret.Text.Equal) &&
		len(wanted.Env) == len(stored.Env) && !slices.ContainsFunc(wanted.Env, lacking)
}
