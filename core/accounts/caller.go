package accounts

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/vault"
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

// ByToken returns the holder of an API token, or [ErrNobody].
func (b *Book) ByToken(ctx context.Context, token secret.Text) (Caller, error) {
	return b.identify(ctx, tokens, token)
}

// BySession returns the user of a session, or [ErrNobody].
func (b *Book) BySession(ctx context.Context, session secret.Text) (Caller, error) {
	return b.identify(ctx, sessions, session)
}

// Roll is the tokens as they stood at one moment.
type Roll struct {
	known *sync.Map
	at    time.Time
}

// Roll opens the store only if it has changed. While it cannot be read, a roll knows only of expiry.
func (b *Book) Roll(ctx context.Context) Roll {
	known, _ := b.known(ctx) // every new request reports that
	return Roll{known, b.now()}
}

// Lacks reports whether the token that an agent was identified by has been revoked or has expired.
func (r Roll) Lacks(c Caller) bool {
	stored := true
	if r.known != nil {
		_, stored = r.known.Load(string(tokens) + c.credential)
	}
	return !stored || lapsed(c.expires, r.at)
}

// credentials lists the stored ones, without their holders yet.
func credentials(tx vault.Tx) (*sync.Map, error) {
	known := new(sync.Map)
	users.Has(tx, "") // the holders are kept in known too, so it must be read again when they change
	for _, table := range []vault.Table[Token]{tokens, sessions} {
		for _, key := range table.Keys(tx, "") {
			known.Store(string(table)+key, nil)
		}
	}
	return known, nil
}

// identify opens the store only for a real credential that it has not seen since
// the last change, so that strangers cannot keep it locked against the bridges.
func (b *Book) identify(ctx context.Context, table vault.Table[Token], credential secret.Text) (Caller, error) {
	known, err := b.known(ctx)
	if err != nil {
		return Caller{}, err
	}
	key := digest(credential)
	remembered, stored := known.Load(string(table) + key)
	if !stored && b.catchUp != nil && !credential.IsZero() { // another replica may have made it a moment ago
		if err = b.catchUp(ctx); err == nil {
			known, err = b.known(ctx)
		}
		if err != nil {
			return Caller{}, err
		}
		remembered, stored = known.Load(string(table) + key)
	}
	if !stored {
		return Caller{}, ErrNobody
	}
	caller, found := remembered.(Caller)
	if !found {
		err := b.vault.View(ctx, func(tx vault.Tx) (err error) {
			caller, err = holder(tx, table, key)
			return err
		})
		if err != nil {
			return Caller{}, err
		}
		known.Store(string(table)+key, caller)
	}
	if lapsed(caller.expires, b.now()) {
		return Caller{}, ErrNobody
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
		err = ErrNobody
	}
	return caller, err
}

func lapsed(expires, now time.Time) bool { return !expires.IsZero() && !now.Before(expires) }
