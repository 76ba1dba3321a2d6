package home

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/oauth/sso"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/adapters/web/dashboard"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Gateway is the [http.Handler] that the serve command runs: the agents' MCP
// endpoints, the dashboard, the API, and the addresses for OAuth and events. It
// must be mounted at the root of its host.
type Gateway struct {
	server *web.Server
	api    *admin.API
	url    string
}

// Gateway returns the handler for a server that listens at listen, such as
// "127.0.0.1:8080". It starts nothing: call [Gateway.Run] or [Gateway.Serve].
func (h *Home) Gateway(listen string) (*Gateway, error) {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, err
	} else if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	settings := h.Config
	settings.Gateway.Listen = listen
	for text := range strings.FieldsSeq(strings.ReplaceAll(os.Getenv(originsVariable), ",", " ")) {
		origin, err := address.ParseOrigin(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", originsVariable, err)
		}
		settings.Gateway.AllowedOrigins = append(slices.Clip(settings.Gateway.AllowedOrigins), origin)
	}
	h.storage.audit.log.Store(&h.Log)
	h.storage.live.inGateway.Store(true)
	users := h.storage.accounts()
	api := h.newAPI(settings, users, h.isDesktop(settings.Gateway))
	// Anybody may ask whether the gateway is ready, so the store is opened only when it has changed.
	openStore := vault.Watch(h.storage.vault, func(vault.Tx) (struct{}, error) { return struct{}{}, nil })
	options := web.Options{
		Settings: settings.Gateway, Accounts: users, API: api, Log: h.Log, NewSealer: keyfile.NewSealer, Wording: commandline.WordRemedy,
		Ready: func(ctx context.Context) error {
			if _, err := openStore(ctx); err != nil {
				return err
			}
			return h.storage.writable()
		},
		Writable: h.storage.diskWritable,
	}
	if settings.Gateway.SSO.Issuer != "" {
		if options.SSO, err = h.singleSignOn(users); err != nil {
			return nil, err
		}
	}
	server := web.New(options)
	server.AddWorker(api.WatchProblems)
	server.MCP(h.gates.endpoint())
	dashboard.Mount(server)
	h.automation.mount(server, h.Log)
	return &Gateway{server: server, api: api, url: cmp.Or(settings.Gateway.PublicURL, "http://"+net.JoinHostPort(host, port))}, nil
}

func (h *Home) singleSignOn(users *accounts.Directory) (*sso.Provider, error) {
	settings := h.Config.Gateway.SSO
	client, err := h.network.client(secret.New(settings.Issuer), settings.AllowPrivate)
	clientSecret := func(ctx context.Context) (secret.Text, error) {
		return users.UseSSOSecret(ctx, settings)
	}
	return &sso.Provider{Settings: settings, Client: client, Secret: clientSecret}, err
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.server.ServeHTTP(w, r) }

// Run does the gateway's background work, such as events and autopilot, for a
// program that serves the handler itself. When ctx ends it closes the open streams,
// so that [http.Server.Shutdown] can finish, and returns once that work has stopped.
func (g *Gateway) Run(ctx context.Context) { g.server.Run(ctx) }

// Serve is [Gateway.Run] together with an HTTP server on the listener. When ctx
// ends, it lets the requests under way finish.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	return g.server.Serve(ctx, listener)
}

// SetupLink returns a link that makes whoever opens it the first administrator,
// or "" if there is one already. It works once, for a day.
func (g *Gateway) SetupLink(ctx context.Context) (string, error) {
	first, err := admin.FirstAdminCheck.Call(ctx, g.api, accounts.Local("gateway"), admin.None{})
	if err != nil || first.SetupCode.IsZero() {
		return "", err
	}
	return g.url + web.SetupPath + "?code=" + first.SetupCode.Reveal(), nil
}
