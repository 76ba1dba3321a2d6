package vault

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/problem"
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

// Identity is created at a store's first write, and is copied into its backups.
type Identity struct {
	// ID distinguishes the store from another that was created with the same key.
	ID string `json:"id"`
	// Root is the secret from which [Vault.DeriveKey] derives. It comes from the store's first
	// key.
	Root []byte `json:"root"`
}

// keyMetadata is what a store keeps across key rotations. The store's header is the key's id
// followed by this, sealed.
type keyMetadata struct {
	Identity
	// Former holds the ids of the keys that were rotated out.
	Former []string `json:"former,omitempty"`
	// Restoring makes the store refuse all use between [Vault.BeginRestore] and
	// [Vault.EndRestore].
	Restoring bool `json:"restoring,omitzero"`
	// Moved makes it refuse all use from [Vault.MarkMoved] until the next restore.
	Moved bool `json:"moved,omitzero"`
}

type masterKey struct {
	keyMetadata
	secret, header []byte
	sealer         ports.Sealer
}

func (v *Vault) newMasterKey(secret []byte) *masterKey {
	return &masterKey{secret: secret, sealer: v.keys.NewSealer([32]byte(derive(secret, "sealing")))}
}

// writeHeader makes secret the store's key.
func (v *Vault) writeHeader(raw ports.Tx, secret []byte, h keyMetadata) (*masterKey, error) {
	plain, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	master := v.newMasterKey(secret)
	master.keyMetadata, master.header = h, append([]byte(KeyID(secret)), master.seal(metaTable, headerKey, plain)...)
	return master, raw.Put(metaTable, headerKey, master.header)
}

func (v *Vault) openHeader(header []byte, secrets [][]byte) (*masterKey, error) {
	id := string(header[:min(len(header), KeyIDSize)])
	secret := FindKey(secrets, id)
	if secret == nil {
		return nil, problem.New(problem.Unavailable, "the key file is not the one that sealed the store, whose key has the id %q", id).With(
			problem.Advise("restore the right one (after a rotation, copy the new one here)"), problem.Advise("check TOOLGATE_KEY_FILE"))
	}
	master := v.newMasterKey(secret)
	plain, err := master.open(metaTable, headerKey, header[KeyIDSize:])
	if err != nil {
		return nil, err
	}
	master.header = slices.Clone(header)
	return master, json.Unmarshal(plain, &master.keyMetadata)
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
	return append([]byte{sealFormat}, k.sealer.Seal(plain, associatedData(table, key))...)
}

func (k *masterKey) open(table, key string, sealed []byte) ([]byte, error) {
	if k != nil && len(sealed) > 0 && sealed[0] == sealFormat {
		if plain, err := k.sealer.Open(sealed[1:], associatedData(table, key)); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("the stored record %s in %s is damaged or was altered", key, table)
}

func associatedData(table, key string) []byte { return []byte(table + "\x00" + key) }

// pageSize bounds how many records a rotation holds at once.
const pageSize = 500

// KeyState is what a key is to the store.
type KeyState string

// The states of a key.
const (
	KeyCurrent KeyState = "current"
	// KeyFormer was rotated out, but still opens the backups that were made with it.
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
		next, err := v.writeHeader(tx.raw, secret, keyMetadata{Identity: old.Identity, Former: append(slices.Clone(old.Former), r.From)})
		if err != nil {
			return err
		}
		return forEachSealed(tx.raw, tx.Tables(), func(table, key string, sealed []byte) error {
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

// forEachSealed visits the tables' records a page at a time, so that change may overwrite them.
func forEachSealed(raw ports.Tx, tables []string, change func(table, key string, sealed []byte) error) error {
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

// NeverReplaceKey returns keys that refuse to create a key for a home that has had one,
// even if its store is gone too. The evidence is a file in the home that is not empty
// and matches one of the patterns, which name the files that cannot exist without a key.
func NeverReplaceKey(keys ports.Keys, home fs.FS, patterns []string) ports.Keys {
	return guardedKeys{keys, home, patterns}
}

type guardedKeys struct {
	ports.Keys
	home     fs.FS
	patterns []string
}

func (k guardedKeys) Create() ([][]byte, error) {
	for _, pattern := range k.patterns {
		names, _ := fs.Glob(k.home, pattern) // It fails only for a malformed pattern.
		for _, name := range names {
			if info, err := fs.Stat(k.home, name); err == nil && info.Size() > 0 {
				return k.loadFor(name)
			}
		}
	}
	return k.Keys.Create()
}

func (k guardedKeys) loadFor(file string) ([][]byte, error) {
	keys, err := k.Load()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("this home's key is missing, and %s needs it; restore the key file from a backup, "+
			"or move the home away to start afresh: %w", file, err)
	}
	return keys, err
}
