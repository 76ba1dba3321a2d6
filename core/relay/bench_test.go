package relay_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// instantServer answers every request at once, with a result that suits the handshake, a listing and a call.
type instantServer struct{ ports.Connection }

var instantResult = rawjson.Value(`{"protocolVersion":"2025-11-25","tools":[{"name":"put"}],"content":[]}`).Object()

func (instantServer) Send(jsonrpc.Message) {}
func (instantServer) Close()               {}

func (instantServer) Call(_ context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	reply.Done(jsonrpc.NewResult(request.ID, instantResult), nil)
}

// callingClient sends one call at a time for as long as the benchmark runs.
type callingClient struct {
	*testing.B
	frames  []ports.Frame
	answers chan []byte
}

func (c callingClient) Receive() ([]ports.Frame, error) {
	if answer, _ := jsonrpc.Parse(<-c.answers); answer.Failed {
		return nil, answer.Err()
	}
	if !c.Loop() {
		return nil, io.EOF
	}
	return c.frames, nil
}

func (c callingClient) Send(text []byte) error {
	c.answers <- text
	return nil
}

// BenchmarkCall measures a tool call through the relay, the gate and the link.
func BenchmarkCall(b *testing.B) {
	b.ReportAllocs()
	record := server.Record{ID: server.ID{Name: "depot"}, Status: server.Local, Command: new(server.Command)}
	config := gate.Config{
		Terms: gate.Fixed(record, agent.Agent{}), Now: time.Now,
		Dial: func(context.Context, server.Record, func(jsonrpc.Message)) (ports.Connection, error) {
			return instantServer{}, nil
		},
	}
	call := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"put","arguments":{}}}`)
	client := callingClient{B: b, frames: []ports.Frame{{Text: call}}, answers: make(chan []byte, 1)}
	client.answers <- nil
	if err := relay.Serve(b.Context(), client, relay.Through(config)); err != nil {
		b.Fatal(err)
	}
}
