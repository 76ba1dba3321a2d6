package install

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// formerEntry is a place in a client's config where set-up has gated an entry.
type formerEntry struct {
	File string   `json:"file"`
	Path []string `json:"path"`
	// Digest is that of the user's entry that stood there.
	Digest string `json:"digest"`
}

func entryDigest(entry secret.Text) string {
	if entry.IsZero() {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(rawjson.Value(entry.Reveal()).Canonical()))
}

func placeKey(file string, path []string) string { return fmt.Sprintf("%q %q", file, path) }

// predecessor is the stored server that set-up has made of, or matched with, an earlier entry in some place.
type predecessor struct {
	record *server.Record
	digest string
	// changed is set if a person has changed the server since it was stored.
	changed bool
}

// predecessors returns them by [placeKey], for the plan's files. It also returns the entries of projects whose folders are gone.
func (s *Setup) predecessors(ctx context.Context, p *SetupPlan, stored []server.Record) (all map[string]predecessor, stranded map[*SetupFile][]ports.GatedEntry, err error) {
	all, stranded = map[string]predecessor{}, map[*SetupFile][]ports.GatedEntry{}
	byName := map[string]predecessor{}
	err = s.Importer.Servers.Records.vault.View(ctx, func(tx vault.Tx) error {
		for i, record := range stored {
			from, _, _ := sources.Get(tx, record.Key()) // A damaged source counts as none.
			byName[record.Name] = predecessor{record: &stored[i], changed: from.differsFrom(record)}
			for _, former := range from.Restored {
				all[placeKey(former.File, former.Path)] = predecessor{&stored[i], former.Digest, from.differsFrom(record)}
			}
		}
		return nil
	})
	for _, file := range p.Files {
		history, _ := file.file.History(ctx) // A file that cannot be reached has its own problem.
		for _, gated := range history.Gated {
			if found, ok := byName[gated.Relay.Server]; ok && s.isOurs(gated.Relay) {
				found.digest = entryDigest(gated.Was)
				if all[placeKey(file.Path, gated.Path)] = found; gated.GoneProject != "" {
					stranded[file] = append(stranded[file], gated)
				}
			}
		}
	}
	return all, stranded, err
}

// differsFrom reports whether a person has changed the variables, arguments, headers or token of the source's server.
func (from source) differsFrom(record server.Record) bool {
	if record.Remote == nil || from.Spec.Candidate.Remote == nil {
		return from.Edited
	}
	first, err := from.Spec.resolve()
	return err == nil && (identityOf(first, policy.Filter{}).target != identityOf(record, policy.Filter{}).target ||
		!first.Remote.Token.IsZero() && !first.Remote.Token.Equal(record.Remote.Token))
}

// settlePredecessors keeps an entry that stands in the place of a gated one from escaping that one's server and rules.
func (s *Setup) settlePredecessors(ctx context.Context, p *SetupPlan, stored []server.Record) error {
	all, stranded, err := s.predecessors(ctx, p, stored)
	for _, file := range p.Files {
		for _, step := range file.Steps {
			found := all[placeKey(file.Path, step.Path)]
			isAsFound := found.changed && len(step.Given) == 0 && found.digest != "" && found.digest == entryDigest(step.Entry)
			step.outdated = step.outdated || isAsFound && step.Stored != nil && step.Stored.ID == found.record.ID
			if step.wasGated = found.record != nil; step.Action != TakeOver || step.Stored != nil || file.Problem != nil {
				continue
			}
			switch c := step.Committed; {
			case c.IsAccepted():
				if at := slices.IndexFunc(stored, func(record server.Record) bool { return record.Name == c.Server }); at >= 0 {
					step.follows = &stored[at]
				}
			case found.record == nil:
				step.findMoved(file, stranded[file])
			case found.record.Status == server.Disabled:
				step.leave(problem.New(problem.Conflict, "it stands in the place of server %s, which is disabled", found.record.Name).With(
					problem.Do("first enable that", problem.EnableServer, s.Importer.Agent, found.record.Name)))
			case isAsFound:
				p.keepChanged(step, found.record)
			default:
				step.follows = found.record
			}
		}
	}
	for _, step := range p.steps() {
		if err == nil && step.follows != nil && step.Action == TakeOver && step.Installable() && step.Replaces == nil {
			err = s.replace(ctx, p, step)
		}
	}
	return err
}

