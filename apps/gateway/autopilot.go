package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/rawjson"
)

const whileServing = "Work starts only while `toolgate serve` runs."

func autopilotCommand() *cli.Command {
	return &cli.Command{
		Name:  "autopilot",
		Usage: "start work, or tell people, when an event arrives",
		Subcommands: []*cli.Command{
			{
				Name: "add", Usage: "add a rule for the events of --agent", ArgsUsage: "NAME --prompt TEXT | --skill NAME | --notify",
				Flags: append(ruleFlags(), replaceFlag(), yesFlag()), Action: oneArg(addRule),
			},
			{Name: "list", Usage: "list the rules and how they stand", Flags: []cli.Flag{console.JSONFlag()}, Action: noArgs(listRules)},
			{
				Name: "try", Usage: "show what a rule would make of the stored events, and start nothing", ArgsUsage: "NAME | the flags of add",
				Flags: append(ruleFlags(), limitFlag("events"), console.JSONFlag()), Action: optionalArg(tryRule),
			},
			pauseCommand("disable", "pause", "ignore events, and keep the waiting work waiting", admin.AutopilotPause, false),
			pauseCommand("enable", "resume", "end a rule's pause", admin.AutopilotPause, true),
			removeWorkCommand("rule", admin.AutopilotRemove),
			{
				Name: "retry", Usage: "queue failed, interrupted or dropped work of a rule or a responsibility again", ArgsUsage: "ID", Action: oneArg(retryWork),
				Flags: []cli.Flag{&cli.BoolFlag{Name: "all", Usage: "also its other work that has ended for the same reason"}},
			},
			workLogCommand("list the work that waits, runs or has ended, newest first", func(name string) admin.WorkFilter {
				return admin.WorkFilter{Source: autopilot.Source{Rule: name}}
			}),
		},
	}
}

func whenFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name: "when", Usage: "only events that meet a `CONDITION`, written as in agent.toml; repeat it for more",
		Action: func(_ *cli.Context, parts []string) error {
			if slices.ContainsFunc(parts, func(part string) bool { return strings.TrimSpace(part) == "" }) {
				return errors.New("--when is empty: give a condition, or leave it out to match every event")
			}
			return nil
		},
	}
}

func replaceFlag() cli.Flag {
	return &cli.BoolFlag{Name: "replace", Usage: "take the place of one with this name, and keep the waiting work that still matches"}
}

// savedOrAdded is the verb that reports what an add command has done.
func savedOrAdded(c *cli.Context) string {
	if c.Bool("replace") {
		return "Saved"
	}
	return "Added"
}

func limitFlag(what string) cli.Flag {
	return &cli.IntFlag{Name: "limit", Usage: "the newest `N` " + what, DefaultText: "100"}
}

func ruleFlags() []cli.Flag {
	return []cli.Flag{
		whenFlag(),
		&cli.BoolFlag{Name: "all-agents", Usage: "see every agent's events"},
		&cli.StringFlag{Name: "prompt", Usage: "delegate: give the agent this `TEXT`, or stdin for -"},
		&cli.StringFlag{Name: "skill", Usage: "run_skill: give it the text of agents/AGENT/skills/`NAME`.md"},
		&cli.BoolFlag{Name: "notify", Usage: "notify: tell people, where approvals are announced"},
		&cli.StringFlag{Name: "to", Usage: "the `AGENT` that runs", DefaultText: "the event's"},
		&cli.BoolFlag{Name: "read-only", Usage: "use the explore lane even for a normal-mode subscription"},
		&cli.IntFlag{Name: "budget", Usage: "fire at most `N` times a day", Value: autopilot.DefaultRuleBudget},
	}
}

// conditionsOf joins every --when into one list.
func conditionsOf(c *cli.Context) rawjson.Value {
	parts := slices.Clone(c.StringSlice("when"))
	if len(parts) == 0 {
		return nil
	}
	for i, part := range parts {
		if list, ok := strings.CutPrefix(strings.TrimSpace(part), "["); ok && len(parts) > 1 {
			parts[i] = strings.TrimRight(strings.TrimSuffix(list, "]"), ", \r\n")
		} else if ok {
			return rawjson.String(part)
		}
	}
	return rawjson.String("[" + strings.Join(parts, ", ") + "]")
}

