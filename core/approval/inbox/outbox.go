package inbox

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/store/vault"
)

var unsent = vault.Declare[approval.Delivery]("unsent_notices", vault.HomeOwned, vault.KeepCurrent)

// Outbox holds the notices that a process could not deliver before it exited, for another to send.
type Outbox struct {
	vault *vault.Vault
	count func(context.Context) (int, error)
}

// NewOutbox returns an outbox, without opening the store.
func NewOutbox(v *vault.Vault) Outbox {
	return Outbox{v, vault.Watch(v, func(tx vault.Tx) (int, error) { return len(unsent.Keys(tx, "")), nil })}
}

// Put stores deliveries.
func (o Outbox) Put(ctx context.Context, deliveries []approval.Delivery) error {
	return o.vault.Update(ctx, func(tx vault.Tx) (err error) {
		for _, d := range deliveries {
			err = cmp.Or(err, unsent.Put(tx, d.ID, d))
		}
		return err
	})
}

// Take removes and returns all stored deliveries, so that only one process sends them. It writes
// nothing if there are none.
func (o Outbox) Take(ctx context.Context) (deliveries []approval.Delivery, _ error) {
	if n, err := o.count(ctx); err != nil || n == 0 {
		return nil, err
	}
	err := o.vault.Update(ctx, func(tx vault.Tx) (err error) {
		deliveries, err = unsent.List(tx, "")
		for _, d := range deliveries {
			err = cmp.Or(err, unsent.Delete(tx, d.ID))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return deliveries, nil
}
