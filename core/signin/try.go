package signin

import (
	"context"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// Try probes a remote server with no more than its record holds, and stores
// nothing. The error is a [*Needed] if the server wants other credentials.
func (k *Keeper) Try(ctx context.Context, record server.Record) error {
	_, err := k.probe(ctx, record, record.Remote.Token)
	return err
}

// AsGiven returns the credentials of a remote server that is not stored yet.
func AsGiven(remote *server.Remote) ports.Credentials { return &trial{token: remote.Token} }
