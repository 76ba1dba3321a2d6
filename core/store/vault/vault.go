// Package vault seals what Toolgate stores, and knows which tables there are.
//
// A stored value is a format byte and a JSON document, sealed by the
// [ports.Sealer] of the store's keys. Its table and key are authenticated with it,
// so a value that is moved to another record does not open. Only table names
// and keys are in the clear.
//
// Every transaction first reads which key seals the store, so no process can write with a key that
// has been rotated out.
//
// Each table is declared once, with [Declare], in the package that uses it. [Remove] and package
// backup work from those declarations.
package vault

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/toolgate/toolgate/ports"
)

// The store's header names its key, which distinguishes a lost or wrong key from a first use.
const metaTable, headerKey = "vault", "header"

// Vault is a store together with its key. It is safe for concurrent use.
type Vault struct {
	store ports.Store
	keys  ports.Keys
	// master caches the key for the header that a transaction saw last.
	master       atomic.Pointer[masterKey]
	transactions atomic.Uint64
}

// New touches neither the store nor the key until they are needed.
func New(store ports.Store, keys ports.Keys) *Vault { return &Vault{store: store, keys: keys} }

// Tx is a transaction, to be handed to a [Table].
type Tx struct {
	raw    ports.Tx
	master *masterKey // nil only while reading a store that has never been written
}

// View reads a consistent state.
func (v *Vault) View(ctx context.Context, read func(Tx) error) error {
	defer v.transactions.Add(1)
	return v.store.View(ctx, func(raw ports.Tx) error {
		master, err := v.loadKey(raw)
		if err == nil {
			err = master.usable()
		}
		if err != nil {
			return err
		}
		return read(Tx{raw: raw, master: master})
	})
}

// Update commits if write returns nil. The first one makes the key.
func (v *Vault) Update(ctx context.Context, write func(Tx) error) error {
	defer v.transactions.Add(1)
	return v.store.Update(ctx, func(raw ports.Tx) error {
		master, err := v.loadKey(raw)
		if err == nil && master == nil {
			master, err = v.initialize(raw, v.keys.Create)
		}
		if err == nil {
			err = master.usable()
		}
		if err != nil {
			return err
		}
		return write(Tx{raw: raw, master: master})
	})
}

// Transactions counts the calls of View and Update that have ended. While it stays the same,
// nobody has learnt or stored anything new through this Vault. It does not look at the store.
func (v *Vault) Transactions() uint64 { return v.transactions.Load() }

// DeriveKey returns a 32-byte key for one purpose, such as chaining the audit log. The result
// stays the same after a key rotation or a restore. It creates the master key on first use.
func (v *Vault) DeriveKey(ctx context.Context, purpose string) ([]byte, error) {
	var err error
	if v.master.Load() == nil {
		err = v.View(ctx, func(Tx) error { return nil })
	}
	if v.master.Load() == nil && err == nil {
		err = v.Update(ctx, func(Tx) error { return nil })
	}
	if err != nil {
		return nil, err
	}
	return derive(v.master.Load().Root, "purpose "+purpose), nil
}

// Sealer seals data that is kept outside the store, with the key that [Vault.DeriveKey] gives for a purpose.
func (v *Vault) Sealer(ctx context.Context, purpose string) (ports.Sealer, error) {
	key, err := v.DeriveKey(ctx, purpose)
	if err != nil {
		return nil, err
	}
	return v.keys.NewSealer([32]byte(key)), nil
}

// loadKey returns the key that the store's header names, or nil for a new store.
func (v *Vault) loadKey(raw ports.Tx) (*masterKey, error) {
	header := raw.Get(metaTable, headerKey)
	if header == nil {
		return nil, nil
	}
	if known := v.master.Load(); known != nil && bytes.Equal(known.header, header) {
		return known, nil
	}
	secrets, err := v.keys.Load()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the key that sealed the store is missing; restore it from a backup: %w", err)
	} else if err != nil {
		return nil, err
	}
	master, err := v.openHeader(header, secrets)
	if err == nil {
		v.master.Store(master)
	}
	return master, err
}

// initialize gives a new store its header, with the newest key.
func (v *Vault) initialize(raw ports.Tx, load func() ([][]byte, error)) (*masterKey, error) {
	secrets, err := load()
	if err != nil {
		return nil, err
	}
	secret := secrets[len(secrets)-1]
	master, err := v.writeHeader(raw, secret, keyMetadata{Identity: Identity{ID: rand.Text(), Root: derive(secret, "root")}})
	if err == nil {
		v.master.Store(master)
	}
	return master, err
}
