package ports

import (
	"context"

	"github.com/toolgate/toolgate/core/oauth"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// OpenProvider gives the way to a remote server's OAuth provider, behind that
// server's address guard. It sends none of the server's extra headers.
type OpenProvider func(server.Record) (Provider, error)

// Provider makes OAuth requests, each within a bounded time. An answer other
// than the one asked for is an error that wraps an [*oauth.Failure]; any other
// error means that no answer came.
type Provider interface {
	Resource(ctx context.Context, address string) (oauth.Resource, error)
	Metadata(ctx context.Context, address string) (oauth.Metadata, error)
	Register(ctx context.Context, endpoint string, r oauth.Registration) (oauth.Client, error)
	Invite(ctx context.Context, deviceEndpoint string, t oauth.Terms) (oauth.Device, error)
	Token(ctx context.Context, t oauth.Terms, p oauth.Proof) (oauth.Tokens, error)
	// Revoke takes "access_token" or "refresh_token" as the kind.
	Revoke(ctx context.Context, t oauth.Terms, token secret.Text, kind string) error
}
