// Package placeholder remembers what redaction hid from an agent, so that a
// value can be put back into a later call, also by another process.
//
// Values are sealed, belong to one agent and expire. Toolgate's own credentials
// are never stored and never restored. Wherever a value is missing or in doubt,
// the call is refused: a placeholder never turns into the wrong value, and never
// goes on as if it were the value.
package placeholder

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// The limits of one agent's ledger. Past them the oldest values give way.
const (
	// Lifetime is how long a value is kept. Seeing it again renews it once half
	// of that has passed.
	Lifetime = 24 * time.Hour
	// MaxValues is the most values that are kept.
	MaxValues = 10_000
	// MaxBytes is the most that their sizes add up to.
	MaxBytes = 16 << 20
	// MaxValueSize is the size of the largest value that is kept.
	MaxValueSize = 64 << 10
)

var (
	// values is keyed by agent and a keyed hash, which hides even the kind.
	values = vault.Declare[entry]("placeholders", vault.AgentInKey, vault.KeepUnlessLost).Holding("redacted values")
	// indexes is keyed by agent.
	indexes = vault.Declare[index]("placeholder_index", vault.AgentInKey, vault.KeepUnlessLost)
)

type entry struct {
	Value   secret.Text   `json:"value,omitzero"` // empty if Refusal is set
	Refusal refusal       `json:"refusal,omitzero"`
	Origin  redact.Origin `json:"origin"`
	Expires time.Time     `json:"expires"`
}

// Store holds the values behind every agent's placeholders. It is safe for
// concurrent use.
type Store struct {
	vault *vault.Vault
	now   func() time.Time

	mu      sync.Mutex
	watched map[string]func(context.Context) (index, error)
}

// NewStore touches nothing until it is used.
func NewStore(v *vault.Vault, now func() time.Time) *Store {
	return &Store{vault: v, now: now, watched: map[string]func(context.Context) (index, error){}}
}

// Key returns the key for an agent's [redact.Options].
func (l *Store) Key(ctx context.Context, agent string) ([]byte, error) {
	return l.vault.DeriveKey(ctx, "placeholders of "+agent)
}

// keysOf returns the function that gives a placeholder's key in the store.
func (l *Store) keysOf(ctx context.Context, agent string) (func(placeholder string) string, error) {
	key, err := l.vault.DeriveKey(ctx, "placeholder rows of "+agent)
	mac := hmac.New(sha256.New, key)
	return func(placeholder string) string {
		mac.Reset()
		mac.Write([]byte(placeholder))
		return agent + "/" + hex.EncodeToString(mac.Sum(nil)[:12])
	}, err
}

// credentialsOf knows the credentials of all of an agent's servers. A relay's
// own Redactor knows one server's, and takes another's for just any token.
func credentialsOf(tx vault.Tx, agent string) (*redact.Redactor, error) {
	records, err := vault.Servers.List(tx, agent+"/")
	var held []secret.Text
	for _, record := range records {
		held = append(held, record.Secrets()...)
	}
	return redact.New(redact.Options{Credentials: held}), err
}
