package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/catalogue"
	"github.com/toolgate/toolgate/core/pinning"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

// Upgrade is a move of a server's pin that has been planned.
type Upgrade struct {
	// Plan has the values that the new version still takes. [Installer.Fill] adds more.
	Plan     Plan
	From, To string

	old source
	// replaces is the Updated of the record that it was planned from.
	replaces time.Time
}

// PlanUpgrade finds a version of an installed server, or the latest if none is
// named. Its error wraps [ErrCurrent] if that is the one installed.
func (in *Installer) PlanUpgrade(ctx context.Context, feed ports.Registry, id server.ID, version string) (Upgrade, error) {
	var record server.Record
	err := in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		record, err = vault.Server(tx, id)
		return err
	})
	if err != nil {
		return Upgrade{}, err
	}
	old, found, err := in.source(ctx, id)
	switch entry, _ := catalogue.ForPackage(old.Plan.Scan.Package); {
	case err != nil:
		return Upgrade{}, err
	case record.Owner != "":
		return Upgrade{}, record.CheckOwn()
	case record.Command == nil:
		return Upgrade{}, fmt.Errorf("%s is a hosted server, which has no pin to move", id.Name)
	case !found:
		return Upgrade{}, fmt.Errorf("%s was added by hand: run `toolgate add` again with the new command", id.Name)
	case entry.DataInput != "" && !slices.ContainsFunc(record.Command.Env, func(v server.Variable) bool { return v.Name == entry.DataInput }):
		return Upgrade{}, fmt.Errorf("%s keeps its data in npx's cache, where another version would not find it: copy the file out, and run `toolgate install %s --set %s=FILE`",
			id.Name, entry.Name, entry.DataInput)
	}
	next, err := successor(ctx, feed, old.Plan, version)
	if err != nil {
		return Upgrade{}, fmt.Errorf("%s: %w", id.Name, err)
	}
	values := registry.Values{}
	for _, input := range next.Inputs {
		if value := old.Plan.Values[input.Name]; !value.IsZero() && input.Check(value) == nil {
			values[input.Name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old.Plan.Values)) {
		if values[name].IsZero() && !old.Plan.Values[name].IsZero() {
			next.Notes = append(slices.Clip(next.Notes), "This version does not take the value of "+name+", which is dropped.")
		}
	}
	next.Inputs = slices.Clone(next.Inputs)
	for i, input := range next.Inputs { // what was secret stays so
		next.Inputs[i].Secret = input.Secret || slices.ContainsFunc(old.Plan.Candidate.Inputs, func(was registry.Input) bool {
			return was.Name == input.Name && was.Secret
		})
	}
	u := Upgrade{
		Plan: Plan{ID: id, Candidate: next, Values: values, NoEntry: old.Plan.NoEntry}, old: old, replaces: record.Updated,
		From: versionOf(old.Plan.Candidate, old.Plan.Scan.Package.Version), To: versionOf(next, next.Origin.Version),
	}
	u.Plan, err = in.Fill(u.Plan, nil)
	return u, err
}

// Open returns the inputs that are given anew, and those that the new version needs and has no value for.
func (u Upgrade) Open(given registry.Values) []registry.Input {
	return slices.DeleteFunc(slices.Clone(u.Plan.Candidate.Inputs), func(input registry.Input) bool {
		return given[input.Name].IsZero() && !lacks(input, u.Plan.Values)
	})
}

// Trial is an upgrade whose new version has started and listed its tools.
type Trial struct {
	Changes []ToolChange

	upgrade Upgrade
	record  server.Record
	tools   []rawjson.Object
}