// keepChanged gives an entry that is as set-up once found it the server that a person has changed since.
func (p *SetupPlan) keepChanged(step *SetupStep, changed *server.Record) {
	planned := step.Spec.ID
	for _, other := range p.steps() { // Those that repeat the entry would otherwise have no server.
		if other.Spec.ID == planned && other.Action == TakeOver {
			other.Stored, other.Spec.ID, other.Escapes, other.follows, other.outdated = changed, changed.ID, nil, nil, true
		}
	}
}

// IsNewerThanEntry reports whether a person has changed the stored server, and one of its entries is from before that.
func (s *SetupServer) IsNewerThanEntry() bool {
	return slices.ContainsFunc(s.steps, func(step *SetupStep) bool { return step.outdated })
}

// findMoved looks for a gated entry of the same name and command in a project whose folder is gone, as it is after a rename.
func (s *SetupStep) findMoved(file *SetupFile, stranded []ports.GatedEntry) {
	for _, gated := range stranded {
		if gated.Path[len(gated.Path)-1] != s.Key || s.Project == "" || s.record.Command == nil {
			continue
		}
		at := slices.IndexFunc(file.Steps, func(old *SetupStep) bool { return old.Action == KeepEntry && slices.Equal(old.Path, gated.Path) })
		if at < 0 || file.Steps[at].Stored.Command == nil {
			continue
		}
		old := file.Steps[at]
		if moved := movedTo(*old.Stored, gated.GoneProject, s.Project); identityOf(moved, policy.Filter{}) == identityOf(s.record, policy.Filter{}) {
			s.follows, s.movedFrom, old.Action = old.Stored, old, DropMoved
			return
		}
	}
}

// movedTo returns a local server with its paths in one folder changed to be in another.
func movedTo(record server.Record, from, to string) server.Record {
	move := func(text secret.Text) secret.Text { return secret.New(strings.ReplaceAll(text.Reveal(), from, to)) }
	c := *record.Command
	c.Program, c.Dir = strings.ReplaceAll(c.Program, from, to), strings.ReplaceAll(c.Dir, from, to)
	c.Args, c.Env = slices.Clone(c.Args), slices.Clone(c.Env)
	for i := range c.Args {
		c.Args[i] = move(c.Args[i])
	}
	for i := range c.Env {
		c.Env[i].Value = move(c.Env[i].Value)
	}
	record.Command = &c
	return record
}

// replace has a step's new server take the place of the one that it follows, so that the name, rules, limits, pins
// and data stay. If anything else uses the old server, or it is another package or host, the new one is stored beside it.
func (s *Setup) replace(ctx context.Context, p *SetupPlan, first *SetupStep) error {
	old, next := first.follows, first.record
	if old.Everywhere() || old.Owner != "" || old.Status == server.Disabled || (old.Command == nil) != (next.Command == nil) || (old.Remote == nil) != (next.Remote == nil) {
		return nil
	}
	vouched := next.Command != nil && (first.Committed.IsAccepted() || first.movedFrom != nil)
	if !vouched && familyOf(*old) != familyOf(next) {
		return nil
	}
	var moving []*SetupStep
	var stillGated int
	for _, step := range p.steps() {
		switch {
		case step.Action == LeaveAlone && step.Relay == nil && !step.Committed.IsAccepted():
		case step.Spec.ID == first.Spec.ID && step.follows == old:
			if moving = append(moving, step); step.Committed.IsAccepted() || step.movedFrom != nil {
				stillGated++
			}
		case step.Spec.ID == first.Spec.ID, step.Spec.ID == old.ID && step.Action != DropPrivate && step.Action != DropMoved:
			return nil
		}
	}
	if users, err := s.countUsers(ctx, old.ID); err != nil || users != stillGated {
		return err
	}
	spec := first.Spec
	if spec.ID = old.ID; old.Command != nil {
		spec.Limits = old.Command.Limits
	} else {
		spec.Candidate.Remote = new(*spec.Candidate.Remote)
		spec.Candidate.Remote.AllowPrivate = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Remote.AllowPrivate, next.Remote.AllowPrivate))))
	}
	spec, err := s.Importer.Servers.Planner.Fill(spec, nil)
	if err != nil {
		return err
	}
	for _, step := range moving {
		step.Spec, step.record.ID, step.Replaces, step.Escapes = spec, old.ID, old, nil
	}
	return nil
}