func readRule(c *cli.Context, name string) (rule admin.NewAutopilotRule, err error) {
	rule = admin.NewAutopilotRule{
		Name: name, Agent: console.Agent(c), AllAgents: c.Bool("all-agents"), When: conditionsOf(c),
		To: c.String("to"), Skill: c.String("skill"), ReadOnly: c.Bool("read-only"), Budget: new(c.Int("budget")),
	}
	if rule.AllAgents {
		rule.Agent = console.NamedAgent(c)
	}
	for action, chosen := range map[autopilot.Action]bool{autopilot.Delegate: c.IsSet("prompt"), autopilot.RunSkill: c.IsSet("skill"), autopilot.Notify: c.Bool("notify")} {
		if chosen && rule.Action != "" {
			return rule, errors.New("a rule has one action: give only one of --prompt, --skill and --notify")
		} else if chosen {
			rule.Action = action
		}
	}
	rule.Prompt, err = textOrStdin(c, c.String("prompt"), autopilot.MaxText)
	return rule, err
}

func addRule(c *cli.Context, h *home.Home, name string) error {
	wanted, err := readRule(c, name)
	if err != nil {
		return err
	} else if wanted.Action == "" {
		return errors.New("say what the rule does: give --prompt TEXT, --skill NAME or --notify")
	}
	wanted.Replace = c.Bool("replace")
	rule, err := administerConfirmed(c, h, admin.AutopilotAdd, wanted, "Replace "+name+"?")
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("%s rule %s. It sees the events of %s.", savedOrAdded(c), rule.Name, cmp.Or(rule.EventsOf, "every agent")))
	list, _ := administer(c, h, admin.AutopilotList, admin.AnyAgent{}) // The rule is saved, with or without its notes.
	if at := slices.IndexFunc(list.Rules, func(r autopilot.RuleReport) bool { return r.Name == rule.Name }); at >= 0 {
		for _, note := range list.Rules[at].DescribeNotes(commandline.WordRemedy) {
			console.Tell(c, "Note: "+note)
		}
	}
	console.Tell(c, whileServing+" `toolgate autopilot try "+rule.Name+"` tries it on the stored events.")
	return nil
}

func listRules(c *cli.Context, h *home.Home) error {
	list, err := administer(c, h, admin.AutopilotList, admin.AnyAgent{Agent: console.NamedAgent(c)})
	if err != nil {
		return err
	}
	return console.Table[autopilot.RuleReport]{
		Headings: []string{"NAME", "EVENTS OF", "ACTION", "TODAY", "WAITING", "STATUS"},
		Cells: func(r autopilot.RuleReport) []string {
			action := strings.TrimSpace(string(r.Action) + " " + r.Skill)
			if r.To != "" {
				action += " to " + r.To
			}
			return append([]string{r.Name, cmp.Or(r.EventsOf, "every agent"), action}, activityCells(r.Activity, r.Budget)...)
		},
		Empty: "No rules. `toolgate autopilot add NAME --prompt TEXT` makes one.",
	}.Print(c, list.Rules)
}

func activityCells(s autopilot.Activity, budget int) []string {
	status := string(s.Status)
	if !s.HeldUntil.IsZero() {
		status += " until " + localTime(s.HeldUntil)
	}
	if s.Failures > 0 {
		status += fmt.Sprintf("; %d failed in a row", s.Failures)
	}
	if s.Overflowed > 0 {
		status += fmt.Sprintf("; %d dropped by a full queue", s.Overflowed)
	}
	return []string{fmt.Sprintf("%d/%d", s.UsedToday, budget), strconv.Itoa(s.Waiting), strings.Join(append([]string{status}, s.DescribeNotes(commandline.WordRemedy)...), "; ")}
}

