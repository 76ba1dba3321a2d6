package signin

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

// Credentials signs the requests of a connection that was dialled with this
// record. They follow the stored record for as long as its URL is the same.
func (d *Desk) Credentials(dialled server.Record) ports.Credentials {
	return &credentials{dialled: dialled, stored: vault.WatchServer(d.Vault, dialled.ID)}
}

type credentials struct {
	trial
	dialled server.Record
	stored  func(context.Context) (server.Record, error)
}

func (c *credentials) Token(ctx context.Context) (secret.Text, error) {
	record, err := c.stored(ctx)
	if err != nil {
		return secret.Text{}, err
	}
	if record.Remote == nil || !record.Remote.URL.Equal(c.dialled.Remote.URL) {
		return secret.Text{}, fmt.Errorf("server %s has moved to another address: call again", record.Name)
	}
	if err := record.Usable(); err != nil {
		return secret.Text{}, err
	}
	return record.Remote.Token, nil
}