// moveHome keeps the data of a server whose project's folder was renamed, since a script's path is part of the name of its home.
func (s *Setup) moveHome(planned *SetupServer) error {
	homes := s.Importer.Servers.config.Homes
	if homes == nil || planned.Replaces == nil || !slices.ContainsFunc(planned.steps, func(step *SetupStep) bool { return step.movedFrom != nil }) {
		return nil
	}
	return homes.Move(*planned.Replaces, planned.record)
}

// Differences names what an update in place changes, and no value.
func (s *SetupServer) Differences() string {
	next := s.record
	if next.Command != nil {
		next.Command = new(*next.Command)
		next.Command.Limits = s.Replaces.Command.Limits
	} else {
		next.Remote = new(*next.Remote)
		next.Remote.AllowPrivate = s.Spec.Candidate.Remote.AllowPrivate
	}
	return describeChange(plan.Compare(*s.Replaces, next), false)
}

// countUsers counts the agents that borrow a server, and the entries that start it in all the configs that
// are known. A config that cannot be read counts as one.
func (s *Setup) countUsers(ctx context.Context, id server.ID) (int, error) {
	borrowers, borrowersErr := s.Importer.Servers.Records.borrowers(ctx, id)
	files, filesErr := s.Clients.Files("")
	written, writtenErr := s.Clients.Written(ctx)
	users, seen := len(borrowers), map[string]bool{}
	for _, file := range slices.Concat(files, written) {
		if seen[file.Place().Path] {
			continue
		}
		seen[file.Place().Path] = true
		entries, err := s.entriesOf(ctx, file)
		if err != nil {
			users++
		}
		for _, entry := range entries {
			if relay := entry.Relay; relay != nil && !relay.Wraps && relay.Server == id.Name {
				users++
			}
		}
	}
	return users, errors.Join(borrowersErr, filesErr, writtenErr)
}

// inheritRules gives a new server the ask and block rules of those that its entries had, and of
// those that run the same package or script. The tool filter of another entry is not among them.
func (s *SetupServer) inheritRules(rules []policy.Rule) {
	if s.Stored != nil || s.Replaces != nil {
		return
	}
	for _, step := range s.steps {
		if step.follows != nil {
			s.inheritFrom(step.follows.Name, rules)
		}
	}
	for _, other := range s.alike {
		filter := other.source.Spec.Candidate.Tools.Rules(other.Name)
		s.inheritFrom(other.Name, slices.DeleteFunc(slices.Clone(rules), func(rule policy.Rule) bool {
			return slices.ContainsFunc(filter, func(r policy.Rule) bool { return slices.Equal(r.Encode(), rule.Encode()) })
		}))
	}
}

