package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// ChangeOptions says what to change of a stored server.
type ChangeOptions struct {
	Edits []server.Edit
	// Everywhere offers a server that was taken from a client wherever its agent's servers are.
	Everywhere bool
	// Probe, if set, has the changed server tried before it is stored. A remote one with fixed credentials is tried without calling it.
	Probe func(server.Record) error
	By    string
}

// Change is a server before and after it is changed.
type Change struct {
	// Plan is empty if the edits change nothing.
	Plan plan.Plan
	// Findings are what the scan has to say of the changed command, and did not say of the old one.
	Findings []scan.Finding
	// Reach is set for a local server.
	Reach *sandbox.Reach

	Before, After server.Record
}

// Edits reports whether the server will run or be contacted differently.
func (c Change) Edits() bool { return len(c.Plan.Adds)+len(c.Plan.Replaces)+len(c.Plan.Deletes) > 0 }

// PlanChange works out what [Installer.Change] would do, and changes nothing.
func (in *Installer) PlanChange(ctx context.Context, id server.ID, o ChangeOptions) (c Change, err error) {
	var installed bool
	err = in.vault.View(ctx, func(tx vault.Tx) (err error) {
		c.Before, err = vault.Server(tx, id)
		c.Before, installed = WithAuthor(tx, c.Before), sources.Has(tx, id.Key())
		return err
	})
	if err == nil {
		err = c.Before.CheckOwn()
	}
	if on := c.Before.WithDisabled(false); err == nil && on.Status == server.Disconnected && len(o.Edits) > 0 {
		err = on.Usable()
	}
	if err != nil {
		return c, err
	}
	if c.After, err = c.Before.Edited(o.Edits); err != nil {
		return c, problem.InField("changes", err)
	}
	changes := plan.CompareEdited(c.Before, c.After, o.Edits)
	if len(changes.Adds) == 0 && !changes.Destructive() && !bytes.Equal(rawjson.Encode(scan.Masked(c.Before)), rawjson.Encode(scan.Masked(c.After))) {
		changes.Replaces = []plan.Item{{Kind: plan.Row, Name: "readable value, which becomes secret"}}
	}
	if c.After.Command != nil {
		if c.Findings, err = in.checkCommand(c.Before, c.After, installed); err != nil {
			return c, problem.InField("changes", err)
		}
		c.Reach = new(in.planner.Reach(c.After))
		if changes.Reach = plan.CompareReach(in.planner.Reach(c.Before), *c.Reach); changes.Reach != nil && len(changes.Reach.Gains) > 0 {
			changes.Affects = append(changes.Affects, plan.Item{Kind: plan.Sandbox, Outcome: "lets it reach more"})
		}
	}
	c.Plan = plan.New(changes, []string{plan.ForServer(c.Before, c.Before).Digest, fmt.Sprint(changes.Reach)})
	return c, nil
}

// checkCommand refuses edits that make another server of one, and scans the changed command. As at an install, only a
// publisher's command can be blocked. It also gives a command that has gained a relative path the folder to run in.
func (in *Installer) checkCommand(before, after server.Record, installed bool) ([]scan.Finding, error) {
	old, next := before.Command, after.Command
	unlocked := func(r server.Record) server.Record {
		r.Command = new(*r.Command)
		r.Command.Package = server.Package{}
		return r
	}
	switch was, is := scan.Name(unlocked(before)), scan.Name(unlocked(after)); {
	case was != is && strings.Contains(was, " ") && strings.Contains(is, " "):
		return nil, problem.New(problem.Invalid, "server %s would no longer run %s, and another program must not inherit its secrets and approvals", before.Name, was).With(addAgain(before.ID))
	case installed && was == is && scan.PackageOf(before).Spec != scan.PackageOf(after).Spec:
		return nil, problem.New(problem.Invalid, "that would change the version of %s", before.Name).With(
			problem.Do("move it to another version", problem.UpgradeServer, before.Agent, before.Name+"@VERSION"))
	}
	if was, err := in.planner.ResolvePaths(*old); err == nil && was.Dir == "" { // A missing program is reported when it is tried.
		is, _ := in.planner.ResolvePaths(*next)
		next.Dir = is.Dir
	}
	added := in.planner.addedFindings(old, next)
	if next.Author == server.Publisher && added.Err() != nil {
		return nil, added.Err()
	}
	return added.Findings, CheckLimits(next)
}

// addedFindings scans a changed command, and leaves out what is true of the old one too.
func (pl *Planner) addedFindings(old, next *server.Command) scan.Report {
	known, report := scan.Command(*old, pl.protected).Findings, scan.Command(*next, pl.protected)
	report.Findings = slices.DeleteFunc(report.Findings, func(f scan.Finding) bool { return slices.Contains(known, f) })
	return report
}

