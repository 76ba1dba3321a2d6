package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name:        "setup",
		Usage:       "put a client's servers behind the gate, and give it the agent's others",
		ArgsUsage:   strings.Join(clientconfig.ClientNames(), "|"),
		Description: "It starts each of the client's servers once, and takes over those that work.",
		Flags: append(valueFlags(),
			&cli.StringFlag{Name: "file", Usage: "edit the config at `PATH`", DefaultText: "the user's own"},
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would change"},
			&cli.BoolFlag{Name: "undo", Usage: "put the file's entries back"},
			&cli.StringSliceFlag{Name: "allow-private", Usage: "let the servers use `HOST|CIDR` on a private network"},
			&cli.StringSliceFlag{Name: "unconfined", Usage: "take over the local server `NAME` with all your files, also where there is no sandbox"},
			&cli.StringFlag{Name: "backups", Usage: "only write the kept versions of the workspace's .mcp.json into `DIR`"},
		),
		Action: console.WithHome(setUpClient),
	}
}

func setUpClient(c *cli.Context, h *home.Home) error {
	if c.IsSet("backups") {
		written, err := h.WriteBackups(c.Context, c.String("backups"))
		if err == nil {
			console.Print(c, cmp.Or(strings.Join(written, "\n"), "No earlier version of the workspace's .mcp.json is kept."))
		}
		return err
	}
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	client, err := clientconfig.FindClient(args[0])
	if err != nil {
		return err
	}
	s, path, err := h.Setup(client, c.String("file"), c.StringSlice("allow-private"))
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("%s: %s", client.Title, plaintext.Line(path)))
	if c.Bool("undo") {
		return undoSetup(c, h, s)
	}
	return setUp(c, h, s, client)
}

func setUp(c *cli.Context, h *home.Home, s *install.Setup, client clientconfig.Client) error {
	steps, err := trySetup(c, h, s)
	if err != nil {
		return err
	}
	switch changes, err := s.Changes(c.Context, steps); {
	case err != nil:
		return err
	case !changes:
		console.Print(c, "There is nothing to change.")
		return nil
	case c.Bool("dry-run"):
		console.Print(c, "Nothing was changed.")
		return nil
	}
	if err := goAhead(c, "Change the file?"); err != nil {
		return err
	}
	exposed, err := s.Apply(c.Context, steps, person())
	for _, step := range steps {
		printDataNotes(c, map[string][]string{step.Key: step.DataNotes})
	}
	if err != nil {
		return err
	}
	undo := []string{"toolgate", "setup", client.Name, "--undo"}
	if c.IsSet("file") {
		undo = append(undo, "--file", c.String("file"))
	}
	console.Print(c, fmt.Sprintf("Done. Restart %s. `%s` puts the file back.", client.Title, console.Quote(undo...)))
	console.Print(c, "The rules are in "+h.Agents.Path(h.Agent())+". `toolgate approvals watch` shows the calls that ask.")
	for _, step := range steps {
		if step.Unconnected && step.Action != install.LeaveAlone {
			console.Print(c, fmt.Sprintf("%s works once you have run `%s`.", plaintext.Line(step.Key), step.ConnectCommand()))
		}
	}
	for _, key := range exposed {
		console.Print(c, fmt.Sprintf("A secret of %s is also elsewhere in the file, where it was left.", plaintext.Line(key)))
	}
	return nil
}

// trySetup shows what would become of each entry.
func trySetup(c *cli.Context, h *home.Home, s *install.Setup) ([]install.SetupStep, error) {
	values, err := givenValues(c)
	if err != nil {
		return nil, err
	}
	owner, err := h.Roster.Agent(h.Agent())
	if err != nil {
		return nil, err
	}
	steps, err := s.Plan(c.Context, values)
	if err != nil {
		return nil, err
	}
	if err := agreeToSteps(c, s, steps); err != nil {
		return nil, err
	}
	var tried []string
	for _, step := range steps {
		if step.Tried() {
			tried = append(tried, step.Key)
		}
	}
	if tried != nil {
		console.Tell(c, "Starting or contacting these servers, to list their tools: "+plaintext.Line(strings.Join(tried, ", ")))
	}
	if err := s.Try(c.Context, steps); err != nil {
		return nil, err
	}
	for _, step := range steps {
		if err := printStep(c, h, s, step, owner); err != nil {
			return nil, err
		}
	}
	if install.OverlapsMerged(steps) {
		console.Print(c, "The merged entry will offer the tools of those taken over a second time. Their own entries can then be deleted.")
	}
	return steps, nil
}

