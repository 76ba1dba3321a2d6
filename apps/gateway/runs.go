package gateway

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/autopilot"
	"github.com/toolgate/toolgate/core/launch"
)

func runsCommand() *cli.Command {
	return &cli.Command{
		Name:      "runs",
		Usage:     "list the runs, newest first, or show one with its output",
		ArgsUsage: "[ID]",
		Flags:     []cli.Flag{console.JSONFlag()},
		Action:    home.Action(listRuns),
	}
}

func listRuns(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 0, 1)
	if err != nil {
		return err
	}
	if args[0] != "" {
		return showRun(c, h, args[0])
	}
	runs, err := h.Launcher().List(c.Context, h.NamedAgent)
	if err != nil {
		return err
	}
	return console.Table[launch.Run]{
		Headings: []string{"ID", "STARTED", "AGENT", "RUNTIME", "TRIGGER", "LANE", "OUTCOME", "PROMPT"},
		Cells: func(r launch.Run) []string {
			prompt := fmt.Sprintf("%.40s", strings.Join(strings.Fields(autopilot.Task(r.Prompt)), " "))
			return []string{r.ID, r.Started.Local().Format(time.DateTime), r.Agent, r.Runtime, r.Trigger, r.Lane, string(r.Outcome), prompt}
		},
		Empty: "Nothing has run yet: `toolgate run PROMPT` starts the agent.",
	}.Print(c, runs)
}

func showRun(c *cli.Context, h *home.Home, id string) error {
	r, err := h.Launcher().Show(c.Context, id)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return console.PrintJSON(c, r)
	}
	console.Print(c, fmt.Sprintf("%s ran %s in the %s lane, started by %s at %s", r.Agent, r.Runtime, r.Lane, r.Trigger, r.Started.Local().Format(time.DateTime)))
	outcome := "Outcome: " + string(r.Outcome)
	if !r.Ended.IsZero() {
		outcome += fmt.Sprintf(" after %s, with status %d", r.Ended.Sub(r.Started).Round(time.Second), r.ExitStatus)
	}
	console.Print(c, outcome)
	if r.Reason != "" {
		console.Print(c, "Reason: "+r.Reason)
	}
	for _, note := range r.Notes {
		console.Print(c, "Note: "+note)
	}
	console.Print(c, "Prompt: "+r.Prompt)
	if r.Truncated {
		console.Print(c, "The start of the output was not kept.")
	}
	console.Print(c, "\n"+strings.TrimRight(r.Text, "\n"))
	return nil
}