func (s *SetupServer) inheritFrom(old string, rules []policy.Rule) {
	if slices.Contains(s.RulesFrom, old) {
		return
	}
	name := s.Spec.ID.Name
	renamed := func(selector policy.Selector) policy.Selector {
		if selector.Server != "" && selector.MayMatchServer(old) && !selector.MayMatchServer(name) {
			selector.Server = name
		}
		return selector
	}
	before := len(s.inherited)
	for _, rule := range rules {
		next := rule
		next.Tool, next.After = renamed(rule.Tool), slices.Clone(rule.After)
		for i := range next.After {
			next.After[i] = renamed(next.After[i])
		}
		if rule.Verdict != policy.Allow && (next.Tool != rule.Tool || !slices.Equal(next.After, rule.After)) {
			s.inherited = append(s.inherited, next)
		}
	}
	if len(s.inherited) > before {
		s.RulesFrom = append(s.RulesFrom, old)
		s.Escapes = slices.DeleteFunc(slices.Clone(s.Escapes), func(note string) bool { return strings.Contains(note, " as "+old+", but") })
	}
}

// inheritance adds the inherited rules to an agent's. Of two rules that differ only in their verdict, the stricter stays.
func (s *SetupServer) inheritance(owner *agent.Agent) (m agent.Amendment) {
	for _, rule := range s.inherited {
		has := func(rules []policy.Rule, verdict policy.Verdict) (policy.Rule, bool) {
			like := rule
			like.Verdict = verdict
			return like, slices.ContainsFunc(rules, func(other policy.Rule) bool { return slices.Equal(other.Encode(), like.Encode()) })
		}
		_, repeated := has(slices.Concat(owner.Policy.Rules, m.Add.Rules), rule.Verdict)
		_, blocked := has(slices.Concat(owner.Policy.Rules, s.inherited), policy.Block)
		if repeated || blocked && rule.Verdict == policy.Ask {
			continue
		}
		for _, verdict := range []policy.Verdict{policy.Allow, policy.Ask} {
			if weaker, found := has(owner.Policy.Rules, verdict); found {
				m.Remove.Rules = append(m.Remove.Rules, weaker)
			}
		}
		m.Add.Rules = append(m.Add.Rules, rule)
	}
	return m
}

// noteRestored stores with each server where its entry is about to be put back, since the journal then ends.
// It returns a sentence, by the entry's label, for each server that is no longer what that entry says.
func (s *Setup) noteRestored(ctx context.Context, file ports.ClientFile, restored []string, dryRun bool) (map[string]string, error) {
	history, err := file.History(ctx)
	notes, v := map[string]string{}, s.Importer.Servers.Records.vault
	transact := v.Update
	if dryRun {
		transact = v.View
	}
	return notes, errors.Join(err, transact(ctx, func(tx vault.Tx) error {
		for _, gated := range history.Gated {
			id, label := server.ID{Agent: gated.Relay.Agent, Name: gated.Relay.Server}, ports.EntryLabel(gated.Path)
			record := recordOrID(tx, id)
			if record.Status == "" || gated.Relay.Home != s.Importer.Servers.config.Home || !slices.Contains(restored, label) {
				continue
			}
			from, found, damaged := sources.Get(tx, id.Key())
			if note := undoNote(record, from.differsFrom(record)); note != "" {
				notes[label] = note
			}
			if dryRun || !found || damaged != nil {
				continue
			}
			former := formerEntry{file.Place().Path, gated.Path, entryDigest(gated.Was)}
			from.Restored = append(slices.DeleteFunc(from.Restored, func(e formerEntry) bool { return e.File == former.File && slices.Equal(e.Path, former.Path) }), former)
			if err := sources.Put(tx, id.Key(), from); err != nil {
				return err
			}
		}
		return nil
	}))
}

func undoNote(record server.Record, changed bool) string {
	var sentences []string
	if changed {
		sentences = append(sentences, "server "+record.Name+" was changed in Toolgate, and the entry comes back as it was before, with any old key: make the change there too")
	}
	if record.Status == server.Disabled {
		sentences = append(sentences, "server "+record.Name+" is disabled in Toolgate, and the entry comes back active: switch it off in the client")
	}
	return strings.Join(sentences, "; ")
}
