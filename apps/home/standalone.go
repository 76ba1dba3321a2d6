package home

import (
	"context"
	"net/http"
	"net/url"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/adapters/safehttp/extrahttp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/relay/bridge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/ports"
)

// URLOptions is a remote server as a bridge's command line gives it.
type URLOptions struct {
	// Server lacks the parts that the home supplies.
	Server    bridge.Config
	URL       *url.URL // if plain http, the user has accepted that
	Transport mcphttp.Transport
	Extra     extrahttp.Options
	Network   safehttp.Options
}

// RelayURL serves the client on stdin and stdout from a server that is not stored.
func (h *Home) RelayURL(ctx context.Context, typed URLOptions) error {
	id := typed.Server.ID
	config, err := h.Gate(id, &server.Record{ID: id})
	if err != nil {
		return err
	}
	if id.Agent != "" {
		if _, err := h.Servers.Settings.Agent(id.Agent); err != nil {
			return err
		}
	}
	client, err := h.typedClient(typed)
	if err != nil {
		return err
	}
	h.SignIn.Provider = oauthhttp.New(func(*server.Remote) (*http.Client, error) { return client, nil })

	own := typed.Server
	own.SignIn = h.SignIn
	if typed.Extra.Command != nil {
		own.DynamicHeaders = typed.Extra.Command.Headers
	}
	remote := bridge.New(own)
	defer remote.Close()

	options := mcphttp.Options{
		Client: extrahttp.Wrap(client, &own.Remote, typed.Extra), Remote: &own.Remote, Credentials: remote, Log: h.Log, Transport: typed.Transport,
	}
	config.Dial = func(_ context.Context, _ server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		return remote.Wrap(mcphttp.Dial(options, receive)), nil
	}
	config.Terms = remote.Terms(config.Terms, config.Lane)
	return h.serveStdio(ctx, config)
}

func (h *Home) typedClient(typed URLOptions) (*http.Client, error) {
	typed.Network.CAFile = h.Config.Network.CAFile
	h.HTTP = safehttp.New(typed.Network)
	remote := &typed.Server.Remote
	if address.IsCleartextRemote(typed.URL) {
		return h.HTTP.PlainClient(typed.URL, remote.AllowPrivate)
	}
	return h.Client(remote.URL, remote.AllowPrivate)
}
