package gated

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Client lists and calls a server's tools through the gate. It is safe for concurrent use.
type Client struct {
	gate    *gate.Gate
	invalid error // what is wrong with the Config
}

// Tool is a tool that the rules let a caller use, at least with some arguments.
type Tool struct {
	Name, Description string
	// InputSchema is the JSON Schema of the tool's arguments.
	InputSchema json.RawMessage
}

// Result is what a tool returned.
type Result struct {
	// Text joins the result's blocks of text, with a line break between them.
	Text string
	// IsError is set if the tool ran and reports that it failed.
	IsError bool
	// JSON is the whole result, with any images and structured content.
	JSON json.RawMessage
}

// RefusedError is the error for a request that the gate refused, or whose answer it withheld.
type RefusedError struct {
	// Reason names the rule, and for a call that needed approval says why it got none.
	Reason string
}

func (e *RefusedError) Error() string { return "refused by Toolgate: " + e.Reason }

// NewClient starts nothing. If the config is invalid, every method returns that
// error. The caller must Close the client.
func NewClient(config Config) *Client {
	settings, err := config.gateConfig()
	return &Client{gate: gate.New(settings, upstream.NoClient{}), invalid: err}
}

// ListTools returns the server's tools, without those that the rules block.
func (c *Client) ListTools(ctx context.Context) ([]Tool, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	kind, _ := mcp.ListOf(mcp.ListTools)
	all, err := c.gate.List(ctx, kind, jsonrpc.Message{})
	if err != nil {
		return nil, typedError(ctx, err)
	}
	visible, err := c.gate.Visible(ctx, all)
	if err != nil {
		return nil, typedError(ctx, err)
	}
	tools := make([]Tool, len(visible))
	for i, tool := range visible {
		tools[i].Name, _ = tool.Get("name").Text()
		tools[i].Description, _ = tool.Get("description").Text()
		tools[i].InputSchema = json.RawMessage(tool.Get("inputSchema"))
	}
	return tools, nil
}

// CallTool calls a tool, and waits for the approver if a rule asks for that.
// The arguments are nil, or any value that encoding/json writes as an object.
//
// The error is a [*RefusedError] if the gate refused, and ctx's cause if ctx
// ended first. A failure of the server or the connection is a [*jsonrpc.Error].
func (c *Client) CallTool(ctx context.Context, name string, arguments any) (Result, error) {
	text, err := json.Marshal(arguments)
	if err := cmp.Or(c.invalid, err); err != nil {
		return Result{}, err
	}
	object, err := rawjson.Parse(text)
	if err != nil {
		return Result{}, fmt.Errorf("the arguments: %w", err)
	} else if object.IsNull() {
		object = nil
	}
	answer := c.gate.Call(ctx, mcp.NewToolCall(name, object))
	if err := answer.Err(); err != nil {
		return Result{}, typedError(ctx, err)
	}
	var texts []string
	for _, block := range answer.Body.Get("content").Elements() {
		if text, ok := block.Get("text").Text(); ok {
			texts = append(texts, text)
		}
	}
	return Result{Text: strings.Join(texts, "\n"), IsError: answer.Body.Get("isError").IsTrue(), JSON: json.RawMessage(answer.Body.Value())}, nil
}

// Close fails the calls under way and stops the server.
func (c *Client) Close() { c.gate.Close() }

// typedError turns the gate's JSON-RPC error into one that errors.Is and errors.As can tell apart.
func typedError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure, ok := errors.AsType[*jsonrpc.Error](err); ok && failure.Code == mcp.CodeRefused {
		if reason, given := failure.Data.Get("reason").Text(); given { // a server may use the code for something else
			return &RefusedError{Reason: reason}
		}
	}
	return err
}
