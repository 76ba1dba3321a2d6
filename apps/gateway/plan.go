package gateway

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
)

// planOrder asks for an order's values, shows what would be installed, and
// returns a plan that can be, or why there is none.
func planOrder(c *cli.Context, h *home.Home, order install.Order) (install.Spec, error) {
	installer := h.Installer()
	plan, err := installer.NewSpec(c.Context, order) // so that nobody types a key for what is then refused
	if err != nil {
		return plan, err
	}
	if plan.Scan.Err() == nil {
		if order.Values, err = askValues(c, order.Candidate.Inputs, order.Values); err != nil {
			return plan, err
		}
		if plan, err = installer.Fill(plan, order.Values); err != nil {
			return plan, err
		}
	}
	if err = planError(plan); err != nil || !c.Bool("request") { // a request is shown as its approvers will see it
		console.Print(c, describePlan(plan.Preview()))
	}
	return plan, err
}

func planError(plan install.Spec) error {
	if missing := plan.MissingToInstall(); len(missing) > 0 {
		return errMissing(plan.ID.Name, missing)
	}
	return plan.Err()
}

func describePlan(p install.Preview) string {
	var findings []string
	for _, finding := range p.Findings {
		findings = append(findings, finding.String())
	}
	return fmt.Sprintf("%s, for agent %s", p.Name, p.Agent) +
		labelled("From", p.Origin.Server+" "+p.Origin.ServerVersion) +
		labelled("Command", console.Quote(p.Command...)) +
		labelled("Variable", p.Env...) +
		labelled("Folder", p.Dir) +
		describeReach(p.Reach, nil) +
		labelled("Endpoint", p.URL) +
		labelled("Headers", strings.Join(p.Headers, ", ")) +
		labelled("Needs", strings.Join(p.Missing, ", ")) +
		labelled("Note", p.Notes...) +
		labelled("Scan", findings...)
}

// labelled keeps each of a publisher's texts on a line that starts with our label.
func labelled(label string, values ...string) string {
	var text strings.Builder
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" {
			fmt.Fprintf(&text, "\n  %-10s%s", label+":", plaintext.Line(value))
		}
	}
	return text.String()
}

// beginInstall heeds --no-probe, and warns of the wait that may follow.
func beginInstall(c *cli.Context, plan install.Spec) install.Options {
	options := install.Options{By: person(), NoProbe: c.Bool("no-probe")}
	if plan.Candidate.Command != nil && !options.NoProbe {
		console.Tell(c, "Starting it once; a first start may have to download it.")
	}
	return options
}

func explainNoStart(err error) error {
	if errors.Is(err, install.ErrNoStart) {
		return fmt.Errorf("%w\nNothing was saved. --no-probe saves it without starting it", err)
	}
	return err
}

// reportInstall tells of a server that was installed by its name.
func reportInstall(c *cli.Context, h *home.Home, outcome install.Result) error {
	id := outcome.Record.ID
	err := printInstalled(c, h, outcome)
	if outcome.Record.Remote != nil {
		console.Print(c, fmt.Sprintf("It is not connected yet: an administrator connects it with `toolgate connect %s --agent %s`.", id.Name, id.Agent))
	}
	if outcome.Entry.File != "" {
		printEntry(c, outcome.Entry)
	}
	return err
}

func printInstalled(c *cli.Context, h *home.Home, outcome install.Result) error {
	id := outcome.Record.ID
	console.Print(c, fmt.Sprintf("Installed %s for agent %s.", id.Name, id.Agent))
	if !outcome.Listed {
		return nil
	}
	owner, err := h.Agents.Get(id.Agent)
	if err != nil {
		return err
	}
	listing, err := h.Pins.Listing(c.Context, id)
	if err != nil {
		return err
	}
	return console.Table[gate.Explanation]{
		Headings: []string{"TOOL", "EFFECT", "VERDICT", "RULE"},
		Cells:    func(e gate.Explanation) []string { return []string{e.Tool, effects(e), verdict(e), e.Rule} },
		Empty:    "It lists no tools.",
	}.Print(c, gate.Explainer{Agent: owner, Server: id.Name, Listing: listing}.Tools())
}
