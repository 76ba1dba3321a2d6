package accounts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// wrongPasswords counts attempts under WINDOW/SUSPECT. All replicas' windows begin
// at the same moments, so those that are over sort first.
var wrongPasswords = vault.Declare[int]("wrong_passwords", vault.HomeOwned, vault.KeepCurrent)

// UseSharedStore prepares a new book for a store that other gateways share. catchUp
// returns once this process has heard of all that they have written.
func (b *Directory) UseSharedStore(catchUp func(context.Context) error) { b.catchUp = catchUp }

// admit counts an attempt as wrong until it is forgiven. The count in memory comes
// first, so that a stranger who is refused cannot keep the store busy.
func (b *Directory) admit(ctx context.Context, name, peer string) (forgive func() error, err error) {
	forgiveHere, err := b.attempts.admit(name, peer, b.now())
	if err != nil || b.catchUp == nil {
		return func() error { forgiveHere(); return nil }, err
	}
	forgiveAll, err := b.admitAmongReplicas(ctx, name, peer)
	if err != nil && !errors.Is(err, ErrThrottled) {
		forgiveHere() // an outage is nobody's mistake
	}
	return func() error { forgiveHere(); return forgiveAll() }, err
}

func (b *Directory) admitAmongReplicas(ctx context.Context, name, peer string) (forgive func() error, err error) {
	pepper, err := b.vault.DeriveKey(ctx, "wrong passwords") // people type passwords in the wrong box
	if err != nil {
		return nil, err
	}
	now := b.now()
	began := now.Truncate(throttleWindow)
	window := func(start time.Time) string { return fmt.Sprintf("%016x/", start.Unix()) }
	key := func(s suspect) string { return window(began) + digest(secret.New(string(pepper)+s.name+"\x00"+s.peer)) }
	exact, limits := suspects(name, peer)
	count := func(tx vault.Tx, by int) error {
		for s, limit := range limits {
			n, _, err := wrongPasswords.Get(tx, key(s))
			if err == nil && n+by > limit {
				err = throttled(began.Add(throttleWindow).Sub(now))
			}
			if err != nil {
				return err
			}
			if err := wrongPasswords.Put(tx, key(s), n+by); err != nil {
				return err
			}
		}
		return nil
	}
	err = b.vault.Update(ctx, func(tx vault.Tx) (err error) {
		for _, old := range wrongPasswords.Keys(tx, "") {
			if old < window(began.Add(-throttleWindow)) { // another replica's clock may still be in the last
				err = errors.Join(err, wrongPasswords.Delete(tx, old))
			}
		}
		return errors.Join(err, count(tx, 1))
	})
	return func() error {
		return b.vault.Update(ctx, func(tx vault.Tx) error { return errors.Join(count(tx, -1), wrongPasswords.Delete(tx, key(exact))) })
	}, err
}