func tryRule(c *cli.Context, h *home.Home, name string) error {
	trial := admin.AutopilotTrial{Name: name, Limit: c.Int("limit")}
	if drafted := slices.ContainsFunc(ruleFlags(), func(f cli.Flag) bool { return c.IsSet(f.Names()[0]) }); drafted {
		draft, err := readRule(c, name)
		if err != nil {
			return err
		}
		draft.Action = cmp.Or(draft.Action, autopilot.Notify) // Conditions may be tried without an action.
		trial.Name, trial.Draft = "", &draft
	} else if trial.Name == "" {
		return console.UsageError(c)
	}
	tried, err := administer(c, h, admin.AutopilotTry, trial)
	if err != nil {
		return err
	}
	return console.Table[autopilot.TrialResult]{
		Headings: []string{"TIME", "AGENT", "SERVER", "EVENT", "ID", "RESULT"},
		Cells: func(a autopilot.TrialResult) []string {
			return []string{localTime(a.Time), a.EventAgent, a.Server, a.Name, a.EventID, a.Result()}
		},
		Empty: "No stored event is one that the rule sees. `toolgate events subscribe` brings some.",
	}.Print(c, tried.Events)
}

func pauseCommand(verb, alias, usage string, method *admin.Method[admin.WorkPause, admin.None], resume bool) *cli.Command {
	return &cli.Command{Name: verb, Aliases: []string{alias}, Usage: usage, ArgsUsage: "NAME", Action: oneArg(func(c *cli.Context, h *home.Home, name string) error {
		_, err := administer(c, h, method, admin.WorkPause{Name: name, Resume: resume})
		return conclude(c, err, name+" is "+verb+"d.")
	})}
}

func removeWorkCommand(kind string, method *admin.Method[admin.WorkName, admin.None]) *cli.Command {
	return &cli.Command{Name: "remove", Usage: "remove a " + kind + ", and drop its waiting work", ArgsUsage: "NAME", Flags: []cli.Flag{yesFlag()}, Action: oneArg(func(c *cli.Context, h *home.Home, name string) error {
		_, err := administerConfirmed(c, h, method, admin.WorkName{Name: name}, "Remove "+name+"?")
		return conclude(c, err, "Removed "+kind+" "+name+".")
	})}
}

func retryWork(c *cli.Context, h *home.Home, text string) error {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return errors.New("ID is a number, from the first column of `toolgate autopilot log`")
	}
	queued, err := administer(c, h, admin.AutopilotRetry, admin.WorkID{ID: id, All: c.Bool("all")})
	if err != nil {
		return err
	}
	for _, item := range queued.Items {
		console.Print(c, fmt.Sprintf("Queued work %d for %s %s.", item.ID, item.Kind(), item.Name()))
	}
	console.Tell(c, whileServing+" It waits while its "+queued.Items[0].Kind()+" is paused or out of budget.")
	return nil
}

func workLogCommand(usage string, of func(name string) admin.WorkFilter) *cli.Command {
	return &cli.Command{
		Name: "log", Usage: usage, ArgsUsage: "[NAME]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "state", Usage: "only work in a `STATE`: waiting, running, succeeded, failed, interrupted or dropped"},
			&cli.Int64Flag{Name: "before", Usage: "only work older than `ID`", DefaultText: "none"},
			limitFlag("pieces of work"), console.JSONFlag(),
		},
		Action: optionalArg(func(c *cli.Context, h *home.Home, name string) error {
			filter := of(name)
			filter.Agent, filter.State, filter.Before, filter.Limit = console.NamedAgent(c), autopilot.State(c.String("state")), c.Int64("before"), c.Int("limit")
			page, err := administer(c, h, admin.AutopilotLog, filter)
			if err != nil {
				return err
			}
			if page.More {
				defer console.Tell(c, fmt.Sprintf("There is older work: add --before %d.", page.Items[len(page.Items)-1].ID))
			}
			return console.Table[autopilot.Item]{
				Headings: []string{"ID", "QUEUED", "FOR", "EVENT", "AGENT", "LANE", "RUN", "STATE"},
				Cells:    workCells, Empty: "No such work is on record.",
			}.Print(c, page.Items)
		}),
	}
}

func workCells(i autopilot.Item) []string {
	cause, state := "schedule", string(i.State)
	if i.Server != "" {
		cause = fmt.Sprintf("%s %s %.40s", i.Server, i.EventName, i.EventID)
	}
	if i.Reason != "" {
		state += ": " + commandline.Describe(i.Err())
	}
	if i.RetriedAs != 0 {
		state += fmt.Sprintf("; queued again as %d", i.RetriedAs)
	}
	return []string{strconv.FormatInt(i.ID, 10), localTime(i.Queued), i.Key(), cause, i.Agent, i.Lane, i.Run, state}
}
