package install

import (
	"errors"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
)

// decide applies the user's decisions about changed committed entries. An entry whose change
// they accept is replaced by the new one, which no other way leads to.
func decide(entries []manifest.Server, req SetupRequest) {
	for i, entry := range entries {
		switch c := entry.Committed; {
		case slices.ContainsFunc(req.Keep, entry.HasChange):
			c.Declined = c.Digest
		case !slices.ContainsFunc(req.Accept, entry.HasChange):
		case c.Next == nil || c.Next.Relay != nil: // There is nothing left for a private entry to gate.
			c.Accepted = c.Digest
		default:
			next := c.Next.Committed
			entries[i], next.Change, next.Before, next.Server = *c.Next, c.Change, c.Before, c.Server
		}
	}
}

// checkDecisions refuses a name that no change has, or that different changes have.
func checkDecisions(p *SetupPlan, req SetupRequest) error {
	for _, name := range slices.Concat(req.Accept, req.Keep) {
		named := slices.DeleteFunc(p.steps(), func(step *SetupStep) bool { return !step.HasChange(name) })
		switch {
		case len(named) == 0:
			return problem.New(problem.Invalid, "no committed entry called %s has changed", registry.SanitizeName(name)).With(
				problem.Advise("see the changes in the plan").Set("dry_run", ""))
		case slices.Contains(req.Accept, name) && slices.Contains(req.Keep, name):
			return problem.New(problem.Invalid, "the change of %s cannot be both accepted and turned down", registry.SanitizeName(name))
		case slices.ContainsFunc(named, func(step *SetupStep) bool { return step.Committed.Digest != named[0].Committed.Digest }):
			return problem.New(problem.Invalid, "entries called %s have changed in different ways in several projects", registry.SanitizeName(name)).With(
				problem.Advise("put the project's folder before the name, as in " + named[0].FullName()))
		}
	}
	return nil
}

// PutsBack returns the committed files that an earlier set-up rewrote, and that applying the plan puts back.
func (p *SetupPlan) PutsBack() (files []string) {
	for _, step := range p.steps() {
		if c := step.Committed; c != nil && c.Rewritten && !c.InFile && step.Action != LeaveAlone && !slices.Contains(files, c.File) {
			files = append(files, c.File)
		}
	}
	return files
}

// settleCommitted corrects the steps of the entries that belong to committed files.
func settleCommitted(p *SetupPlan) {
	putBack := p.PutsBack()
	for _, file := range p.Files {
		file.Steps = slices.DeleteFunc(file.Steps, func(step *SetupStep) bool {
			return step.Relay != nil && step.Committed != nil && step.Committed.InFile && slices.Contains(putBack, step.Committed.File)
		})
	}
	for _, step := range p.steps() {
		switch c := step.Committed; {
		case c == nil:
		case c.InFile && step.Action == TakeBack:
			step.Action = KeepEntry
		case c.InFile && step.Action == DropEntry:
			step.leave(errors.New("its server is gone, but git tracks or would add its file; take the entry out yourself"))
		case c.IsAccepted() && step.Action == KeepEntry:
			step.Action = DropPrivate
		}
	}
}

// awaitPlan keeps a server that only committed entries describe from being started or contacted before its
// command has been shown in the plan. A client approves such an entry by its name, whatever it has since become.
func (s *SetupServer) awaitPlan() {
	if s.Failure != nil || s.Stored != nil && !s.Unconnected || slices.ContainsFunc(s.steps, func(step *SetupStep) bool { return step.Committed == nil }) {
		return
	}
	if s.Consent == nil {
		s.Consent = &Consent{}
	}
	s.Consent.Committed = true
}

// LeavesSecret reports whether the committed file of a step that is taken over holds a secret of its entry.
func (s *SetupStep) LeavesSecret() bool {
	return s.Committed != nil && slices.ContainsFunc(secretsOf(s), func(found secret.Text) bool {
		return strings.Contains(s.Committed.Entry.Reveal(), found.Reveal())
	})
}
