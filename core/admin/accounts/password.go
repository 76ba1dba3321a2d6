package accounts

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// The length of a password, in characters.
const (
	MinPassword = 12
	MaxPassword = 256
)

// concurrentHashes bounds the memory and processors that sign-ins can take.
const concurrentHashes = 2

// ErrWrongPassword does not say whether the user exists.
var ErrWrongPassword = errors.New("the name or the password is wrong")

// passwordHash keeps its costs, so that they can rise without locking anybody out.
type passwordHash struct {
	Passes uint32 `json:"passes"`
	KiB    uint32 `json:"kib"`
	Salt   []byte `json:"salt"`
	Sum    []byte `json:"sum"`
}

// unmatchable is a hash that lacks only its sum.
func unmatchable() *passwordHash {
	return &passwordHash{Passes: 2, KiB: 19 << 10, Salt: []byte(rand.Text())}
}

// typed is a password as every keyboard and every pipe would give it.
func typed(password secret.Text) string { return norm.NFC.String(strings.TrimSpace(password.Reveal())) }

func (b *Directory) sum(ctx context.Context, h *passwordHash, password secret.Text) ([]byte, error) {
	select {
	case b.hashing <- struct{}{}:
		defer func() { <-b.hashing }()
		return argon2.IDKey([]byte(typed(password)), h.Salt, h.Passes, h.KiB, 1, 32), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (b *Directory) hash(ctx context.Context, password secret.Text) (h *passwordHash, err error) {
	if n := utf8.RuneCountInString(typed(password)); n < MinPassword || n > MaxPassword {
		return nil, problem.InField("password", fmt.Errorf("a password has %d to %d characters; a few words will do", MinPassword, MaxPassword))
	}
	h = unmatchable()
	h.Sum, err = b.sum(ctx, h, password)
	return h, err
}

// verify takes as long for an unknown user as for a known one. Peer is empty for
// a user who is signed in, whose mistakes count against nobody else.
func (b *Directory) verify(ctx context.Context, name string, password secret.Text, peer string) (a account, err error) {
	if checkName(name) != nil {
		return a, ErrWrongPassword
	}
	forgive, err := b.admit(ctx, name, cmp.Or(peer, "user "+name))
	if err != nil {
		return a, err
	}
	err = b.vault.View(ctx, func(tx vault.Tx) (err error) {
		a, _, err = users.Get(tx, name)
		return err
	})
	if err != nil {
		return a, err
	}
	h := a.Password
	if h == nil {
		h = unmatchable()
	}
	sum, err := b.sum(ctx, h, password)
	if err != nil {
		return a, err
	}
	if subtle.ConstantTimeCompare(sum, h.Sum) != 1 {
		return a, errors.Join(ErrWrongPassword, b.audit.Append(audit.Record{Event: audit.UserRefused, Auth: string(ByPassword), Host: peer, Detail: a.Name}))
	}
	return a, forgive()
}

// SetPassword gives a local user a new password and ends their sessions.
func (b *Directory) SetPassword(ctx context.Context, by, name string, password secret.Text) error {
	return b.setPassword(ctx, by, canonical(name), password, "", nil)
}

// ChangePassword is for a user's own password. It ends their other sessions.
func (b *Directory) ChangePassword(ctx context.Context, c Caller, current, password secret.Text) error {
	verified, err := b.verify(ctx, c.Name, current, "")
	if err != nil {
		return problem.InField("current", err)
	}
	return b.setPassword(ctx, c.Name, c.Name, password, c.credential, verified.Password)
}

func (h *passwordHash) is(other *passwordHash) bool { return h != nil && bytes.Equal(h.Sum, other.Sum) }

// setPassword replaces only the password old, if that is given: a reset that came
// while it was hashing must not be undone by whoever the reset was to keep out.
func (b *Directory) setPassword(ctx context.Context, by, name string, password secret.Text, keptSession string, old *passwordHash) error {
	h, err := b.hash(ctx, password)
	if err != nil {
		return err
	}
	return b.change(ctx, audit.Record{Event: audit.PasswordChanged, By: by, Detail: name}, func(tx vault.Tx) error {
		a, err := find(tx, name)
		switch {
		case err != nil:
			return problem.InField("name", err)
		case old != nil && !a.Password.is(old):
			return problem.InField("current", ErrWrongPassword)
		case a.SignIn == BySSO:
			return fmt.Errorf("%s uses single sign-on, and a password would outlast their account at the provider: add a local user instead", name)
		}
		a.Password, a.SignIn = h, ByPassword
		return errors.Join(users.Put(tx, name, a), deleteWhere(tx, sessions, func(s Token) bool { return s.User == name && s.ID != keptSession }))
	})
}
