// Package vault seals what Toolgate stores.
//
// A stored value is a format byte, a 12-byte nonce, and the AES-256-GCM
// encryption of a JSON document. Its table and key are authenticated with it,
// so a value that is moved to another record does not open. Only table names
// and keys are in the clear.
package vault

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/toolgate/toolgate/ports"
)

const (
	sealFormat = 1

	// The store remembers a fingerprint of its key here, which is what tells a
	// lost or wrong key from a first use.
	metaTable, fingerprintKey = "vault", "fingerprint"
)

// Vault is a store together with its key. It is safe for concurrent use.
type Vault struct {
	store ports.Store
	keys  ports.Keys

	mu     sync.Mutex
	master *masterKey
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
	return v.store.View(ctx, func(raw ports.Tx) error {
		fingerprint := raw.Get(metaTable, fingerprintKey)
		if fingerprint == nil {
			return read(Tx{raw: raw})
		}
		master, err := v.unlock(fingerprint)
		if err != nil {
			return err
		}
		return read(Tx{raw: raw, master: master})
	})
}

// Update commits if write returns nil. The first one makes the key.
func (v *Vault) Update(ctx context.Context, write func(Tx) error) error {
	return v.store.Update(ctx, func(raw ports.Tx) error {
		fingerprint := raw.Get(metaTable, fingerprintKey)
		master, err := v.unlock(fingerprint)
		if err == nil && fingerprint == nil {
			err = raw.Put(metaTable, fingerprintKey, master.fingerprint)
		}
		if err != nil {
			return err
		}
		return write(Tx{raw: raw, master: master})
	})
}

// Derive returns a 32-byte key for a purpose other than sealing, such as
// chaining the audit log. It makes the master key on first use.
func (v *Vault) Derive(ctx context.Context, purpose string) ([]byte, error) {
	v.mu.Lock()
	master := v.master
	v.mu.Unlock()
	remember := func(tx Tx) error {
		master = tx.master
		return nil
	}
	var err error
	if master == nil {
		err = v.View(ctx, remember)
	}
	if master == nil && err == nil {
		err = v.Update(ctx, remember)
	}
	if err != nil {
		return nil, err
	}
	return derive(master.secret, "purpose "+purpose), nil
}

// unlock returns the key with this fingerprint. Nil means a new store, which
// takes any key.
func (v *Vault) unlock(fingerprint []byte) (*masterKey, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.master != nil && bytes.Equal(v.master.fingerprint, fingerprint) {
		return v.master, nil
	}
	secret, err := v.keys.Load()
	if errors.Is(err, fs.ErrNotExist) {
		if fingerprint != nil {
			return nil, fmt.Errorf("the key that sealed the store is missing; restore it from a backup: %w", err)
		}
		secret, err = v.keys.Create()
	}
	if err != nil {
		return nil, err
	}
	master, err := newMasterKey(secret)
	if err != nil {
		return nil, err
	}
	if fingerprint != nil && !bytes.Equal(master.fingerprint, fingerprint) {
		return nil, errors.New("the key file is not the one that sealed the store; restore the right one, or check TOOLGATE_KEY_FILE")
	}
	v.master = master
	return master, nil
}

type masterKey struct {
	secret, fingerprint []byte
	aead                cipher.AEAD
}

func newMasterKey(secret []byte) (*masterKey, error) {
	block, err := aes.NewCipher(derive(secret, "sealing"))
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &masterKey{secret: secret, fingerprint: derive(secret, "fingerprint"), aead: aead}, err
}

func derive(secret []byte, label string) []byte {
	key, _ := hkdf.Expand(sha256.New, secret, "toolgate "+label, sha256.Size) // fails only for lengths far above this
	return key
}

func (k *masterKey) seal(table, key string, plain []byte) []byte {
	return k.aead.Seal([]byte{sealFormat}, nil, plain, binding(table, key))
}

func (k *masterKey) open(table, key string, sealed []byte) ([]byte, error) {
	if k != nil && len(sealed) > 0 && sealed[0] == sealFormat {
		if plain, err := k.aead.Open(nil, nil, sealed[1:], binding(table, key)); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("the stored record %s in %s is damaged or was altered", key, table)
}

func binding(table, key string) []byte { return []byte(table + "\x00" + key) }
