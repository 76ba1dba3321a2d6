package vault

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/ports"
)

const (
	sealFormat = 1
	// KeyIDSize is the length of a [KeyID].
	KeyIDSize = 16
)

// KeyID names a key in messages and headers, and tells nothing about it.
func KeyID(secret []byte) string {
	return hex.EncodeToString(derive(secret, "fingerprint"))[:KeyIDSize]
}

// FindKey returns the secret that has an id, or nil.
func FindKey(secrets [][]byte, id string) []byte {
	if at := slices.IndexFunc(secrets, func(secret []byte) bool { return KeyID(secret) == id }); at >= 0 {
		return secrets[at]
	}
	return nil
}

// Origin is what a store is given at its first write, and passes on through its backups.
type Origin struct {
	// ID tells the store from one that was begun afresh with the same key.
	ID string `json:"id"`
	// Root is the source of [Vault.DeriveKey]. It comes from the store's first key.
	Root []byte `json:"root"`
}

// heritage is what a store keeps from key to key. Its header is the key's id and this, sealed.
type heritage struct {
	Origin
	// Former holds the ids of the keys that were rotated out.
	Former []string `json:"former,omitempty"`
	// Restoring closes the store between [Vault.BeginRestore] and [Vault.EndRestore].
	Restoring bool `json:"restoring,omitzero"`
	// Moved closes it from [Vault.MarkMoved] to the next [Vault.BeginRestore].
	Moved bool `json:"moved,omitzero"`
}

type masterKey struct {
	heritage
	secret, header []byte
	sealer         ports.Sealer
}

func (v *Vault) newMasterKey(secret []byte) *masterKey {
	return &masterKey{secret: secret, sealer: v.keys.NewSealer([32]byte(derive(secret, "sealing")))}
}

// install writes the store's header.
func (v *Vault) install(raw ports.Tx, secret []byte, h heritage) (*masterKey, error) {
	plain, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	master := v.newMasterKey(secret)
	master.heritage, master.header = h, append([]byte(KeyID(secret)), master.seal(metaTable, headerKey, plain)...)
	return master, raw.Put(metaTable, headerKey, master.header)
}

func (v *Vault) openHeader(header []byte, secrets [][]byte) (*masterKey, error) {
	id := string(header[:min(len(header), KeyIDSize)])
	secret := FindKey(secrets, id)
	if secret == nil {
		return nil, fmt.Errorf("the key file is not the one that sealed the store, whose key has the id %q; restore the right one (after a rotation, copy the new one here), or check TOOLGATE_KEY_FILE", id)
	}
	master := v.newMasterKey(secret)
	plain, err := master.open(metaTable, headerKey, header[KeyIDSize:])
	if err != nil {
		return nil, err
	}
	master.header = slices.Clone(header)
	return master, json.Unmarshal(plain, &master.heritage)
}

func (k *masterKey) usable() error {
	switch {
	case k != nil && k.Restoring:
		return errRestoring
	case k != nil && k.Moved:
		return errMoved
	}
	return nil
}

func derive(secret []byte, label string) []byte {
	key, _ := hkdf.Expand(sha256.New, secret, "toolgate "+label, sha256.Size) // fails only for lengths far above this
	return key
}

func (k *masterKey) seal(table, key string, plain []byte) []byte {
	return append([]byte{sealFormat}, k.sealer.Seal(plain, binding(table, key))...)
}

func (k *masterKey) open(table, key string, sealed []byte) ([]byte, error) {
	if k != nil && len(sealed) > 0 && sealed[0] == sealFormat {
		if plain, err := k.sealer.Open(sealed[1:], binding(table, key)); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("the stored record %s in %s is damaged or was altered", key, table)
}

func binding(table, key string) []byte { return []byte(table + "\x00" + key) }
