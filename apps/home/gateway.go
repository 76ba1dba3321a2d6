package home

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/adapters/oauth/sso"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/adapters/web/dashboard"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

const originsVariable = "TOOLGATE_ALLOWED_ORIGINS"

// Accounts returns the home's users and tokens.
func (h *Home) Accounts() *accounts.Directory {
	book := accounts.New(h.Vault, h.Audit, time.Now)
	if h.Replicated() {
		book.UseSharedStore(h.database.CatchUp)
	}
	return book
}

// API returns what carries out the methods. It is made on first use, and touches no file.
func (h *Home) API() *admin.API {
	if h.api == nil {
		h.api = h.newAPI(h.Accounts())
	}
	return h.api
}

func (h *Home) newAPI(book *accounts.Directory) *admin.API {
	return admin.New(admin.Dependencies{
		Config: h.Config, Accounts: book, Vault: h.Vault, Agents: h.Agents, Pins: h.Pins, Inbox: h.Inbox,
		Servers: h.Servers, SignIn: h.SignIn, Audit: h.Audit, Tails: h.tails(), Now: time.Now,
		Gate: h.Gate, Launcher: sync.OnceValue(h.Launcher), Diagnose: h.examine, Notify: h.Announcer.Send, NewWebhookSecret: notify.NewSecret,
		Finder: sync.OnceValues(h.Finder), Fetcher: h.fetcher,
		Backups: admin.Backups{Archiver: h.Backups, Rotator: h.Rotator(), Open: h.OpenBackup, BeforeRestore: h.beginRestore, RemakeWorkspaces: h.RemakeWorkspaces},
		Wording: h.wording, Events: h.Events(), Work: h.work(), ParseConditions: tomlconfig.ParseConditions,
	})
}

func (h *Home) tails() stdio.Tails {
	return stdio.Tails{
		Dir:    filepath.Join(h.Dir, "stderr"),
		Sealer: func() (ports.Sealer, error) { return h.Vault.Sealer(context.Background(), "stderr") },
	}
}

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
	h.Config.Gateway.Listen = listen
	for text := range strings.FieldsSeq(strings.ReplaceAll(os.Getenv(originsVariable), ",", " ")) {
		origin, err := address.ParseOrigin(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", originsVariable, err)
		}
		h.Config.Gateway.AllowedOrigins = append(h.Config.Gateway.AllowedOrigins, origin)
	}
	book := h.Accounts()
	// Anybody may ask, so the store is opened only when it has changed.
	opens := vault.Watch(h.Vault, func(vault.Tx) (struct{}, error) { return struct{}{}, nil })
	options := web.Options{
		NewSealer: keyfile.NewSealer, Wording: h.wording,
		Settings: h.Config.Gateway, Accounts: book, API: h.newAPI(book), Log: h.Log,
		Ready: func(ctx context.Context) error {
			_, err := opens(ctx)
			return err
		},
	}
	if settings := h.Config.Gateway.SSO; settings.Issuer != "" {
		client, err := h.Client(secret.New(settings.Issuer), settings.AllowPrivate)
		if err != nil {
			return nil, err
		}
		options.SSO = &sso.Provider{Settings: settings, Client: client, Secret: book.SSOSecret}
	}
	server := web.New(options)
	server.AddWorker(options.API.WatchAudit)
	dashboard.Mount(server)
	h.mountEndpoint(server)
	h.mountEvents(server)
	return &Gateway{server: server, api: options.API, url: cmp.Or(options.Settings.PublicURL, "http://"+net.JoinHostPort(host, port))}, nil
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
