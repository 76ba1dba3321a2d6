package backup

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Rotator moves a home to a new key. Even after a crash, the key file holds the key that seals the
// store: a key is added to the file before it seals anything, and stays there.
type Rotator struct {
	Vault *vault.Vault
	Locks ports.Locks
	Audit ports.AuditLog
	// AddKey puts a new key at the end of the key file.
	AddKey func() error
	// Shared means that other machines have copies of the key file.
	Shared bool
	// Compact erases the overwritten values that remain in the store, which the former key would
	// still open. It may be nil.
	Compact func(context.Context) error
}

// Prepare returns the key for the next rotation, which it adds unless the key file ends in one.
func (r Rotator) Prepare(ctx context.Context, by string) (vault.KeyInfo, error) {
	unlock, err := r.Locks.Lock(ctx, "key rotation")
	if err != nil {
		return vault.KeyInfo{}, err
	}
	defer unlock()
	return r.prepare(ctx, by)
}

func (r Rotator) prepare(ctx context.Context, by string) (vault.KeyInfo, error) {
	keys, err := r.Vault.Keys(ctx)
	if err == nil && keys[len(keys)-1].State != vault.KeyUnused {
		if err = r.AddKey(); err == nil {
			keys, err = r.Vault.Keys(ctx)
		}
		if err == nil {
			err = audit.Unrecorded(r.Audit.Append(audit.Record{Event: audit.KeyAdded, By: by, Detail: keys[len(keys)-1].ID}))
		}
	}
	if !audit.Done(err) {
		return vault.KeyInfo{}, err
	}
	return keys[len(keys)-1], err
}

// Rotate seals the store with a new key. For a shared store it creates none, because the other
// machines would not have it, and fails with [vault.ErrNoNewKey] unless one was prepared. If a
// step after the rotation fails, it returns both the rotation and the error.
func (r Rotator) Rotate(ctx context.Context, by string) (vault.Rotation, error) {
	unlock, err := r.Locks.Lock(ctx, "key rotation")
	if err != nil {
		return vault.Rotation{}, err
	}
	defer unlock()
	if !r.Shared {
		if _, err := r.prepare(ctx, by); !audit.Done(err) {
			return vault.Rotation{}, err
		}
	}
	done, err := r.Vault.Rotate(ctx)
	if err != nil {
		return vault.Rotation{}, err
	}
	err = audit.Unrecorded(r.Audit.Append(audit.Record{Event: audit.KeyRotated, By: by, Detail: done.From + " to " + done.To}))
	if r.Compact != nil {
		err = errors.Join(err, r.Compact(context.WithoutCancel(ctx)))
	}
	return done, err
}
