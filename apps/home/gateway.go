package home

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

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
		Installer: h.Installer(), SignIn: h.SignIn, Audit: h.Audit, Tails: h.tails(), Now: time.Now,
		Gate: h.Gate, Launcher: sync.OnceValue(h.Launcher), Diagnose: h.examine, AgentFiles: h.Agents, Notify: h.Announcer.Send, NewWebhookSecret: notify.NewSecret,
		Finder: sync.OnceValues(h.Finder), Fetcher: func(allowPrivate []string) ports.Fetcher { return h.Importer(allowPrivate).Fetcher },
		Events: h.Events(), Work: h.work(), ParseConditions: tomlconfig.ParseConditions,
	})
}

func (h *Home) tails() stdio.Tails {
	return stdio.Tails{
		Dir:    filepath.Join(h.Dir, "stderr"),
		Sealer: func() (ports.Sealer, error) { return h.Vault.Sealer(context.Background(), "stderr") },
	}
}

// LogTo replaces the logger, also for the announcements. Call it before any is made.
func (h *Home) LogTo(log zerolog.Logger) {
	h.Log = log
	h.Announcer.Close()
	h.wireApprovals()
	h.Roster.Inbox = h.Inbox
}

// Gateway returns the HTTP server, with the dashboard.
func (h *Home) Gateway() (*web.Server, error) {
	h.place = place{} // the folder that it was started in is nobody's project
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
	dashboard.Mount(server)
	h.mountEndpoint(server)
	h.mountEvents(server)
	return server, nil
}