// agreeToSteps settles what each local server may reach, before any is started.
func agreeToSteps(c *cli.Context, s *install.Setup, steps []install.SetupStep) (err error) {
	unconfined := strings.FieldsFunc(strings.Join(c.StringSlice("unconfined"), ","), func(r rune) bool { return r == ',' })
	for _, name := range unconfined {
		if !slices.ContainsFunc(steps, func(step install.SetupStep) bool { return step.Key == name }) {
			return errors.New("--unconfined takes the name of an entry in the client's config")
		}
	}
	for i := range steps {
		if step := &steps[i]; step.Tried() && step.Spec.Reach != nil {
			step.Spec.Limits.Unconfined = slices.Contains(unconfined, step.Key)
			if step.Spec, err = s.Importer.Installs.Fill(step.Spec, nil); err == nil && !c.Bool("dry-run") {
				step.Spec, err = agreeToPlan(c, s.Importer.Installs, step.Spec)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func printStep(c *cli.Context, h *home.Home, s *install.Setup, step install.SetupStep, owner *agent.Agent) error {
	title := step.Key
	if step.Project != "" {
		title += " (in " + step.Project + ")"
	}
	console.Print(c, "  "+plaintext.Line(title)+": "+map[install.SetupAction]string{
		install.TakeOver: "take over as " + step.Spec.ID.Name, install.AddEntry: "add an entry", install.KeepEntry: "already gated", install.LeaveAlone: "leave alone",
		install.KeepMerged: "already gated, and serves all the agent's servers", install.DropEntry: "remove the entry, since its server is gone",
	}[step.Action])
	detail := func(text string) { console.Print(c, "    "+plaintext.Line(text)) }
	switch step.Action {
	case install.LeaveAlone:
		for line := range strings.SplitSeq(step.Reason, "\n") {
			detail(line)
		}
		if step.Installable() && len(step.Spec.Missing()) > 0 {
			detail("give it with --set " + step.ID + "." + step.Spec.Missing()[0].Name + "=VALUE or --set-file")
		} else if step.Spec.Reach != nil && strings.Contains(step.Reason, "to the toolgate command") {
			detail("that command is `toolgate import FILE --only " + step.Name + "`, with this file; then run setup again")
		}
		return nil
	case install.KeepMerged, install.DropEntry:
		return nil
	case install.TakeOver:
		give := func(more server.Limits) string { return h.ConfineCommand(step.Spec.ID, more) }
		for line := range strings.Lines(describeReach(step.Spec.Reach, give)) {
			if line = strings.TrimSpace(line); line != "" {
				detail(line)
			}
		}
		for _, note := range step.Preview().Notes {
			detail(note)
		}
	}
	if step.Unconnected {
		detail("it will need `" + step.ConnectCommand() + "`")
	}
	explanations, err := s.Verdicts(c.Context, step, owner)
	tools := map[policy.Verdict][]string{}
	for _, e := range explanations {
		tools[e.Verdict] = append(tools[e.Verdict], e.Tool)
	}
	if step.Action != install.KeepEntry && len(explanations) > 0 {
		detail(fmt.Sprintf("%d of %d tools run without asking", len(tools[policy.Allow]), len(explanations)))
		if asks := tools[policy.Ask]; asks != nil {
			detail("will now ask: " + strings.Join(asks, ", "))
		}
		if blocked := tools[policy.Block]; blocked != nil {
			detail("will be blocked: " + strings.Join(blocked, ", "))
		}
	}
	return err
}
