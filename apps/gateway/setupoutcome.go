package gateway

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// This file reports what a set-up has done, for a person and as JSON.

// describeOutcome says what is left to do after a plan has been applied.
func describeOutcome(c *cli.Context, p admin.ClientSetup) string {
	var text planText
	var clients []string
	for _, file := range p.Plan.Files {
		for _, step := range file.Steps {
			switch {
			case step.Action != install.LeaveAlone || step.Server == nil || step.Server.Consent == nil:
			case step.Committed.IsAccepted():
				text.add("%s (%s) keeps running as it was, since the new command did not work: %s", step.Key, file.Title, commandline.Describe(step.Reason))
			default:
				text.add("%s (%s) is left as it is, and not gated: %s", step.Key, file.Title, commandline.Describe(step.Reason))
			}
		}
		for _, key := range file.Exposed {
			text.add("A secret of %s is also elsewhere in %s, where it was left.", key, shortPath(file.Path))
		}
		if file.Changes {
			clients = append(clients, file.Title)
		}
	}
	for _, change := range p.Plan.StoredChanges {
		if change.Failed {
			text.add("%s", describeStoredChange(change))
		}
	}
	for _, copies := range p.Plan.Copies {
		text.add("Note that %s", commandline.Describe(copies.Err()))
	}
	undo := slices.DeleteFunc([]string{"toolgate", "setup", p.Client, "--undo"}, func(word string) bool { return word == "" })
	if c.IsSet("file") {
		undo = append(undo, "--file", p.File)
	}
	if clients == nil {
		text.add("Done.")
	} else {
		text.add("Done. Restart %s. `%s` takes it back.", joinWithAnd(clients), plaintext.ShellQuote(undo...))
		text.add("`toolgate approvals watch` shows the calls that ask, and `toolgate audit` all of them.")
	}
	for _, planned := range p.Plan.Servers {
		if planned.Unconnected && planned.Failure == nil {
			text.add("%s works once you have run `%s`.", planned.Spec.ID.Name, commandToConnect(planned.Spec.ID))
		}
	}
	return strings.Join(text, "\n")
}

// setupReport is a plan as JSON. It holds no secret.
type setupReport struct {
	Applied    bool                 `json:"applied"`
	Files      []setupFileReport    `json:"files"`
	Servers    []setupServerReport  `json:"servers"`
	Restricted []string             `json:"restricted"`
	Unused     []string             `json:"unused"`
	Copies     []install.Copies     `json:"copies,omitempty"`
	HiddenData []install.HiddenData `json:"hidden_data,omitempty"`
	// Notes are about the servers that were stored already.
	Notes []string `json:"notes,omitempty"`
}

type setupFileReport struct {
	ports.ClientPlace
	Changes bool               `json:"changes"`
	Problem string             `json:"problem,omitzero"`
	Entries []setupEntryReport `json:"entries"`
	Exposed []string           `json:"exposed,omitempty"`
}

type setupEntryReport struct {
	Name      string              `json:"name"`
	Project   string              `json:"project,omitzero"`
	Action    install.SetupAction `json:"action"`
	Server    string              `json:"server,omitzero"`
	Reason    string              `json:"reason,omitzero"`
	Remedies  []problem.Remedy    `json:"remedies,omitempty"`
	Committed *committedReport    `json:"committed,omitzero"`
}

type setupServerReport struct {
	Name        string           `json:"name"`
	New         bool             `json:"new"`
	NeedsSignIn bool             `json:"needs_sign_in"`
	Consent     *install.Consent `json:"consent,omitzero"`
	Reach       *sandbox.Reach   `json:"reach,omitzero"`
	Tools       verdictLists     `json:"tools"`
	Live        []string         `json:"live,omitempty"`
	Notes       []string         `json:"notes,omitempty"`
}

func reportSetup(p *install.SetupPlan, applied bool) setupReport {
	report := setupReport{Applied: applied, Restricted: p.Restricted, Unused: p.Unused, Copies: p.Copies, HiddenData: p.HiddenData, Notes: storedServerChanges(p)}
	for _, file := range p.Files {
		shown := setupFileReport{ClientPlace: file.ClientPlace, Changes: file.Changes, Exposed: file.Exposed}
		for _, step := range file.Steps {
			entry := setupEntryReport{Name: step.Key, Project: step.Project, Action: step.Action, Committed: reportCommitted(step.Committed)}
			if step.Action == install.LeaveAlone {
				entry.Reason, entry.Remedies = commandline.Describe(step.Reason), problem.Remedies(step.Reason)
			} else if step.Server != nil || step.Stored != nil {
				entry.Server = step.Spec.ID.Name
			}
			shown.Entries = append(shown.Entries, entry)
		}
		if file.Problem != nil {
			shown.Problem, shown.Entries = commandline.Describe(file.Problem), nil
		}
		report.Files = append(report.Files, shown)
	}
	for _, planned := range p.Servers {
		shown := setupServerReport{
			Name: planned.Spec.ID.Name, New: planned.Stored == nil && planned.Replaces == nil, NeedsSignIn: planned.Unconnected,
			Consent: planned.Consent, Reach: planned.Spec.Reach, Tools: toolsByVerdict(planned),
		}
		if planned.Stored == nil {
			shown.Notes = slices.Concat(planned.Preview().Notes, planned.NotLive)
			for _, v := range planned.Spec.Live() {
				shown.Live = append(shown.Live, v.Name)
			}
		}
		if shown.Notes = append(shown.Notes, planned.DataNotes...); planned.Failure == nil {
			report.Servers = append(report.Servers, shown)
		}
	}
	return report
}