// Change edits a server's variables, headers or arguments. It keeps its sign-in, limits, pins, data and lock.
func (in *Installer) Change(ctx context.Context, id server.ID, o ChangeOptions) (Change, error) {
	c, err := in.PlanChange(ctx, id, o)
	spreads := o.Everywhere && !c.Before.Everywhere()
	if err != nil || !c.Edits() && !spreads {
		return c, err
	}
	var instructions string
	if c.Edits() {
		if c.After.Updated = in.now(); !c.After.Updated.After(c.Before.Updated) { // A running relay starts it anew once it sees a later time.
			c.After.Updated = c.Before.Updated.Add(time.Nanosecond)
		}
		if instructions, err = in.tryChange(ctx, c, o.Probe); err != nil {
			return c, err
		}
	}
	event := auditOf(audit.ServerChanged, c.After, o.By)
	event.Detail = describeChange(c.Plan.Changes, spreads)
	err = in.save(ctx, &c.After, nil, event, func(tx vault.Tx) error {
		stored, err := vault.Server(tx, id)
		if err == nil && !stored.Updated.Equal(c.Before.Updated) {
			err = fmt.Errorf("server %s was changed meanwhile: try again", id.Name)
		}
		if err != nil {
			return err
		}
		c.keepState(stored)
		c.After.FromClient = stored.FromClient && !spreads
		return c.noteInSource(tx)
	})
	if err != nil {
		return c, err
	}
	ctx = context.WithoutCancel(ctx)
	if instructions != "" {
		in.lister.saveInstructions(ctx, c.After, instructions)
	}
	if spreads {
		entry, err := in.entries.Prepare(ctx, id, c.After.Command != nil)
		if err == nil {
			err = in.entries.Write(ctx, entry)
		}
		if err != nil {
			return c, fmt.Errorf("server %s is changed, but has no entry in its agent's workspace: %w", id.Name, err)
		}
	}
	return c, nil
}

// hasOwnCredentials reports whether a remote server's record holds all that a request needs, so that nothing is renewed.
func hasOwnCredentials(r server.Record) bool {
	return r.Remote != nil && r.Remote.HeaderCommand.IsZero() && (r.Remote.Auth == server.AuthNone || r.Remote.Auth == server.AuthBearer)
}

// tryChange settles a changed command's package, and tries the server if there is a probe.
func (in *Installer) tryChange(ctx context.Context, c Change, probe func(server.Record) error) (instructions string, err error) {
	if c.After.Command != nil {
		was, _ := scan.ParseLauncherCommand(c.Before.Command)
		if is, _ := scan.ParseLauncherCommand(c.After.Command); was.Digest() != is.Digest() {
			c.After.Command.Package = server.Package{}
			if err := in.packages.prepare(ctx, c.After, probe != nil); err != nil {
				return "", fmt.Errorf("%w: %w", ErrNoStart, err)
			}
		}
	}
	switch {
	case probe == nil:
		return "", nil
	case hasOwnCredentials(c.After): // A gate would send the stored token, and a refusal would count against the stored server.
		listing, err := in.lister.probe(ctx, c.After.WithDisabled(false))
		return listing.Instructions, err
	}
	return "", probe(c.After)
}

// keepState takes over from the stored server what changes without an administrator, and may have while the server was tried.
func (c *Change) keepState(stored server.Record) {
	c.After.Status, c.After.WhenEnabled = stored.Status, stored.WhenEnabled
	if stored.Remote == nil {
		return
	}
	c.After.Remote.OAuth, c.After.Remote.HeaderCommand = stored.Remote.OAuth, stored.Remote.HeaderCommand
	if c.Edits() && hasOwnCredentials(stored) { // What was refused has been replaced.
		c.After.Status, c.After.WhenEnabled, c.After.Remote.OAuth.Challenge = server.Connected, "", nil
	}
}

// noteInSource marks an installed command as edited, for its upgrades. A value that was given at
// the install and has been replaced is replaced there too, so that an old secret does not stay behind.
func (c Change) noteInSource(tx vault.Tx) error {
	from, found, err := sources.Get(tx, c.After.Key())
	if !found || err != nil || !c.Edits() || c.After.Command == nil {
		return err
	}
	from.Edited = true
	old, next := c.Before.Command, c.After.Command
	replace := func(was, is secret.Text) {
		for _, input := range from.Spec.Candidate.Inputs {
			if !is.IsZero() && from.Spec.Values[input.Name].Equal(was) && !slices.ContainsFunc(next.Values(), was.Equal) && !was.IsZero() && input.Check(is) == nil {
				from.Spec.Values[input.Name] = is
			}
		}
	}
	for _, v := range old.Env {
		replace(v.Value, secret.New(next.Getenv(v.Name)))
	}
	for i := 0; i < len(old.Args) && len(old.Args) == len(next.Args); i++ {
		replace(old.Args[i], next.Args[i])
	}
	return sources.Put(tx, c.After.Key(), from)
}

// describeChange names what is changed, and no value.
func describeChange(changes plan.Changes, spreads bool) string {
	var parts []string
	for i, items := range [][]plan.Item{changes.Adds, changes.Replaces, changes.Deletes} {
		for _, text := range plan.Describe(items) {
			parts = append(parts, []string{"added ", "replaced ", "removed "}[i]+text)
		}
	}
	if spreads {
		parts = append(parts, "offered everywhere")
	}
	if changes.Reach != nil && len(changes.Reach.Gains) > 0 {
		parts = append(parts, "gains "+strings.Join(changes.Reach.Gains, ", "))
	}
	return strings.Join(parts, "; ")
}

// withEdits returns the command of an upgrade with what was changed in the stored one since its install.
// The new package, and a value that is given with the upgrade, win over an edit.
func (up *Upgrader) withEdits(u Upgrade, stored, next *server.Command) (*server.Command, error) {
	base, err := u.old.Spec.resolve()
	if err != nil {
		return nil, errors.Join(errors.New("the changes that were made to its command cannot be carried over"), err)
	}
	wins := []secret.Text{secret.New(u.Spec.Scan.Package.Spec)}
	for _, name := range slices.Sorted(maps.Keys(u.Spec.Values)) {
		if !u.Spec.Values[name].Equal(u.old.Spec.Values[name]) {
			wins = append(wins, u.Spec.Values[name])
		}
	}
	merged := next.WithEditsOf(base.Command, stored, wins)
	if merged.Author == server.Publisher {
		err = up.planner.addedFindings(next, &merged).Err()
	}
	return &merged, err
}
