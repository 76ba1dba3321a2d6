package gateway

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/policy"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "start the agent's runtime with its servers behind the gate",
		ArgsUsage: "PROMPT",
		Description: "PROMPT is one argument, or - to read it from stdin. Put -- before one that starts with a dash.\n" +
			"The exit status is the runtime's.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "runtime", Usage: "`NAME`: claude, codex, gemini, grok, antigravity or openai", DefaultText: "the agent's, or claude"},
			&cli.StringFlag{Name: "lane", Usage: "`LANE`: normal, or explore to let it only read", DefaultText: "normal"},
			&cli.DurationFlag{Name: "timeout", Usage: "end the run after a `SPAN` such as 20m", DefaultText: "the agent's, or 1h"},
		},
		Action: console.WithHome(runAgent),
	}
}

func runAgent(c *cli.Context, h *home.Home) error {
	request, err := readRunRequest(c, h)
	if err != nil {
		return err
	}
	if _, err := h.Roster.Agent(request.Agent); err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a reader that leaves must not end the launcher
	stdout, stderr := console.NewTextWriter(c.App.Writer), console.NewTextWriter(c.App.ErrWriter)
	request.Stdout, request.Stderr = stdout, stderr
	request.Started = func(run launch.Run) {
		for _, note := range run.Notes {
			console.Tell(c, "Note: "+note)
		}
	}
	run, err := h.Launcher().Run(c.Context, request)
	_, _ = stdout.Close(), stderr.Close()
	if err != nil || run.Outcome == launch.Succeeded {
		return err
	}
	console.Tell(c, "toolgate: run "+run.ID+": "+run.Reason)
	return console.ExitStatus(run.ExitStatus)
}

func readRunRequest(c *cli.Context, h *home.Home) (request launch.Request, err error) {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return request, fmt.Errorf("%w, with the whole prompt in one pair of quotes", err)
	}
	request = launch.Request{Agent: h.Agent(), Prompt: args[0], Trigger: "cli", Runtime: c.String("runtime"), Timeout: c.Duration("timeout")}
	if c.IsSet("timeout") && request.Timeout <= 0 {
		return request, errors.New("--timeout takes a span above zero, such as 20m")
	}
	asked, askedErr := policy.ParseLane(c.String("lane"))
	fixed, err := home.Lane()
	if err := errors.Join(askedErr, err); err != nil {
		return request, err
	}
	request.Lane = max(asked, fixed) // the flag cannot lift the environment's lane
	if request.Prompt == "-" {
		request.Prompt, err = console.ReadText(c.App.Reader, launch.MaxPrompt)
	}
	return request, err
}

func runsCommand() *cli.Command {
	return &cli.Command{
		Name:      "runs",
		Usage:     "list the runs, newest first, or show one with its output",
		ArgsUsage: "[ID]",
		Flags:     []cli.Flag{console.JSONFlag()},
		Action:    optionalArg(listRuns),
	}
}

func listRuns(c *cli.Context, h *home.Home, id string) error {
	if id != "" {
		return showRun(c, h, id)
	}
	runs, err := h.Launcher().List(c.Context, h.NamedAgent)
	if err != nil {
		return err
	}
	return console.Table[launch.Run]{
		Headings: []string{"ID", "STARTED", "AGENT", "RUNTIME", "TRIGGER", "LANE", "OUTCOME", "PROMPT"},
		Cells: func(r launch.Run) []string {
			prompt := fmt.Sprintf("%.40s", strings.Join(strings.Fields(autopilot.Task(r.Prompt)), " "))
			return []string{r.ID, localTime(r.Started), r.Agent, r.Runtime, r.Trigger, r.Lane, string(r.Outcome), prompt}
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
	console.Print(c, fmt.Sprintf("%s ran %s in the %s lane, started by %s at %s", r.Agent, r.Runtime, r.Lane, r.Trigger, localTime(r.Started)))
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
