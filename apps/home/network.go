package home

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/adapters/registry/registryhttp"
	"github.com/toolgate/toolgate/adapters/runtimes"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/adapters/safehttp/extrahttp"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// network makes every outbound request, through the guarded HTTP client.
type network struct {
	clients *safehttp.Factory
	log     zerolog.Logger
}

// client returns the client for an address that an administrator gave.
func (n network) client(url secret.Text, allowPrivate []string) (*http.Client, error) {
	scope, err := address.NewScope(url.Reveal(), allowPrivate)
	if err != nil {
		return nil, err
	}
	return n.clients.Client(scope), nil
}

func (n network) dial(remote *server.Remote, credentials ports.Credentials, printed ports.PrintedHeaders, receive func(jsonrpc.Message)) (ports.Connection, error) {
	client, err := n.client(remote.URL, remote.AllowPrivate)
	if err != nil {
		return nil, err
	}
	client = extrahttp.Wrap(client, remote, extrahttp.Options{Printed: printed})
	return mcphttp.Dial(mcphttp.Options{Client: client, Remote: remote, Credentials: credentials, Log: n.log}, receive), nil
}

// fetcher gets the documents that are imported.
func (n network) fetcher(allowPrivate []string) ports.Fetcher {
	return registryhttp.Fetcher{Client: func(url secret.Text) (*http.Client, error) { return n.client(url, allowPrivate) }}
}

// registry returns the registry at the URL from config.toml. An administrator
// typed its host, which may therefore be on a private network.
func (n network) registry(url string) (ports.Registry, error) {
	var client *http.Client
	parsed, err := address.Parse(url)
	if err == nil {
		client, err = n.client(secret.New(url), address.TypedHostException(parsed))
	}
	if err != nil {
		return nil, fmt.Errorf("url under [registry] in config.toml: %w", err)
	}
	return registryhttp.New(client, url)
}

func (n network) model(endpoint agent.OpenAI, key secret.Text) (ports.Chat, error) {
	client, err := n.client(endpoint.BaseURL, endpoint.AllowPrivate)
	if err != nil {
		return nil, err
	}
	return runtimes.NewOpenAIChat(client, endpoint, key)
}

func newSignIn(s *storage, n network, notifier *notify.Notifier) *signin.Connector {
	return &signin.Connector{
		Vault: s.vault, Locks: s.store, Audit: s.audit, Now: time.Now, OnConnected: s.saveInstructions, RunHeaderCommand: extrahttp.RunStored,
		Environment: s.live.environment,
		Provider:    oauthhttp.New(func(r *server.Remote) (*http.Client, error) { return n.client(r.URL, r.AllowPrivate) }),
		Probe: func(ctx context.Context, record server.Record, credentials ports.Credentials) (string, error) {
			return upstream.Probe(ctx, func(_ context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
				return n.dial(record.Remote, credentials, nil, receive)
			})
		},
		OnSignInNeeded: func(id server.ID) {
			if id.Agent != "" { // a bridge to a URL signs in again by itself
				notifier.SignInNeeded(id)
			}
		},
	}
}

// retryUnsavedTokens keeps trying to save the refreshed tokens that a database outage has left in memory.
func retryUnsavedTokens(s *storage, signIn *signin.Connector) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var retrying sync.WaitGroup
	if s.database != nil {
		retrying.Go(func() { signIn.RetryUnsaved(ctx) })
	}
	return func() {
		cancel()
		retrying.Wait()
	}
}
