package accounts

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Caller is who holds a credential: a user, or else an agent, which has no
// role. The zero Caller is nobody.
type Caller struct {
	User
	Agent string
	// Lane is the one that an agent's token fixes.
	Lane policy.Lane
	// Local is set for the command line, and never for a request.
	Local bool

	credential string // its digest
	expires    time.Time
}

// Local is whoever runs a command in the home, which makes them an administrator.
func Local(name string) Caller { return Caller{User: User{Name: name, Role: Admin}, Local: true} }

// MayApprove reports whether the caller may decide an agent's tool calls.
func (c Caller) MayApprove(agent string) bool {
	return c.Role == Admin || c.Role >= Member && slices.Contains(c.Approves, agent)
}

// ByToken returns the holder of an API token, or [ErrUnauthenticated].
func (b *Directory) ByToken(ctx context.Context, token secret.Text) (Caller, error) {
	return b.identify(ctx, b.tokens, token)
}

// BySession returns the user of a session, or [ErrUnauthenticated].
func (b *Directory) BySession(ctx context.Context, session secret.Text) (Caller, error) {
	return b.identify(ctx, b.sessions, session)
}

// TokenSnapshot is the tokens as they stood at one moment.
type TokenSnapshot struct {
	known *sync.Map
	at    time.Time
}

// SnapshotTokens opens the store only if it has changed. While it cannot be read, a roll knows only of expiry.
func (b *Directory) SnapshotTokens(ctx context.Context) TokenSnapshot {
	known, _ := b.tokens.known(ctx) // every new request reports that
	return TokenSnapshot{known, b.now()}
}

// Invalid reports whether the token that an agent was identified by has been revoked or has expired.
func (r TokenSnapshot) Invalid(c Caller) bool {
	stored := true
	if r.known != nil {
		_, stored = r.known.Load(c.credential)
	}
	return !stored || lapsed(c.expires, r.at)
}

// register is the credentials of one table.
type register struct {
	table vault.Table[Token]
	// known maps each digest to its holder, or to nil until that has been read.
	known func(context.Context) (*sync.Map, error)
}

// newRegister forgets the users among the holders at each change. Nothing about an agent's token ever changes.
func newRegister(v *vault.Vault, table vault.Table[Token]) register {
	last := new(sync.Map)
	return register{table, vault.Watch(v, func(tx vault.Tx) (*sync.Map, error) {
		known := new(sync.Map)
		users.Has(tx, "") // so that a change to a user counts
		for _, key := range table.Keys(tx, "") {
			remembered, _ := last.Load(key)
			if caller, _ := remembered.(Caller); caller.Agent == "" {
				remembered = nil
			}
			known.Store(key, remembered)
		}
		last = known
		return known, nil
	})}
}

// identify opens the store only for a real credential that it has not seen since
// the last change, so that strangers cannot keep it locked against the bridges.
func (b *Directory) identify(ctx context.Context, r register, credential secret.Text) (Caller, error) {
	known, err := r.known(ctx)
	if err != nil {
		return Caller{}, err
	}
	key := digest(credential)
	remembered, stored := known.Load(key)
	if !stored && b.catchUp != nil && !credential.IsZero() { // another replica may have made it a moment ago
		if err = b.catchUp(ctx); err == nil {
			known, err = r.known(ctx)
		}
		if err != nil {
			return Caller{}, err
		}
		remembered, stored = known.Load(key)
	}
	if !stored {
		return Caller{}, ErrUnauthenticated
	}
	caller, found := remembered.(Caller)
	if !found {
		err := b.vault.View(ctx, func(tx vault.Tx) (err error) {
			caller, err = holder(tx, r.table, key)
			return err
		})
		if err != nil {
			return Caller{}, err
		}
		known.Store(key, caller)
	}
	if lapsed(caller.expires, b.now()) {
		return Caller{}, ErrUnauthenticated
	}
	return caller, nil
}

func holder(tx vault.Tx, table vault.Table[Token], key string) (Caller, error) {
	token, found, err := table.Get(tx, key)
	caller := Caller{Agent: token.Agent, Lane: token.Lane, credential: key, expires: token.Expires}
	if found && err == nil && token.Agent == "" {
		var stored account
		stored, found, err = users.Get(tx, token.User)
		caller.User, caller.expires = stored.User, stored.ends(token)
	}
	if err == nil && !found {
		err = ErrUnauthenticated
	}
	return caller, err
}

func lapsed(expires, now time.Time) bool { return !expires.IsZero() && !now.Before(expires) }
