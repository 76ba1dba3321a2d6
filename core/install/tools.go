package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/pin"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/redact"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/upstream"
	"github.com/toolgate/toolgate/ports"
)

// firstStart allows for downloading a package or an image.
const firstStart = 5 * time.Minute

// Tools starts or contacts a plan's server once and returns its tools. It stores
// nothing, so for a hosted one Dial must be able to do without the store.
func (d *Desk) Tools(ctx context.Context, plan Plan) ([]rawjson.Object, error) {
	record, err := d.prepare(&plan, "", false)
	if err != nil {
		return nil, err
	}
	return d.list(ctx, record)
}

// list goes past the gate, which would pin what it sees.
func (d *Desk) list(ctx context.Context, record server.Record) (tools []rawjson.Object, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, firstStart+time.Minute, errors.New("it did not list its tools in time"))
	defer cancel()
	link := upstream.New(upstream.Config{
		Dial: func(ctx context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
			return d.Dial(ctx, record, receive)
		},
		Client: upstream.Nobody{}, ToolsChanged: func() {}, StartTimeout: firstStart,
	})
	defer link.Close()
	seen, size, secrets := map[string]bool{}, 0, record.Secrets()
	err = mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		answer, err := link.Fetch(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, params))
		if size += len(answer.Raw); size > jsonrpc.MaxSize {
			return nil, fmt.Errorf("its tool list is larger than %d MiB", jsonrpc.MaxSize>>20)
		}
		for _, raw := range answer.Body.Get("tools").Elements() {
			tool := redact.ScrubJSON(raw, secrets).Object() // as the gate pins it
			if name, _ := tool.Get("name").Text(); name != "" && !seen[name] && tool.Exact("name", "annotations") == nil {
				seen[name], tools = true, append(tools, tool)
			}
		}
		return answer.Body, err
	})
	if answer, ok := errors.AsType[*jsonrpc.Error](err); err == nil || ok && answer.Code == jsonrpc.CodeUnknownMethod {
		return tools, nil
	}
	return nil, fmt.Errorf("%w: %s", ErrNoStart, redact.Scrub(err.Error(), record.Sensitive()))
}

func (d *Desk) pin(ctx context.Context, id server.ID, tools []rawjson.Object) error {
	owner, err := d.Agents.Get(id.Agent)
	if err != nil {
		return err
	}
	definitions := make([]pin.Definition, len(tools))
	for i, tool := range tools {
		definitions[i] = pin.Read(tool)
	}
	return d.Pins.Observe(ctx, id, definitions, true, true, owner.StrictPinning)
}
