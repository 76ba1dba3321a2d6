package gateway

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
)

func toolsCommand() *cli.Command {
	return &cli.Command{
		Name:      "tools",
		Usage:     "list tools with their effects and verdicts",
		ArgsUsage: "[SERVER]",
		Description: "A server that is named is asked for its tools. Without one, the agent's servers are shown\n" +
			"from their last listings, and only a server that has none is started.",
		Flags:       []cli.Flag{console.JSONFlag(), &cli.BoolFlag{Name: "stored", Usage: "use the last listing of a named server too"}},
		Subcommands: []*cli.Command{reviewCommand()},
		Action:      optionalArg(listTools),
	}
}

func listTools(c *cli.Context, h *home.Home, named string) error {
	names := []string{named}
	if named == "" {
		records, err := h.Roster.Servers(c.Context, h.Agent())
		if err != nil {
			return err
		}
		names = nil
		for _, record := range records {
			names = append(names, record.Name)
		}
	}

	var rows []gate.Explanation
	var failures error
	for _, name := range names {
		explainer, err := explainerFor(c, h, name, named != "" && !c.Bool("stored"))
		rows, failures = append(rows, explainer.Tools()...), errors.Join(failures, err)
		if err == nil && explainer.Unmatched() != nil {
			console.Tell(c, fmt.Sprintf("Check the spelling in %s: its rules name tools that %s does not list: %s.",
				h.Agents.Path(h.Agent()), name, strings.Join(explainer.Unmatched(), ", ")))
		}
	}
	if failures != nil && rows == nil {
		return failures
	}
	return errors.Join(failures, console.Table[gate.Explanation]{
		Headings: []string{"SERVER", "TOOL", "EFFECT", "VERDICT", "RULE"},
		Cells:    func(e gate.Explanation) []string { return []string{e.Server, e.Tool, effects(e), verdict(e), e.Rule} },
		Empty:    "No tools. `toolgate list` shows the servers.",
	}.Print(c, rows))
}

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:      "explain",
		Usage:     "show what the gate would do with a call, and which rule decides",
		ArgsUsage: "SERVER TOOL [JSON]",
		Flags:     []cli.Flag{console.JSONFlag()},
		Action:    withArgs(2, 3, explainCall),
	}
}

func explainCall(c *cli.Context, h *home.Home, args []string) error {
	arguments, err := readArguments(c, args[2])
	if err != nil {
		return err
	}
	explainer, err := explainerFor(c, h, args[0], false)
	if err != nil {
		return err
	}
	e := explainer.Call(args[1], arguments)
	if err := tellStanding(c, h, e.Server); err != nil {
		return err
	}
	if c.Bool("json") {
		return console.PrintJSON(c, e)
	}
	console.Print(c, fmt.Sprintf("Effect:   %s\nVerdict:  %s\nRule:     %s\nRules in: %s", effects(e), verdict(e), e.Rule, h.Agents.Path(h.Agent())))
	if !e.Listed {
		console.Tell(c, fmt.Sprintf("The server's last listing has no such tool; `toolgate tools %s` lists it again.", e.Server))
	}
	return nil
}

// tellStanding says what the rules alone do not show.
func tellStanding(c *cli.Context, h *home.Home, name string) error {
	config, err := h.Gate(server.ID{Agent: h.Agent(), Name: name}, nil)
	if err != nil {
		return err
	}
	terms, err := config.Terms(c.Context)
	if err != nil {
		return err
	}
	if owner := terms.Server.Owner; owner != "" {
		console.Tell(c, fmt.Sprintf("Agent %s borrows %s from %s, whose rules play no part in its calls.", h.Agent(), name, owner))
	}
	if terms.Paused {
		console.Tell(c, fmt.Sprintf("Agent %s is paused, so every call is refused until `toolgate agent resume %[1]s`.", h.Agent()))
	}
	return nil
}

func explainerFor(c *cli.Context, h *home.Home, name string, fresh bool) (e gate.Explainer, err error) {
	id, err := h.Server(name)
	if err != nil {
		return e, err
	}
	if _, err := h.Roster.Agent(id.Agent); err != nil {
		return e, err
	}
	config, err := h.Gate(id, nil)
	if err != nil {
		return e, err
	}
	return gate.Explain(c.Context, config, fresh)
}

func effects(e gate.Explanation) string {
	words := make([]string, len(e.Effects))
	for i, effect := range e.Effects {
		words[i] = effect.String()
	}
	return strings.Join(words, ", ")
}

func verdict(e gate.Explanation) string {
	text := e.Verdict.String()
	if e.Conditional {
		text += " (depends on arguments)"
	}
	if g := e.Standing; g != nil {
		text += fmt.Sprintf(", but approved by %s until %s (%s)", g.By, localTime(g.Until), g.ID)
	}
	return text
}
