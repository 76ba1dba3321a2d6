package gateway

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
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
	tools, failures := administer(c, h, admin.ToolList, admin.ToolQuery{Agent: console.Agent(c), Server: named, Refresh: named != "" && !c.Bool("stored")})
	for _, listing := range tools.Servers {
		if len(listing.Unmatched) > 0 {
			console.Tell(c, fmt.Sprintf("Check the spelling in %s: its rules name tools that %s does not list: %s.",
				h.AgentFile(console.Agent(c)), listing.Server, strings.Join(listing.Unmatched, ", ")))
		}
	}
	var rows []admin.Explanation
	for _, tool := range tools.Tools {
		rows = append(rows, tool.Explanation)
	}
	if failures != nil && rows == nil {
		return failures
	}
	return errors.Join(failures, console.Table[admin.Explanation]{
		Headings: []string{"SERVER", "TOOL", "EFFECT", "VERDICT", "RULE", "EFFECT FROM"},
		Cells: func(e admin.Explanation) []string {
			from := strings.TrimSpace(e.EffectFrom + " " + e.Profile)
			if e.Unrecognised {
				from += " (unrecognised change)"
			}
			return []string{e.Server, e.Tool, effects(e), verdict(e), e.Rule, from}
		},
		Empty: "No tools. `toolgate list` shows the servers.",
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
	explained, err := administer(c, h, admin.PolicyExplain, admin.ToolRequest{Agent: console.Agent(c), Server: args[0], Tool: args[1], Arguments: arguments})
	if err != nil {
		return err
	}
	e := explained.Explanation
	if explained.SharedBy != "" {
		console.Tell(c, fmt.Sprintf("Agent %s borrows %s from %s, whose rules play no part in its calls.", console.Agent(c), e.Server, explained.SharedBy))
	}
	if explained.AgentPaused {
		console.Tell(c, fmt.Sprintf("Agent %s is paused, so every call is refused until `toolgate agent resume %[1]s`.", console.Agent(c)))
	}
	if c.Bool("json") {
		return console.PrintJSON(c, e)
	}
	console.Print(c, fmt.Sprintf("Effect:   %s\nFrom:     %s\nVerdict:  %s\nRule:     %s\nRules in: %s",
		effects(e), e.EffectSource(), verdict(e), e.Rule, h.AgentFile(console.Agent(c))))
	if !e.Listed {
		console.Tell(c, fmt.Sprintf("The server's last listing has no such tool; `toolgate tools %s` lists it again.", e.Server))
	}
	return nil
}

func effects(e admin.Explanation) string {
	words := make([]string, len(e.Effects))
	for i, effect := range e.Effects {
		words[i] = effect.String()
	}
	if len(e.DependsOn) > 0 { // A guess takes the names from the server's schema.
		return strings.Join(words, ", ") + " (depends on " + plaintext.Line(strings.Join(e.DependsOn, ", ")) + ")"
	}
	return strings.Join(words, ", ")
}

func verdict(e admin.Explanation) string {
	text := e.Verdict.String()
	if e.Conditional {
		text += " (depends on arguments)"
	}
	if g := e.Standing; g != nil {
		text += fmt.Sprintf(", but approved by %s until %s (%s)", g.By, localTime(g.Until), g.ID)
	}
	if after := e.AfterReading(); after != "" && e.Standing != nil {
		text += "; " + after
	} else if after != "" {
		text += ", but " + after
	}
	return text
}

func callCommand() *cli.Command {
	return &cli.Command{
		Name:        "call",
		Usage:       "call a tool through the gate, as the agent would",
		ArgsUsage:   "SERVER TOOL [JSON]",
		Description: "JSON is an object of arguments, or - to read it from stdin.",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action:      withArgs(2, 3, callTool),
	}
}

func callTool(c *cli.Context, h *home.Home, args []string) error {
	arguments, err := readArguments(c, args[2])
	if err != nil {
		return err
	}
	c.Context = home.InParentSession(c.Context, "")
	called, err := administer(c, h, admin.ToolCall, admin.ToolRequest{
		Agent: console.Agent(c), Server: args[0], Tool: args[1], Arguments: arguments, OnProgress: progressPrinter(c),
	})
	if failure, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return fmt.Errorf("%w (error %d)", err, failure.Code)
	} else if err != nil {
		return err
	}
	printResult(c, called.Result.Object())
	if called.Result.Get("isError").IsTrue() {
		return errors.New("the result is marked as an error")
	}
	return nil
}

// readArguments returns nil if none were given.
func readArguments(c *cli.Context, text string) (arguments rawjson.Value, err error) {
	switch text {
	case "":
		return nil, nil
	case "-":
		if text, err = plaintext.Read(c.App.Reader, jsonrpc.MaxSize); err != nil {
			return nil, err
		}
	}
	if arguments, err = rawjson.Parse([]byte(text)); err == nil && !arguments.IsObject() {
		err = errors.New("this is not an object")
	}
	if err != nil {
		return nil, fmt.Errorf(`the arguments must be one JSON object, as in '{"name":"value"}': %w`, err)
	}
	return arguments, nil
}

// printResult shows a result that is only text as that text, and any other as JSON.
func printResult(c *cli.Context, result rawjson.Object) {
	var texts []string
	blocks := result.Get("content").Elements()
	for _, block := range blocks {
		if text, ok := block.Get("text").Text(); ok {
			texts = append(texts, strings.TrimSuffix(text, "\n"))
		}
	}
	if c.Bool("json") || len(texts) == 0 || len(texts) < len(blocks) {
		texts = []string{plaintext.JSON(result.Value())}
	}
	console.Print(c, strings.Join(texts, "\n"))
}

// progressPrinter prints each progress message that differs from the one before it.
func progressPrinter(c *cli.Context) func(message string) {
	var previous atomic.Pointer[string]
	return func(message string) {
		if last := previous.Swap(&message); last == nil || *last != message {
			console.Tell(c, plaintext.Line(message))
		}
	}
}
