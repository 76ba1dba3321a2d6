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

// passwordHash records its cost parameters, so that they can be raised without locking anybody out.
type passwordHash struct {
	Passes uint32 `json:"passes"`
	KiB    uint32 `json:"kib"`
	Salt   []byte `json:"salt"`
	Sum    []byte `json:"sum"`
}

// newHash returns a salted hash without a sum, which no password matches.
func newHash() *passwordHash {
	return &passwordHash{Passes: 2, KiB: 19 << 10, Salt: []byte(rand.Text())}
}

// normalize makes a password the same whichever keyboard or pipe it came from.
func normalize(password secret.Text) string {
	return norm.NFC.String(strings.TrimSpace(password.Reveal()))
}

func (d *Directory) sum(ctx context.Context, h *passwordHash, password secret.Text) ([]byte, error) {
	select {
	case d.hashing <- struct{}{}:
		defer func() { <-d.hashing }()
		return argon2.IDKey([]byte(normalize(password)), h.Salt, h.Passes, h.KiB, 1, 32), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *Directory) hash(ctx context.Context, password secret.Text) (h *passwordHash, err error) {
	if n := utf8.RuneCountInString(normalize(password)); n < MinPassword || n > MaxPassword {
		return nil, problem.InField("password", fmt.Errorf("a password has %d to %d characters; a few words will do", MinPassword, MaxPassword))
	}
	h = newHash()
	h.Sum, err = d.sum(ctx, h, password)
	return h, err
}

// verify takes as long for an unknown user as for a known one. The peer is empty
// for a user who is signed in, so that their mistakes do not count against an address.
func (d *Directory) verify(ctx context.Context, name string, password secret.Text, peer string) (a account, err error) {
	if checkName(name) != nil {
		return a, ErrWrongPassword
	}
	undo, err := d.admit(ctx, name, cmp.Or(peer, "user "+name))
	if err != nil {
		return a, err
	}
	err = d.vault.View(ctx, func(tx vault.Tx) (err error) {
		a, _, err = users.Get(tx, name)
		return err
	})
	if err != nil {
		return a, cmp.Or(err, undo()) // An outage is not a wrong password.
	}
	h := a.Password
	if h == nil {
		h = newHash()
	}
	sum, err := d.sum(ctx, h, password)
	if err != nil {
		return a, err
	}
	if subtle.ConstantTimeCompare(sum, h.Sum) != 1 {
		return a, errors.Join(ErrWrongPassword, d.audit.Append(audit.Record{Event: audit.UserRefused, Auth: string(ByPassword), Host: peer, Detail: a.Name}))
	}
	return a, undo()
}

// SetPassword gives a local user a new password, ends their sessions, and lets them sign in at once however many wrong passwords were tried.
func (d *Directory) SetPassword(ctx context.Context, by, name string, password secret.Text) error {
	return d.setPassword(ctx, by, canonical(name), password, "", nil)
}

// ChangePassword changes the caller's own password, and ends their other sessions.
func (d *Directory) ChangePassword(ctx context.Context, c Caller, current, password secret.Text) error {
	verified, err := d.verify(ctx, c.Name, current, "")
	if err != nil {
		return problem.InField("current", err)
	}
	return d.setPassword(ctx, c.Name, c.Name, password, c.credential, verified.Password)
}

func (h *passwordHash) is(other *passwordHash) bool { return h != nil && bytes.Equal(h.Sum, other.Sum) }

// setPassword fails if old is given and is no longer the password. Otherwise a thief's
// change could undo a reset that an administrator made while the new password was being hashed.
func (d *Directory) setPassword(ctx context.Context, by, name string, password secret.Text, keptSession string, old *passwordHash) error {
	h, err := d.hash(ctx, password)
	if err != nil {
		return err
	}
	return d.change(ctx, audit.Record{Event: audit.PasswordChanged, By: by, Detail: name}, func(tx vault.Tx) error {
		a, err := find(tx, name)
		switch {
		case err != nil:
			return problem.InField("name", err)
		case old != nil && !a.Password.is(old):
			return problem.InField("current", ErrWrongPassword)
		case a.SignIn == BySSO:
			return fmt.Errorf("%s uses single sign-on, and a password would outlast their account at the provider: add a local user instead", name)
		}
		a.Password, a.PasswordSet, a.SignIn = h, d.now(), ByPassword
		return errors.Join(users.Put(tx, name, a), deleteWhere(tx, sessions, func(s Token) bool { return s.User == name && s.ID != keptSession }))
	})
}
