package gateway

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
)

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
	id, err := h.Server(args[0])
	if err != nil {
		return err
	}
	arguments, err := readArguments(c, args[2])
	if err != nil {
		return err
	}
	if _, err := h.Roster.Agent(id.Agent); err != nil {
		return err
	}
	config, err := h.Gate(id, nil)
	if err != nil {
		return err
	}
	g := gate.New(config, &progressPrinter{c: c})
	defer g.Close()
	answer := g.Call(c.Context, mcp.NewToolCall(args[1], arguments))
	if err := answer.Err(); err != nil {
		return fmt.Errorf("%w (error %d)", err, answer.Code())
	}
	printResult(c, answer.Body)
	if answer.Body.Get("isError").IsTrue() {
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
		if text, err = console.ReadText(c.App.Reader, jsonrpc.MaxSize); err != nil {
			return nil, err
		}
	}
	if arguments, err = rawjson.Parse([]byte(text)); err == nil && !arguments.IsObject() {
		err = errors.New("this is no object")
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

// progressPrinter shows each progress message once, such as that a call waits for approval.
type progressPrinter struct {
	upstream.NoClient
	c    *cli.Context
	last atomic.Pointer[string]
}

func (p *progressPrinter) Notify(m jsonrpc.Message) {
	message, _ := m.Body.Get("message").Text()
	if m.Method != mcp.Progress || message == "" {
		return
	}
	if last := p.last.Swap(&message); last == nil || *last != message {
		console.Tell(p.c, plaintext.Line(message))
	}
}
