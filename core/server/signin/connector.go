// Package signin connects remote servers and keeps them signed in.
//
// [Connector.Connect] probes a server before it stores anything, so a sign-in that
// fails or is abandoned leaves the stored server as it was. When a person has
// to consent, Connect returns a [Pending] with an address to show; any process
// of the home can then [Connector.Complete] or [Connector.Await] it. The package knows
// no terminal, browser or listener.
//
// [Connector.Credentials] renews a token one process at a time, and stores the
// answer before it does anything else. A process that dies between the
// provider's rotating a refresh token and that write loses the grant.
//
// Agents that borrow a server use and renew its owner's grant, under the
// owner's lock. Only the owner can connect or disconnect it.
//
// A server whose ID has no agent is a standalone bridge's own. It is stored
// apart from the agents' servers and shares nothing with them.
package signin

import (
	"context"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Connector begins, completes, renews and ends sign-ins. Any number
// of them may share a home.
type Connector struct {
	Vault    *vault.Vault
	Locks    ports.Locks
	Audit    ports.AuditLog
	Now      func() time.Time
	Provider ports.OpenOAuthProvider
	// Environment, if set, returns what gives live variables their values in this process.
	Environment func() server.Environment
	// Probe makes a handshake with a server and lists its tools.
	Probe func(context.Context, server.Record, ports.Credentials) (instructions string, err error)
	// RunHeaderCommand returns what a server's [server.HeaderCommand] prints.
	RunHeaderCommand func(context.Context, *server.Remote) ([]server.Header, error)
	// BeforeMove, if set, is called before an agent's server is stored with the address of another. It
	// deletes what held only for the earlier one, and returns that.
	BeforeMove func(context.Context, server.ID) ([]plan.Item, error)
	// OnConnected, if set, is given a server that has just been stored, and its unredacted instructions.
	OnConnected func(ctx context.Context, record server.Record, instructions string)
	// OnSignInNeeded, if set, is called by the one process that sets a server's
	// status to needs_sign_in. A request is waiting for it to return.
	OnSignInNeeded func(server.ID)

	// renewing is read-locked while a renewal is under way.
	renewing sync.RWMutex
	closed   bool
	unsaved  sync.Map // the spent grant's tokens -> *renewal
}

func (k *Connector) fill(record server.Record) server.Record {
	if k.Environment == nil {
		return record.Fill(nil)
	}
	return record.Fill(k.Environment())
}

// Close waits until the renewals under way are stored, and lets no other begin.
// A process must call it before it exits, or it may lose a rotated token.
func (k *Connector) Close() {
	k.renewing.Lock()
	defer k.renewing.Unlock()
	k.closed = true
	for _, held := range k.unsaved.Range {
		if r, ok := held.(*renewal); ok {
			_, _ = k.replaceGrant(context.Background(), r.id, r.spent, r.fresh) // a last try: its call has reported the store's failure
		}
	}
}

var standaloneServers = vault.ServerTable(vault.Declare[server.Record]("standalone_servers", vault.HomeOwned, vault.FromBackup).Holding(vault.ServerRows).Naming("sign-in of the bridge KEY"))

func tableOf(id server.ID) vault.ServerTable {
	if id.Agent == "" {
		return standaloneServers
	}
	return vault.Servers
}

// read gives the zero Record for a standalone server that never signed in.
func read(tx vault.Tx, id server.ID) (server.Record, error) {
	if id.Agent != "" {
		return vault.Server(tx, id)
	}
	record, _, err := standaloneServers.Get(tx, id.Key())
	return record, err
}

// Stored returns a server's record, or the zero Record if there is none.
func (k *Connector) Stored(ctx context.Context, id server.ID) (record server.Record, err error) {
	err = k.Vault.View(ctx, func(tx vault.Tx) error {
		record, _, err = tableOf(id).Get(tx, id.Key())
		return err
	})
	return record, err
}

// updateRecord stores a remote server again if it is still there and edit changes it.
// For a borrowed one, that is the owner's.
func (k *Connector) updateRecord(ctx context.Context, id server.ID, edit func(*server.Record) bool) (changed bool, err error) {
	err = k.Vault.Update(ctx, func(tx vault.Tx) error {
		record, _, err := tableOf(id).Get(tx, id.Key())
		if err == nil && record.Owner != "" {
			record, err = vault.Server(tx, record.OwnerID())
		}
		if changed = err == nil && record.Remote != nil && edit(&record); !changed {
			return err
		}
		return tableOf(id).Put(tx, record.Key(), record)
	})
	return changed && err == nil, err
}

// timeAfter returns the current time, but later than last even if the clock was set back:
// relays and pending sign-ins tell a change by Updated.
func (k *Connector) timeAfter(last time.Time) time.Time {
	if now := k.Now(); now.After(last) {
		return now
	}
	return last.Add(time.Nanosecond)
}

// LockGrant keeps every process from renewing the grant that a record holds,
// once a renewal under way is stored. It is for whoever moves the grant.
func LockGrant(ctx context.Context, locks ports.Locks, holder server.ID) (unlock func(), err error) {
	return locks.Lock(ctx, "grant/"+holder.Key())
}

// auditRecordBy returns the record of what a person has done.
func auditRecordBy(person string, event audit.Event, r server.Record, detail string) audit.Record {
	e := auditRecord(event, r, detail)
	e.By = person
	return e
}

func auditRecord(event audit.Event, r server.Record, detail string) audit.Record {
	e := audit.Record{Event: event, Agent: r.Agent, Server: r.Name, Detail: detail}
	if r.Remote != nil {
		e.Host, e.Auth = r.Remote.Host(), string(r.Remote.Auth)
	}
	return e
}
