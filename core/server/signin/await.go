package signin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/vault"
)

const (
	// lookInterval is how often a waiter asks whether the store has changed.
	lookInterval = 50 * time.Millisecond
	// completionTime is how long past its expiry a sign-in that was answered may take.
	completionTime = 3 * time.Minute
	// slowdownStep is what RFC 8628 adds to the pause between polls on request.
	slowdownStep = 5 * time.Second
)

// Await waits until a pending sign-in has ended, in whichever process, and says
// how. For the device grant it is what polls the provider. If ctx ends first,
// the sign-in stays pending.
func (k *Connector) Await(ctx context.Context, ticket string) (Result, error) {
	look := vault.Watch(k.Vault, func(tx vault.Tx) (pending, error) { return pendingOf(tx, ticket) })
	var slowdown time.Duration
	for {
		p, err := look(ctx)
		switch {
		case err != nil:
			return Result{}, err
		case p.Ended && p.Failure != "":
			return Result{}, errors.New(p.Failure)
		case p.Ended:
			record, err := k.Stored(ctx, p.ID)
			if err == nil && record.Remote == nil {
				err = fmt.Errorf("server %s was removed just after its sign-in", p.ID.Name)
			}
			return Result{Record: record, Notes: p.Remarks}, err
		case p.SignIn != nil && k.Now().After(p.Expires):
			return Result{}, k.end(ctx, ticket, p.SignIn, errExpired)
		case k.Now().After(p.Expires.Add(completionTime)): // whoever took the answer has died
			return Result{}, errExpired
		case p.SignIn != nil && p.SignIn.Device != nil:
			if err = sleep(ctx, p.SignIn.Device.PollInterval()+slowdown); err == nil {
				err = k.poll(ctx, p.ID, ticket, &slowdown)
			}
		default:
			err = sleep(ctx, lookInterval)
		}
		if err != nil {
			return Result{}, err
		}
	}
}

// poll asks once for a device's tokens, and ends the sign-in if the person has
// decided. The code works once, so waiters take turns, and ctx does not cut the answer off.
func (k *Connector) poll(ctx context.Context, id server.ID, ticket string, slowdown *time.Duration) error {
	unlock, err := k.Locks.Lock(ctx, "device/"+id.Key())
	if err != nil {
		return err
	}
	defer unlock()
	var p pending
	err = k.Vault.View(ctx, func(tx vault.Tx) error {
		p, err = pendingOf(tx, ticket)
		return err
	})
	if err != nil || p.SignIn == nil || k.Now().After(p.Expires) {
		return err
	}
	s := p.SignIn
	_, err = k.redeem(context.WithoutCancel(ctx), &s.Draft, s.Terms, oauth.TokenRequest{DeviceCode: s.Device.Code})
	switch failure := oauth.AsProviderError(err); {
	case err == nil, s.Draft.Record.Remote.OAuth.Grant != nil:
	case failure == nil, failure.Temporary(), failure.Code == "slow_down":
		*slowdown += slowdownStep
		return nil
	case failure.Code == "authorization_pending":
		return nil
	}
	return k.end(ctx, ticket, s, err)
}

func pendingOf(tx vault.Tx, ticket string) (pending, error) {
	p, found, err := pendings.Get(tx, ticket)
	if err == nil && !found {
		err = errUnknown
	}
	return p, err
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
