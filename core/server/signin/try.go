package signin

import (
	"context"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// ProbeRecord probes a remote server with no more than its record holds, and stores
// nothing. The error is a [*RequiredError] if the server wants other credentials.
func (k *Connector) ProbeRecord(ctx context.Context, record server.Record) error {
	_, err := k.probe(ctx, record, record.Remote.Token)
	return err
}

// StaticCredentials returns the credentials of a remote server that is not stored yet.
func StaticCredentials(remote *server.Remote) ports.Credentials { return &trial{token: remote.Token} }
