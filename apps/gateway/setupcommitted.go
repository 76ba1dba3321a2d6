package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
)

// committedSteps returns the steps of a plan that belong to committed files.
func committedSteps(p *install.SetupPlan) (steps []*install.SetupStep) {
	for _, file := range p.Files {
		for _, step := range file.Steps {
			if file.Problem == nil && step.Committed != nil {
				steps = append(steps, step)
			}
		}
	}
	return steps
}

// reviewSetup reviews a set-up. If a committed entry has changed and a person is there, it first asks what is to become of it.
func reviewSetup(c *cli.Context, h *home.Home, p *admin.ClientSetup) (err error) {
	if p.Plan, err = administer(c, h, admin.SetupReview, *p); err != nil || !p.MayAsk || c.Bool("dry-run") {
		return err
	}
	decided := false
	for _, step := range committedSteps(p.Plan) {
		if !step.Committed.Undecided() {
			continue
		}
		console.Tell(c, strings.Join(describeCommittedChange(step), "\n"))
		question := "Take the new one [a], keep the old one [k], or decide later [L]? "
		if step.Committed.Change != manifest.EntryChanged {
			question = "Stop using it too [a], keep it [k], or decide later [L]? "
		}
		answer, err := askLine(c, question)
		for err == nil && !slices.Contains([]string{"", "a", "accept", "k", "keep", "l", "later"}, strings.ToLower(answer)) {
			answer, err = askLine(c, "Type a, k or l. "+question)
		}
		if err != nil {
			return err
		}
		switch name := step.FullName(); strings.ToLower(answer) {
		case "a", "accept":
			p.Accept, decided = append(p.Accept, name), true
		case "k", "keep":
			p.Keep, decided = append(p.Keep, name), true
		}
	}
	if decided {
		p.Plan, err = administer(c, h, admin.SetupReview, *p)
	}
	return err
}

// describeCommittedChange shows the committed entry that the user accepted against what it is now.
func describeCommittedChange(step *install.SetupStep) []string {
	var text planText
	committed := *step.Committed
	committed.File = shortPath(committed.File)
	text.add("%s: %s", step.Key, committed.Describe())
	text.add("  old: %s", cmp.Or(committed.Before, "see `toolgate show "+committed.Server+"`"))
	if committed.Change == manifest.EntryChanged {
		text.add("  new: %s", cmp.Or(committed.Shown, "nothing that Toolgate can start"))
		if committed.Shown == committed.Before {
			text.add("  The difference is in a secret, or in another of the entry's settings.")
		}
	}
	return text
}

// committedChanges shows each change of a committed entry that is open or is being decided, with what becomes of it.
// A person who was asked has just seen the old and the new entry, except of those that flags have named.
func committedChanges(p admin.ClientSetup, asked bool, named []string) (lines []string) {
	steps := committedSteps(p.Plan)
	for _, step := range steps {
		var outcome string
		switch committed := step.Committed; {
		case committed.Undecided():
			name := step.Key
			if slices.ContainsFunc(steps, func(other *install.SetupStep) bool {
				return other != step && other.Key == name && other.Committed.Change != ""
			}) {
				name = step.FullName()
			}
			outcome = fmt.Sprintf("The old one keeps running. Follow the project with --accept %s, or stop being told with --keep %[1]s.", plaintext.ShellQuote(name))
		case committed.IsAccepted() && step.Action == install.LeaveAlone:
			outcome = "The old one keeps running, since the new one cannot be taken: " + commandline.Describe(step.Reason)
		case committed.IsAccepted() && step.Action == install.TakeOver:
			outcome = "The new one takes its place."
		case committed.IsAccepted():
			outcome = "Its private entry is removed."
		case slices.ContainsFunc(p.Keep, step.HasChange):
			outcome = "The old one is kept, and this change is not reported again."
		default:
			continue
		}
		if asked && !slices.ContainsFunc(named, step.HasChange) {
			lines = append(lines, step.Key+" ("+shortPath(step.Committed.File)+"): "+outcome)
			continue
		}
		lines = append(append(lines, describeCommittedChange(step)...), "  "+outcome)
	}
	return lines
}

// committedEntries shows what each committed entry that is taken over runs, and what that gets.
func committedEntries(h *home.Home, p *install.SetupPlan) (lines []string) {
	described := map[*install.SetupServer]bool{}
	for _, step := range committedSteps(p) {
		if step.Action != install.TakeOver {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s (%s): %s", step.Key, shortPath(step.Committed.File), step.Committed.Shown))
		switch planned := step.Server; {
		case described[planned]: // An earlier entry is the same server.
		case planned.Stored != nil:
			lines = append(lines, "  It is the server "+planned.Stored.Name+" that you have, with its credentials and its reach.")
		default:
			for line := range strings.Lines(describeReach(planned.Spec.Reach, confineCommandOf(h, planned.Spec.ID))) {
				if line = strings.TrimSpace(line); line != "" {
					lines = append(lines, "  "+line)
				}
			}
		}
		if described[step.Server] = true; step.LeavesSecret() {
			lines = append(lines, "  The file holds a secret of this entry, which stays there.")
		}
	}
	return lines
}

// rewrittenFiles says what becomes of each committed file into which an earlier set-up wrote the user's paths.
func rewrittenFiles(p *install.SetupPlan) (lines []string) {
	putBack := p.PutsBack()
	for _, file := range p.Files {
		for _, step := range file.Steps {
			committed := step.Committed
			if committed == nil || !committed.Rewritten {
				continue
			}
			line := "An earlier set-up wrote your own paths into " + shortPath(committed.File) + ", which git tracks or would add. "
			if slices.Contains(putBack, committed.File) {
				line += "It is put back as it was, with any secrets that it held."
			} else {
				line += "Have git ignore it, or put it back, ungated, with `" + plaintext.ShellQuote("toolgate", "setup", file.Client, "--undo", "--file", committed.File) + "`."
			}
			if !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// committedReport is the committed entry of a plan's entry, as JSON.
type committedReport struct {
	File      string                   `json:"file"`
	Runs      string                   `json:"runs,omitzero"`
	Change    manifest.CommittedChange `json:"change,omitzero"`
	Before    string                   `json:"before,omitzero"`
	Undecided bool                     `json:"undecided,omitzero"`
	Rewritten bool                     `json:"rewritten,omitzero"`
}

func reportCommitted(c *manifest.Committed) *committedReport {
	if c == nil {
		return nil
	}
	return &committedReport{c.File, c.Shown, c.Change, c.Before, c.Undecided(), c.Rewritten}
}
