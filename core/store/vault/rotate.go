package vault

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/ports"
)

// pageSize bounds how many records a rotation holds at once.
const pageSize = 500

// KeyState is what a key is to the store.
type KeyState string

// The states of a key.
const (
	KeyCurrent KeyState = "current"
	// KeyFormer was rotated out, and opens the backups of its time.
	KeyFormer KeyState = "former"
	// KeyUnused has never sealed this store.
	KeyUnused KeyState = "unused"
)

// KeyInfo describes one of the keys, and holds no secret.
type KeyInfo struct {
	ID    string   `json:"id"`
	State KeyState `json:"state"`
}

// Keys describes the keys in the order of their file.
func (v *Vault) Keys(ctx context.Context) (keys []KeyInfo, err error) {
	err = v.View(ctx, func(tx Tx) error {
		secrets, err := v.keys.Load()
		for _, secret := range secrets {
			keys = append(keys, tx.master.describe(secret))
		}
		return err
	})
	return keys, err
}

func (k *masterKey) describe(secret []byte) KeyInfo {
	switch id := KeyID(secret); {
	case k != nil && id == KeyID(k.secret):
		return KeyInfo{id, KeyCurrent}
	case k != nil && slices.Contains(k.Former, id):
		return KeyInfo{id, KeyFormer}
	default:
		return KeyInfo{id, KeyUnused}
	}
}

// ErrNoNewKey means that the last key has already sealed the store.
var ErrNoNewKey = errors.New("the key file does not end in a new key")

// Rotation is what [Vault.Rotate] did.
type Rotation struct {
	From, To string // ids
	Records  int
	// Damaged has an error for each record that did not open, and was left as it was.
	Damaged []error
}

// Rotate seals every record with the last key, in one transaction.
func (v *Vault) Rotate(ctx context.Context) (r Rotation, err error) {
	err = v.Update(ctx, func(tx Tx) error {
		secrets, err := v.keys.Load()
		if err != nil {
			return err
		}
		old, secret := tx.master, secrets[len(secrets)-1]
		if old.describe(secret).State != KeyUnused {
			return ErrNoNewKey
		}
		r = Rotation{From: KeyID(old.secret), To: KeyID(secret)}
		next, err := v.install(tx.raw, secret, heritage{Origin: old.Origin, Former: append(slices.Clone(old.Former), r.From)})
		if err != nil {
			return err
		}
		return rewrite(tx.raw, tx.Tables(), func(table, key string, sealed []byte) error {
			plain, damage := old.open(table, key, sealed)
			if damage != nil {
				r.Damaged = append(r.Damaged, damage)
				return ctx.Err()
			}
			r.Records++
			return errors.Join(ctx.Err(), tx.raw.Put(table, key, next.seal(table, key, plain)))
		})
	})
	return r, err
}

// rewrite visits the tables' records, and lets change put each anew.
func rewrite(raw ports.Tx, tables []string, change func(table, key string, sealed []byte) error) error {
	for _, table := range tables {
		for page := pageBefore(raw, table, ""); len(page) > 0; page = pageBefore(raw, table, page[len(page)-1].key) {
			for _, row := range page {
				if err := change(table, row.key, row.sealed); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

type sealedRow struct {
	key    string
	sealed []byte
}

func pageBefore(raw ports.Tx, table, before string) (page []sealedRow) {
	for key, sealed := range raw.ScanBack(table, "", before) {
		if page = append(page, sealedRow{key, sealed}); len(page) == pageSize {
			break
		}
	}
	return page
}
