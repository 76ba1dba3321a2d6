package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Upgrader moves local servers to other versions. An upgrade is found, tried and then applied.
type Upgrader struct {
	writer
	records  *Records
	planner  *Planner
	lister   *lister
	settings *Settings
}

// Upgrade is a move of a server to another version, which has not been started yet.
type Upgrade struct {
	// Spec has the values that the new version still takes. [Upgrader.Fill] adds more.
	// For a server that was added by hand it has only the ID.
	Spec     Spec
	From, To string

	old source
	// command is the new command, unless the spec gives it.
	command *server.Command
	version string
	// replaces is the Updated of the record that the upgrade was made from.
	replaces time.Time
}

// Find returns the upgrade of a server to a version, or to the latest if none is named. Its error wraps
// [ErrUpToDate] if that version is the one installed.
func (up *Upgrader) Find(ctx context.Context, reg ports.Registry, id server.ID, version string) (Upgrade, error) {
	var record server.Record
	err := up.vault.View(ctx, func(tx vault.Tx) (err error) {
		record, err = vault.Server(tx, id)
		record = WithAuthor(tx, record)
		return err
	})
	if err != nil {
		return Upgrade{}, err
	}
	old, _, err := up.source(ctx, id)
	switch {
	case err != nil:
		return Upgrade{}, err
	case record.Owner != "":
		return Upgrade{}, record.CheckOwn()
	case record.Command == nil:
		return Upgrade{}, fmt.Errorf("server %s is remote, and has no version to move", id.Name)
	}
	move, err := up.findTarget(ctx, reg, record, old.Spec, version, map[string]latestResult{})
	if err != nil {
		return Upgrade{}, fmt.Errorf("%s: %w", id.Name, err)
	}
	u := Upgrade{Spec: old.Spec, From: move.from, To: move.to, old: old, command: move.command, replaces: record.Updated}
	if u.Spec.ID, u.Spec.Limits = id, record.Command.Limits; move.candidate == nil {
		u.Spec.Reach = new(up.planner.Reach(record))
		return u, nil
	}
	next := *move.candidate
	values := registry.Values{}
	for _, input := range next.Inputs {
		if value := old.Spec.Values[input.Name]; !value.IsZero() && input.Check(value) == nil {
			values[input.Name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old.Spec.Values)) {
		if values[name].IsZero() && !old.Spec.Values[name].IsZero() {
			next.Notes = append(slices.Clip(next.Notes), "This version does not take the value of "+name+", which is dropped.")
		}
	}
	next.Inputs = slices.Clone(next.Inputs)
	for i, input := range next.Inputs { // An input that was secret stays secret.
		next.Inputs[i].Secret = input.Secret || slices.ContainsFunc(old.Spec.Candidate.Inputs, func(was registry.Input) bool {
			return was.Name == input.Name && was.Secret
		})
	}
	u.Spec.Candidate, u.Spec.Values = next, values
	return up.Fill(u, nil)
}

// Fill returns an upgrade with further values.
func (up *Upgrader) Fill(u Upgrade, values registry.Values) (_ Upgrade, err error) {
	switch {
	case u.command != nil && len(values) == 0:
	case u.Spec.Candidate.Command == nil:
		err = problem.New(problem.Invalid, "server %s was added by hand, so it takes no values", u.Spec.ID.Name).With(addAgain(u.Spec.ID))
	default:
		u.Spec, err = up.planner.Fill(u.Spec, values)
		u.version, u.command = u.packageVersion(), nil
	}
	return u, err
}

func addAgain(id server.ID) problem.Remedy {
	return problem.Do("replace its command", problem.AddServer, id.Agent, id.Name)
}

// IsDowngrade reports whether the new version is older than the installed one.
func (u Upgrade) IsDowngrade() bool { return isOlder(u.To, u.From) }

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
		preview := u.Spec.Preview()
		if u.old.Edited {
			preview.Notes = append(preview.Notes, "The variables and arguments that were changed since its install stay as they are, and are not shown here.")
		}
		return preview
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
	old, record  server.Record
	tools        []rawjson.Object
	instructions string
	// accept has the definitions among the Changes that need no review.
	accept []pin.Replacement
}

