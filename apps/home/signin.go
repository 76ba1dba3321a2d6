package home

import (
	"context"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/ports"
)

func (h *Home) wireSignIn() {
	h.SignIn = &signin.Connector{
		Vault: h.Vault, Locks: h.Store, Audit: h.Audit, Now: time.Now, Probe: h.probe, OnConnected: h.rememberInstructions,
		Provider: oauthhttp.New(func(r *server.Remote) (*http.Client, error) { return h.Client(r.URL, r.AllowPrivate) }),
		OnSignInNeeded: func(id server.ID) {
			if id.Agent != "" { // a standalone bridge signs in again by itself
				h.Announcer.SignInNeeded(id)
			}
		},
	}
}

func (h *Home) probe(ctx context.Context, record server.Record, credentials ports.Credentials) (instructions string, err error) {
	return upstream.Probe(ctx, func(_ context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
		return h.dialRemote(record, credentials, receive)
	})
}
