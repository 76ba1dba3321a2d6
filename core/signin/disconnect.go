package signin

import (
	"context"

	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
)

// Disconnection is what a disconnect did.
type Disconnection struct {
	// Dropped names what was deleted, in words for a person.
	Dropped []string
}

// Disconnect drops a server's credentials and keeps the server.
func (d *Desk) Disconnect(ctx context.Context, id server.ID, _ bool) (done Disconnection, err error) {
	var record server.Record
	err = d.Vault.Update(ctx, func(tx vault.Tx) error {
		if record, err = vault.Server(tx, id); err != nil {
			return err
		}
		if record.Remote != nil {
			record.Remote.Token, record.Remote.Headers = secret.Text{}, nil
			done.Dropped = []string{"the token and extra headers"}
		} else {
			record.Command.Env = nil
			done.Dropped = []string{"the environment values"}
		}
		record.Status, record.Updated = server.Disconnected, d.Now()
		return vault.Servers.Put(tx, id.Key(), record)
	})
	if err != nil {
		return Disconnection{}, err
	}
	return done, d.audit(audit.Disconnected, record)
}