// Plan returns what the upgrade would add, replace and delete. It holds for as
// long as the stored server stays the same and the new version lists the same tools.
func (t Trial) Plan() plan.Plan {
	stored := plan.ForServer(t.old, t.record)
	stored.Replaces = append([]plan.Item{{Kind: plan.Version, Name: t.upgrade.From}}, stored.Replaces...)
	return plan.New(stored.Changes, struct {
		Stored  string
		Preview Preview
		Tools   []ToolChange
	}{stored.Digest, t.upgrade.Preview(), t.Changes})
}

// Try starts the new version once, with the user's values, and stores nothing.
func (up *Upgrader) Try(ctx context.Context, u Upgrade) (Trial, error) {
	var old server.Record
	err := up.vault.View(ctx, func(tx vault.Tx) (err error) {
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
	} else if t.record, err = up.planner.recordFor(&t.upgrade.Spec, old.Command.Dir, false); err != nil {
		return Trial{}, err
	} else if u.old.Edited {
		if t.record.Command, err = up.withEdits(t.upgrade, old.Command, t.record.Command); err != nil {
			return Trial{}, err
		}
	}
	t.record.Created, t.record.FromClient, t.record.Command.Limits = old.Created, old.FromClient, old.Command.Limits
	if err := up.packages.upgrade(ctx, old, t.record, u.packageVersion()); err != nil {
		return Trial{}, fmt.Errorf("%w: %w", ErrNoStart, err)
	}
	listing, err := up.lister.probe(ctx, t.record)
	if err != nil {
		return Trial{}, err
	}
	t.tools, t.instructions = listing.Tools, listing.Instructions
	owner, err := up.settings.agents.Get(old.Agent)
	if err != nil {
		return Trial{}, err
	}
	before, err := up.lister.pins.Listing(ctx, old.ID)
	if err != nil {
		return Trial{}, err
	}
	if before.Time.IsZero() {
		before.Tools, _ = up.lister.list(ctx, old) // If the old version does not start, every tool counts as new.
	}
	// A server that has not been used since an earlier version installed it still has its copies.
	t.Changes, t.accept = compareTools(old, t.record, owner.Amended(u.old.removal(old.Name, nil)), before, t.tools)
	return t, nil
}

func (u Upgrade) current(tx vault.Tx) (server.Record, error) {
	record, err := vault.Server(tx, u.Spec.ID)
	if err == nil && (record.Command == nil || !record.Updated.Equal(u.replaces)) {
		err = fmt.Errorf("server %s was changed while it was being upgraded; try again", record.Name)
	}
	return record, cmp.Or(err, record.CheckOwn())
}

// Apply stores the version that was tried, and accepts the tool definitions that the trial showed.
func (up *Upgrader) Apply(ctx context.Context, t Trial, by string) error {
	spec := t.upgrade.Spec
	unlock, err := up.lockName(ctx, spec.ID)
	if err != nil {
		return err
	}
	defer unlock()
	// A running relay starts the new version once it sees a later Updated.
	if t.record.Updated = up.now(); !t.record.Updated.After(t.upgrade.replaces) {
		t.record.Updated = t.upgrade.replaces.Add(time.Nanosecond)
	}
	saved := &source{Spec: spec, Saved: t.record.Updated, Edited: t.upgrade.old.Edited}
	if spec.Candidate.Command == nil {
		saved = nil
	}
	unchanged := func(tx vault.Tx) error {
		_, err := t.upgrade.current(tx)
		if err == nil && saved != nil {
			var stored source
			stored, _, err = sources.Get(tx, spec.ID.Key())
			saved.copies = stored.copies
		}
		return err
	}
	if err := up.save(ctx, &t.record, saved, auditOf(audit.ServerUpgraded, t.record, by), unchanged); err != nil {
		return err
	}

	ctx = context.WithoutCancel(ctx)
	up.lister.saveInstructions(ctx, t.record, t.instructions)
	if err := up.accept(ctx, t, by); err != nil {
		return fmt.Errorf("server %s is upgraded, but: %w", spec.ID.Name, err)
	}
	return nil
}

// accept pins the new version's tools for the server's owner and for each agent that borrows it.
func (up *Upgrader) accept(ctx context.Context, t Trial, by string) error {
	borrowers, err := up.borrowers(ctx, t.record.ID)
	for _, name := range append([]string{t.record.Agent}, borrowers...) {
		id := server.ID{Agent: name, Name: t.record.Name}
		err = errors.Join(err, up.lister.pin(ctx, id, t.tools), up.lister.pins.AcceptReplacements(ctx, by, id, t.accept))
	}
	return err
}
