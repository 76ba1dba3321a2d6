package accounts

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// SessionLifetime is how long a sign-in lasts. Use does not prolong it.
const SessionLifetime = 12 * time.Hour

// MaxSessions is how many sessions a user has at once. One more ends the oldest.
const MaxSessions = 20

// sessions are kept like tokens, with their digest as their ID.
var sessions = vault.Declare[Token]("sessions", vault.OwnerInValue(Token.rowOwner), vault.Discard).Holding(vault.TokenRows)

// SignIn checks a password and returns a new session. Peer says where the attempt comes from.
func (b *Directory) SignIn(ctx context.Context, name string, password secret.Text, peer string) (session secret.Text, err error) {
	verified, err := b.verify(ctx, canonical(name), password, peer)
	if err != nil {
		return session, err
	}
	err = b.vault.Update(ctx, func(tx vault.Tx) error {
		// The password may have been reset while it was being hashed.
		a, _, err := users.Get(tx, verified.Name)
		if err != nil || !a.Password.is(verified.Password) {
			return errors.Join(ErrWrongPassword, err)
		}
		session, err = b.openSession(tx, a, peer)
		return err
	})
	return session, err
}

func (b *Directory) openSession(tx vault.Tx, a account, peer string) (secret.Text, error) {
	session, now := mint(""), b.now()
	key := digest(session)
	var theirs []Token
	err := deleteWhere(tx, sessions, func(s Token) bool {
		if s.User == a.Name {
			theirs = append(theirs, s)
		}
		return lapsed(s.Expires, now)
	})
	if len(theirs) >= MaxSessions {
		oldest := slices.MinFunc(theirs, func(a, b Token) int { return a.Created.Compare(b.Created) })
		err = errors.Join(err, sessions.Delete(tx, oldest.ID))
	}
	err = errors.Join(err, sessions.Put(tx, key, Token{ID: key, User: a.Name, Created: now, Expires: now.Add(SessionLifetime)}))
	if err != nil {
		return secret.Text{}, err
	}
	return session, b.audit.Append(audit.Record{Event: audit.UserSignedIn, By: a.Name, Auth: string(a.SignIn), Host: peer})
}

// SignOut ends the session that a caller came by.
func (b *Directory) SignOut(ctx context.Context, c Caller) error {
	return b.vault.Update(ctx, func(tx vault.Tx) error { return sessions.Delete(tx, c.credential) })
}
