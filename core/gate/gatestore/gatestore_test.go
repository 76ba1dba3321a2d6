package gatestore_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// answering is a connection whose results come from a function.
type answering func() rawjson.Object

func (a answering) Call(_ context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	go reply.Done(jsonrpc.NewResult(request.ID, a()), nil)
}
func (answering) Send(jsonrpc.Message) {}
func (answering) Listen()              {}
func (answering) Close()               {}

// noAgent makes a gate a transparent relay, which does not read its terms in the background.
type noAgent struct{ ports.Agents }

func (noAgent) Get(string) (*agent.Agent, error) { return nil, nil }

func TestATokenThatIsRenewedDuringACallIsRedactedFromItsAnswer(t *testing.T) {
	h, token := newHome(t), "the-first-access-token"
	store := func() {
		remote := &server.Remote{URL: secret.New("https://files.test/mcp"), Auth: server.AuthOAuth}
		remote.OAuth.Grant = &oauth.Grant{Access: secret.New(token)}
		must(t, h.vault.Update(t.Context(), func(tx vault.Tx) error {
			return vault.Servers.Put(tx, files.Key(), server.Record{ID: files, Status: server.Connected, Remote: remote})
		}))
	}
	store()
	renewing := false
	connection := answering(func() rawjson.Object {
		if renewing {
			token = "the-second-access-token"
			store()
		}
		return rawjson.Value(`{"protocolVersion":"2025-11-25","capabilities":{},"echoed":"` + token + `"}`).Object()
	})
	terms, reads := gatestore.Terms(h.vault, noAgent{}, files, nil), 0
	g := gate.New(gate.Config{
		Terms: func(ctx context.Context) (gate.Terms, error) {
			reads++
			return terms(ctx)
		},
		Dial: func(context.Context, server.Record, func(jsonrpc.Message)) (ports.Connection, error) {
			return connection, nil
		},
		Pins: h.Pins, Now: time.Now,
	}, upstream.NoClient{})
	defer g.Close()
	call := func(method, params string) {
		t.Helper()
		answer := g.Call(t.Context(), jsonrpc.NewRequest(jsonrpc.NewID(), method, rawjson.Value(params).Object()))
		if text := string(answer.Raw); strings.Contains(text, token) || !strings.Contains(text, "REDACT:CREDENTIAL") {
			t.Fatalf("the answer is %s", text)
		}
	}
	call(mcp.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	g.Notify(t.Context(), jsonrpc.NewNotification(mcp.Initialized, nil))

	reads = 0
	call(mcp.CallTool, `{"name":"echo"}`)
	equal(t, 1, reads)
	renewing = true
	call(mcp.CallTool, `{"name":"echo"}`)
}
