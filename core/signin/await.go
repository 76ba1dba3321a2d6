package signin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/oauth"
	"github.com/toolgate/toolgate/core/vault"
)

const (
	// lookInterval is how often a waiter asks whether the store has changed.
	lookInterval = 50 * time.Millisecond
	// completionTime is how long past its expiry a sign-in that was answered may take.
	completionTime = 3 * time.Minute
	// deviceInterval is RFC 8628's default pause between polls, and its step for slowing down.
	deviceInterval = 5 * time.Second
)

// Await waits until a pending sign-in has ended, in whichever process, and says
// how. For the device grant it is what polls the provider. If ctx ends first,
// the sign-in stays pending.
func (d *Desk) Await(ctx context.Context, ticket string) (Outcome, error) {
	look := vault.Watch(d.Vault, func(tx vault.Tx) (pending, error) {
		p, found, err := pendings.Get(tx, ticket)
		if err == nil && !found {
			err = errUnknown
		}
		return p, err
	})
	for {
		p, err := look(ctx)
		switch {
		case err != nil:
			return Outcome{}, err
		case p.Ended && p.Failure != "":
			return Outcome{}, errors.New(p.Failure)
		case p.Ended:
			record, err := d.Stored(ctx, p.ID)
			if err == nil && record.Remote == nil {
				err = fmt.Errorf("server %s was removed just after its sign-in", p.ID.Name)
			}
			return Outcome{Record: record, Remarks: p.Remarks}, err
		case p.SignIn != nil && d.Now().After(p.Expires):
			return Outcome{}, d.end(ctx, ticket, p.SignIn, errExpired)
		case d.Now().After(p.Expires.Add(completionTime)): // whoever took the answer has died
			return Outcome{}, errExpired
		case p.SignIn != nil && p.SignIn.Device != nil:
			outcome, err := d.poll(ctx, p)
			if err != nil && ctx.Err() != nil {
				return Outcome{}, ctx.Err()
			}
			return outcome, d.end(ctx, ticket, p.SignIn, err)
		}
		if err := sleep(ctx, lookInterval); err != nil {
			return Outcome{}, err
		}
	}
}

// poll asks for a device's tokens until the person has decided.
func (d *Desk) poll(ctx context.Context, p pending) (Outcome, error) {
	s, interval := p.SignIn, deviceInterval
	if s.Device.Interval > 0 {
		interval = time.Duration(min(s.Device.Interval, 60)) * time.Second
	}
	for {
		if err := sleep(ctx, interval); err != nil {
			return Outcome{}, err
		}
		if d.Now().After(p.Expires) {
			return Outcome{}, errExpired
		}
		outcome, err := d.redeem(ctx, &s.Draft, s.Terms, oauth.Proof{DeviceCode: s.Device.Code})
		switch failure := oauth.AsFailure(err); {
		case err == nil, s.Draft.Record.Remote.OAuth.Grant != nil:
			return outcome, err
		case failure == nil, failure.Passing(), failure.Code == "slow_down":
			interval += deviceInterval
		case failure.Code != "authorization_pending":
			return Outcome{}, err
		}
	}
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
