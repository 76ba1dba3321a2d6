package upstream

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// Probe shakes hands with a server and asks for its tools, since some check a
// token only then. Its error wraps the connection's, and may quote the server.
func Probe(ctx context.Context, dial func(context.Context, func(jsonrpc.Message)) (ports.Connection, error)) (instructions string, err error) {
	link := New(Config{Dial: dial, Client: NoClient{}, ToolsChanged: func() {}})
	defer link.Close()
	answer, err := link.Fetch(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, rawjson.Object{}))
	if answer.Code() == jsonrpc.CodeUnknownMethod { // a server with only prompts or resources
		err = nil
	}
	return link.Instructions(), err
}

// NoClient is the [Client] of a command that only has a request to make.
type NoClient struct{}

// Notify drops the notification.
func (NoClient) Notify(jsonrpc.Message) {}

// Ask answers a ping and refuses all else.
func (NoClient) Ask(_ context.Context, request jsonrpc.Message, done Done) {
	if request.Method == mcp.Ping {
		done(mcp.EmptyAnswer(request), nil)
		return
	}
	done(jsonrpc.Message{}, errors.New("there is no client to ask"))
}
