package gateway

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/automation/autopilot"
)

func responsibilityCommand() *cli.Command {
	return &cli.Command{
		Name:  "responsibility",
		Usage: "give an agent a standing objective, woken by events or a schedule",
		Subcommands: []*cli.Command{
			{
				Name: "add", Usage: "add one for --agent", ArgsUsage: "NAME OBJECTIVE", Action: withArgs(2, 2, addResponsibility),
				Description: "OBJECTIVE is one argument, or - to read it from stdin.",
				Flags: []cli.Flag{
					&cli.BoolFlag{Name: "on-events", Usage: "wake on the agent's normal-mode events", DefaultText: "with --when, or without a schedule"},
					whenFlag(),
					&cli.StringFlag{Name: "every", Usage: "check after each `SPAN` such as 2h"},
					&cli.StringFlag{Name: "at", Usage: "check daily at `HH:MM`"},
					&cli.StringFlag{Name: "cron", Usage: "check as a cron `LINE` such as '0 9 * * 1-5' says"},
					&cli.StringFlag{Name: "zone", Usage: "the time `ZONE` of --at, --cron and --until", Value: "UTC"},
					&cli.BoolFlag{Name: "read-only", Usage: "make scheduled checks in the explore lane"},
					&cli.StringFlag{Name: "min-interval", Usage: "leave a `SPAN` between the starts of two runs", DefaultText: "5m, or --every if shorter"},
					&cli.IntFlag{Name: "budget", Usage: "run at most `N` times a day", Value: autopilot.DefaultResponsibilityBudget},
					&cli.StringFlag{Name: "until", Usage: "end after the `DAY` YYYY-MM-DD", DefaultText: "never"},
					replaceFlag(), yesFlag(),
				},
			},
			{Name: "list", Usage: "list them and how they stand", Flags: []cli.Flag{console.JSONFlag()}, Action: noArgs(listResponsibilities)},
			pauseCommand("pause", "disable", "start no runs, and collect its events meanwhile", admin.ResponsibilityPause, false),
			pauseCommand("resume", "enable", "end a pause, also one that failures caused", admin.ResponsibilityPause, true),
			removeWorkCommand("responsibility", admin.ResponsibilityRemove),
			workLogCommand("list what woke them or was dropped, newest first", func(name string) admin.WorkFilter {
				return admin.WorkFilter{Kind: "responsibility", Source: autopilot.Source{Responsibility: name}}
			}),
		},
	}
}

func addResponsibility(c *cli.Context, h *home.Home, args []string) (err error) {
	wanted := admin.NewResponsibility{
		Name: args[0], Agent: console.Agent(c), When: conditionsOf(c), Every: c.String("every"), At: c.String("at"), Cron: c.String("cron"), Zone: c.String("zone"),
		ReadOnly: c.Bool("read-only"), MinInterval: c.String("min-interval"), Budget: new(c.Int("budget")), Until: c.String("until"), Replace: c.Bool("replace"),
	}
	if c.IsSet("on-events") {
		wanted.OnEvents = new(c.Bool("on-events"))
	}
	if wanted.Objective, err = textOrStdin(c, args[1], autopilot.MaxText); err != nil {
		return err
	}
	added, err := administerConfirmed(c, h, admin.ResponsibilityAdd, wanted, "Replace "+wanted.Name+"?")
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("%s responsibility %s of %s, woken by %s.", savedOrAdded(c), added.Name, added.Agent, added.WokenBy()))
	switch {
	case !added.NextCheck.IsZero():
		console.Print(c, "Its first check is at "+added.NextCheck.Local().Format(time.DateTime+" MST")+".")
	case added.Status == autopilot.Paused, added.Status == autopilot.Failing:
		console.Tell(c, "It is still paused. `toolgate responsibility resume "+added.Name+"` ends that.")
	}
	for _, note := range added.DescribeNotes(commandline.WordRemedy) {
		console.Tell(c, "Note: "+note)
	}
	console.Tell(c, whileServing)
	return nil
}

func listResponsibilities(c *cli.Context, h *home.Home) error {
	list, err := administer(c, h, admin.ResponsibilityList, admin.AnyAgent{Agent: console.NamedAgent(c)})
	if err != nil {
		return err
	}
	return console.Table[autopilot.ResponsibilityReport]{
		Headings: []string{"NAME", "AGENT", "WOKEN BY", "NEXT CHECK", "TODAY", "WAITING", "STATUS"},
		Cells: func(r autopilot.ResponsibilityReport) []string {
			next := ""
			if !r.NextCheck.IsZero() {
				next = localTime(r.NextCheck)
			}
			return append([]string{r.Name, r.Agent, r.WokenBy(), next}, activityCells(r.Activity, r.Budget)...)
		},
		Empty: "No responsibilities. `toolgate responsibility add NAME OBJECTIVE` makes one.",
	}.Print(c, list.Responsibilities)
}
