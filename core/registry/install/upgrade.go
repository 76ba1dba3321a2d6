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
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Upgrade is a move of a server's pin that has been planned.
type Upgrade struct {
	// Spec has the values that the new version still takes. [Installer.FillUpgrade] adds more.
	// For a server that was added by hand it has only the ID.
	Spec     Spec
	From, To string

	old source
	// command is set unless the plan gives the new one.
	command *server.Command
	version string
	// replaces is the Updated of the record that it was planned from.
	replaces time.Time
}

// PlanUpgrade finds a version of an installed server, or the latest if none is
// named. Its error wraps [ErrUpToDate] if that is the one installed.
func (in *Installer) PlanUpgrade(ctx context.Context, feed ports.Registry, id server.ID, version string) (Upgrade, error) {
	var record server.Record
	err := in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		record, err = vault.Server(tx, id)
		record = WithAuthor(tx, record)
		return err
	})
	if err != nil {
		return Upgrade{}, err
	}
	old, _, err := in.source(ctx, id)
	switch {
	case err != nil:
		return Upgrade{}, err
	case record.Owner != "":
		return Upgrade{}, record.CheckOwn()
	case record.Command == nil:
		return Upgrade{}, fmt.Errorf("%s is a hosted server, which has no pin to move", id.Name)
	}
	move, err := in.nextMove(ctx, feed, record, old.Plan, version, map[string]answer{})
	if err != nil {
		return Upgrade{}, fmt.Errorf("%s: %w", id.Name, err)
	}
	u := Upgrade{Spec: old.Plan, From: move.from, To: move.to, old: old, command: move.command, replaces: record.Updated}
	if u.Spec.ID, u.Spec.Limits = id, record.Command.Limits; move.candidate == nil {
		u.Spec.Reach = new(in.Reach(record))
		return u, nil
	}
	next := *move.candidate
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
	u.Spec.Candidate, u.Spec.Values = next, values
	return in.FillUpgrade(u, nil)
}

// FillUpgrade returns an upgrade with further values.
func (in *Installer) FillUpgrade(u Upgrade, values registry.Values) (_ Upgrade, err error) {
	switch {
	case u.command != nil && len(values) == 0:
	case u.Spec.Candidate.Command == nil:
		err = fmt.Errorf("%s was added by hand, so it takes no values: run `toolgate add` again to change its command", u.Spec.ID.Name)
	default:
		u.Spec, err = in.Fill(u.Spec, values)
		u.version, u.command = u.packageVersion(), nil
	}
	return u, err
}

// packageVersion is the version to lock, or empty for the one that the new command asks for.
func (u Upgrade) packageVersion() string {
	if u.command != nil {
		return u.To
	}
	return u.version
}

// Preview shows what would run. Of a command that was typed, it shows only the package, since the rest may hold secrets.
func (u Upgrade) Preview() Preview {
	if u.Spec.Candidate.Command != nil {
		return u.Spec.Preview()
	}
	launch, _ := scan.ParseLauncherCommand(u.command)
	return Preview{
		Agent: u.Spec.ID.Agent, Name: u.Spec.ID.Name, Command: []string{launch.Launcher, launch.Package.SpecFor(u.To)}, Dir: u.command.Dir,
		Reach: u.Spec.Reach, Notes: []string{"Its options, arguments and variables stay as they are."},
	}
}

// Err says why the new version cannot be started, such as a missing value. A command that was typed is not scanned.
func (u Upgrade) Err() error {
	if u.command != nil {
		return nil
	}
	return u.Spec.Err()
}

// InputsToAsk returns the inputs that are given anew, and those that the new version needs and has no value for.
func (u Upgrade) InputsToAsk(given registry.Values) []registry.Input {
	return slices.DeleteFunc(slices.Clone(u.Spec.Candidate.Inputs), func(input registry.Input) bool {
		return given[input.Name].IsZero() && !lacks(input, u.Spec.Values)
	})
}

// Trial is an upgrade whose new version has started and listed its tools.
type Trial struct {
	Changes []ToolChange

	upgrade Upgrade
	// old is the stored server, and record the one that replaces it.
	old, record server.Record
	tools       []rawjson.Object
}

// Try starts the new version once, with the user's values, and stores nothing.
func (in *Installer) Try(ctx context.Context, u Upgrade) (Trial, error) {
	var old server.Record
	err := in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		old, err = u.current(tx)
		old = WithAuthor(tx, old)
		return err
	})
	if err != nil {
		return Trial{}, err
	}
	t := Trial{upgrade: u, old: old, record: old}
	if u.command != nil {
		t.record.Command = new(*u.command)
	} else if t.record, err = in.prepare(&t.upgrade.Spec, old.Command.Dir, false); err != nil {
		return Trial{}, err
	}
	t.record.Created, t.record.Command.Limits = old.Created, old.Command.Limits
	if err := in.upgradePackage(ctx, old, t.record, u.packageVersion()); err != nil {
		return Trial{}, fmt.Errorf("%w: %w", ErrNoStart, err)
	}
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

// upgradePackage installs the new version, which will get the server's secrets, and so must come from where the old one did.
func (in *Installer) upgradePackage(ctx context.Context, old, next server.Record, version string) (err error) {
	var earlier server.PackageLock
	if old.Command.Package.Lock != "" {
		if earlier, err = in.lockOf(ctx, old); err != nil {
			return err
		}
	}
	return in.pinPackage(ctx, next, version, earlier)
}

func (u Upgrade) current(tx vault.Tx) (server.Record, error) {
	record, err := vault.Server(tx, u.Spec.ID)
	if err == nil && (record.Command == nil || !record.Updated.Equal(u.replaces)) {
		err = fmt.Errorf("server %s was changed while it was being upgraded; try again", record.Name)
	}
	return record, cmp.Or(err, record.CheckOwn())
}

// amendment grants the catalogue's settings only to new tools, since a person
// may have taken them from the others, and takes all back from a command that
// is no longer the catalogue's.
func (t Trial) amendment(current *agent.Agent, before []rawjson.Object) agent.Amendment {
	entry, found := catalogue.ForPackage(t.upgrade.Spec.Scan.Package)
	if !found {
		return agent.Amendment{Remove: t.upgrade.old.granted()}
	}
	return agent.Amendment{Add: entry.Only(func(tool string) bool {
		return findTool(before, tool) == nil && findTool(t.tools, tool) != nil
	}).Clauses(t.record.Name, current)}
}

// Upgrade saves a trial, and accepts the definitions that its changes showed.
func (in *Installer) Upgrade(ctx context.Context, t Trial, by string) error {
	plan, from := t.upgrade.Spec, t.upgrade.old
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
	saved := &from
	if plan.Candidate.Command == nil {
		saved = nil
	}
	if err := in.save(ctx, &t.record, saved, auditOf(audit.ServerUpgraded, t.record, by), stands); err != nil {
		return err
	}

	ctx = context.WithoutCancel(ctx)
	added := func(tool string) bool {
		return slices.ContainsFunc(t.Changes, func(c ToolChange) bool { return c.Tool == tool && c.Kind == ToolAdded })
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
	return in.Pins.Accept(ctx, by, slices.DeleteFunc(reviews, func(r pin.Review) bool {
		shown := slices.ContainsFunc(t.Changes, func(c ToolChange) bool { return c.Tool == r.Tool && c.Kind != ToolRemoved && !c.NeedsReview })
		return !shown || !r.Listed || len(r.Reasons) > 0
	})...)
}
