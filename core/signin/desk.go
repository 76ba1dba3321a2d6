// Package signin connects remote servers and keeps them signed in.
package signin

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

// Desk is where sign-ins are begun, completed, renewed and ended. It keeps
// nothing in memory, so any number of them may share a home.
type Desk struct {
	Vault *vault.Vault
	Locks ports.Locks
	Audit ports.AuditLog
	Now   func() time.Time
	// Probe shakes hands with a server and lists its tools. It wraps the errors
	// of the credentials that it is given.
	Probe func(context.Context, server.Record, ports.Credentials) error
}

func (d *Desk) load(ctx context.Context, id server.ID) (record server.Record, err error) {
	err = d.Vault.View(ctx, func(tx vault.Tx) error {
		record, _, err = vault.Servers.Get(tx, id.Key())
		return err
	})
	return record, err
}

func (d *Desk) audit(event audit.Event, r server.Record) error {
	entry := audit.Record{Event: event, Agent: r.Agent, Server: r.Name}
	if r.Remote != nil {
		entry.Host, entry.Auth = r.Remote.Host(), string(r.Remote.Auth)
	}
	return d.Audit.Append(entry)
}
