package gate_test

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// This gate asks the program's own approver before a tool deletes anything.
func Example() {
	rules := policy.Policy{Rules: []policy.Rule{{Effect: policy.Delete, Verdict: policy.Ask}}}
	g := gate.New(gate.Config{
		Terms: gate.Fixed(server.Record{ID: server.ID{Name: "notes"}, Status: server.Connected}, agent.Agent{Policy: rules}),
		Dial:  dialNotes, // stdio.Dial starts a real one
		Approve: func(_ context.Context, call approval.Call) (bool, error) {
			return call.Arguments.Get("folder").Is("drafts"), nil
		},
		Now: time.Now,
	}, upstream.NoClient{})
	defer g.Close()

	for _, arguments := range []string{`{"folder":"drafts"}`, `{"folder":"taxes"}`} {
		answer := g.Call(context.Background(), mcp.NewToolCall("delete_notes", rawjson.Value(arguments)))
		fmt.Println(string(answer.Body.Value()))
	}
	// Output:
	// {"content":[]}
	// {"code":-32003,"message":"refused by Toolgate: ask effect delete: the approver said no","data":{"reason":"ask effect delete: the approver said no"}}
}

// notes is a server within the process.
type notes struct{}

func dialNotes(context.Context, server.Record, func(jsonrpc.Message)) (ports.Connection, error) {
	return notes{}, nil
}

func (notes) Call(_ context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	result := map[string]string{
		"server/discover": `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`,
		"tools/list":      `{"tools":[{"name":"delete_notes","inputSchema":{"type":"object"}}]}`,
		"tools/call":      `{"content":[]}`,
	}[request.Method]
	reply.Done(mcp.Answer(request, rawjson.Value(result).Object()), nil)
}

func (notes) Send(jsonrpc.Message) {}
func (notes) Listen()              {}
func (notes) Close()               {}