// Try starts the new version once, with the user's values, and stores nothing.
func (in *Installer) Try(ctx context.Context, u Upgrade) (Trial, error) {
	var old server.Record
	err := in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		old, err = u.current(tx)
		return err
	})
	if err != nil {
		return Trial{}, err
	}
	t := Trial{upgrade: u}
	if t.record, err = in.prepare(&t.upgrade.Plan, old.Command.Dir, false); err != nil {
		return Trial{}, err
	}
	t.record.Created, t.record.Command.Limits = old.Created, old.Command.Limits
	if t.tools, err = in.list(ctx, t.record); err != nil {
		return Trial{}, err
	}
	owner, err := in.Agents.Get(old.Agent)
	if err != nil {
		return Trial{}, err
	}
	before, err := in.Pins.Listing(ctx, old.ID)
	if err != nil {
		return Trial{}, err
	}
	if before.Time.IsZero() {
		before.Tools, _ = in.list(ctx, old) // if the old one does not start, every tool is new
	}
	amended := owner.Amended(t.amendment(owner, before.Tools))
	t.Changes = compareTools(t.record, owner, amended, before, t.tools)
	return t, nil
}

func (u Upgrade) current(tx vault.Tx) (server.Record, error) {
	record, err := vault.Server(tx, u.Plan.ID)
	if err == nil && (record.Command == nil || !record.Updated.Equal(u.replaces)) {
		err = fmt.Errorf("server %s was changed while it was being upgraded; try again", record.Name)
	}
	return record, cmp.Or(err, record.CheckOwn())
}

// amendment grants the catalogue's settings only to new tools, since a person
// may have taken them from the others, and takes all back from a command that
// is no longer the catalogue's.
func (t Trial) amendment(current *agent.Agent, before []rawjson.Object) agent.Amendment {
	entry, found := catalogue.ForPackage(t.upgrade.Plan.Scan.Package)
	if !found {
		return agent.Amendment{Remove: t.upgrade.old.granted()}
	}
	return agent.Amendment{Add: entry.Only(func(tool string) bool {
		return findTool(before, tool) == nil && findTool(t.tools, tool) != nil
	}).Clauses(t.record.Name, current)}
}

// Upgrade saves a trial, and accepts the definitions that its changes showed.
func (in *Installer) Upgrade(ctx context.Context, t Trial, by string) error {
	plan, from := t.upgrade.Plan, t.upgrade.old
	unlock, err := in.lockName(ctx, plan.ID)
	if err != nil {
		return err
	}
	defer unlock()
	stands := func(tx vault.Tx) error {
		_, err := t.upgrade.current(tx)
		return err
	}
	if _, found := catalogue.ForPackage(plan.Scan.Package); !found {
		if err := in.Vault.View(ctx, stands); err != nil {
			return err
		}
		if err := errors.Join(in.revoke(ctx, from), in.forgetBorrowedSources(ctx, plan.ID)); err != nil {
			return err
		}
		from = source{}
	}
	// A running relay starts the new version once it sees this time move.
	if t.record.Updated = in.Now(); !t.record.Updated.After(t.upgrade.replaces) {
		t.record.Updated = t.upgrade.replaces.Add(time.Nanosecond)
	}
	from.Plan, from.Saved = plan, t.record.Updated
	if err := in.save(ctx, &t.record, &from, auditOf(audit.ServerUpgraded, t.record, by), stands); err != nil {
		return err
	}

	ctx = context.WithoutCancel(ctx)
	added := func(tool string) bool {
		return slices.ContainsFunc(t.Changes, func(c ToolChange) bool { return c.Tool == tool && c.Kind == Added })
	}
	borrowers, err := in.Borrowers(ctx, plan.ID)
	if err := errors.Join(err, in.grant(ctx, plan, added), in.grantBorrowers(ctx, plan.ID, borrowers, added), in.pin(ctx, plan.ID, t.tools), in.accept(ctx, t, by)); err != nil {
		return fmt.Errorf("server %s is upgraded, but: %w", plan.ID.Name, err)
	}
	return nil
}

func (in *Installer) accept(ctx context.Context, t Trial, by string) error {
	reviews, err := in.Pins.Reviews(ctx, t.record.ID, false)
	if err != nil {
		return err
	}
	return in.Pins.Accept(ctx, by, slices.DeleteFunc(reviews, func(r pinning.Review) bool {
		shown := slices.ContainsFunc(t.Changes, func(c ToolChange) bool { return c.Tool == r.Tool && c.Kind != Removed && !c.NeedsReview })
		return !shown || !r.Listed || len(r.Reasons) > 0
	})...)
}
