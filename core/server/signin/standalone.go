package signin

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// standaloneFailures tells the bridges that waited for another's sign-in how it ended.
var standaloneFailures = vault.Declare[standaloneFailure]("standalone_failures", vault.HomeOwned, vault.KeepCurrent)

type standaloneFailure struct {
	At       time.Time        `json:"at"`
	Cause    string           `json:"cause"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
}

// forAddressCheck returns the record whose URL the address checks are to use. A standalone bridge's
// user may have accepted plain http to the server, which its provider does not inherit.
func forAddressCheck(record server.Record) server.Record {
	if u, err := address.Parse(record.Remote.URL.Reveal()); err == nil && record.Agent == "" && address.IsCleartextRemote(u) {
		remote := *record.Remote
		remote.URL, record.Remote = secret.New(address.AsHTTPS(u).String()), &remote
	}
	return record
}

// WithSignInLock runs signIn while no other process signs in to that standalone server.
// If one fails meanwhile, its failure is remarked instead, so that a person who
// has said no is not asked again by each copy. If a process is stopped, the next one signs in.
func (k *Connector) WithSignInLock(ctx context.Context, id server.ID, signIn func() error) error {
	last := func() (failure standaloneFailure, err error) {
		err = k.Vault.View(ctx, func(tx vault.Tx) error {
			failure, _, err = standaloneFailures.Get(tx, id.Key())
			return err
		})
		return failure, err
	}
	before, err := last()
	if err != nil {
		return err
	}
	unlock, err := k.Locks.Lock(ctx, "sign-in/"+id.Key())
	if err != nil {
		return err
	}
	defer unlock()
	switch since, err := last(); {
	case err != nil:
		return err
	case since.At.After(before.At):
		return failureOf(since.Cause, since.Remedies)
	}
	failure := signIn()
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	return errors.Join(failure, k.Vault.Update(ctx, func(tx vault.Tx) error {
		return standaloneFailures.Put(tx, id.Key(), standaloneFailure{At: k.timeAfter(before.At), Cause: problem.Message(failure), Remedies: problem.Remedies(failure)})
	}))
}

// WatchAnyStandalone returns a function that tells cheaply whether any standalone
// bridge has signed in.
func (k *Connector) WatchAnyStandalone() func(context.Context) (bool, error) {
	return vault.Watch(k.Vault, func(tx vault.Tx) (bool, error) { return len(standaloneServers.Keys(tx, "")) > 0, nil })
}

// Standalone returns the records of the standalone bridges.
func (k *Connector) Standalone(ctx context.Context) (records []server.Record, err error) {
	err = k.Vault.View(ctx, func(tx vault.Tx) error {
		records, err = standaloneServers.List(tx, "")
		return err
	})
	return records, err
}

// Forget is [Connector.Disconnect] for a standalone server, of which nothing is kept.
func (k *Connector) Forget(ctx context.Context, name string, revoke bool) (Disconnection, error) {
	id := server.ID{Name: name}
	done, err := k.Disconnect(ctx, id, revoke, "")
	if !audit.Done(err) && done.Revocation != Failed {
		return done, err
	}
	return done, errors.Join(err, k.Vault.Update(ctx, func(tx vault.Tx) error {
		if record, _, err := standaloneServers.Get(tx, id.Key()); err != nil || record.Status != server.Disconnected {
			return err // a running bridge has signed in again
		}
		return errors.Join(standaloneServers.Delete(tx, id.Key()), standaloneFailures.Delete(tx, id.Key()))
	}))
}

// Watch returns a function that gives a standalone server's record cheaply, or
// the zero Record while it has none.
func (k *Connector) Watch(id server.ID) func(context.Context) (server.Record, error) {
	return vault.Watch(k.Vault, func(tx vault.Tx) (server.Record, error) { return read(tx, id) })
}
