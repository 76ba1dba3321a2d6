package mcphttp_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers"
	"github.com/toolgate/toolgate/ports"
)

func dialLoopback(t testing.TB, url string, receive func(jsonrpc.Message)) ports.Connection {
	scope, err := address.NewScope(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	c := mcphttp.Dial(mcphttp.Options{Client: safehttp.New(safehttp.Options{}).Client(scope), Remote: &server.Remote{URL: secret.New(url)}}, receive)
	t.Cleanup(c.Close)
	return c
}

func TestServerEverythingSamplesOverBothTransports(t *testing.T) {
	const (
		initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"sampling":{}},"clientInfo":{"name":"test","version":"1"}}}`
		sample     = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"trigger-sampling-request","arguments":{"prompt":"hi"}}}`
		sampling   = `{"role":"assistant","model":"m","content":{"type":"text","text":"from the client"}}`
	)
	for mode, path := range map[string]string{"streamableHttp": "/mcp", "sse": "/sse"} {
		t.Run(mode, func(t *testing.T) {
			url := peers.Start(t, peers.Everything.Command(t, mode)).URL + path
			r := &testConn{t: t}
			r.Connection = dialLoopback(t, url, func(m jsonrpc.Message) {
				if m.Method == mcp.Sample {
					r.Send(jsonrpc.NewResult(m.ID, rawjson.Value(sampling).Object()))
				}
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if got := <-r.start(ctx, discover); errors.Is(got.err, mcp.ErrUnreachable) || strings.Contains(got.text, `"result"`) {
				t.Fatalf("discover got %v", got)
			}
			if got := <-r.start(ctx, initialize); !strings.Contains(got.text, "serverInfo") {
				t.Fatalf("initialize got %v", got)
			}
			r.Listen()
			r.Send(parse(t, initialized))
			if got := <-r.start(ctx, sample); !strings.Contains(got.text, "from the client") {
				t.Errorf("the call got %v", got)
			}
		})
	}
}
