package signin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// RequiredError is the error of a request that only a new sign-in would let through.
// A caller that signs in on demand passes the challenge as [Request.Challenged].
type RequiredError struct {
	Challenge oauth.Challenge
	reason    string
}

func (n *RequiredError) Error() string { return n.reason }

// Credentials signs the requests of a connection that was dialled with this
// record. They follow the stored record for as long as its URL is the same, and
// while the token is fresh they neither open the store nor take a lock.
func (k *Connector) Credentials(dialled server.Record) ports.Credentials {
	stored := vault.Watch(k.Vault, func(tx vault.Tx) (server.Record, error) { return read(tx, dialled.ID) })
	return &credentials{keeper: k, dialled: dialled, stored: stored}
}

type credentials struct {
	keeper  *Connector
	dialled server.Record
	stored  func(context.Context) (server.Record, error)
	// overdue is the grant whose renewal has outlasted a call's patience.
	overdue atomic.Pointer[oauth.Grant]
}

func (c *credentials) Token(ctx context.Context) (secret.Text, error) {
	record, err := c.usable(c.stored(ctx))
	if err != nil {
		return secret.Text{}, err
	}
	grant := record.Remote.OAuth.Grant
	if grant == nil || !grant.Due(c.keeper.Now()) {
		return tokenOf(record), nil
	}
	if !c.keeper.Now().Before(grant.Expires) {
		return c.renew(ctx, record)
	}
	// The old token still works, so neither a slow provider nor an outage holds this call up.
	if overdue := c.overdue.Load(); grant.Same(overdue) && grant.Outage.Failures == overdue.Outage.Failures {
		return grant.Access, nil
	}
	hurried, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	token, err := c.renew(hurried, record)
	switch {
	case !errors.Is(err, errUnrenewed) || ctx.Err() != nil:
	case c.keeper.Now().Before(grant.Expires):
		if hurried.Err() != nil {
			c.overdue.Store(grant)
		}
		return grant.Access, nil
	case hurried.Err() != nil: // it has ended meanwhile
		return c.renew(ctx, record)
	}
	return token, err
}

func (c *credentials) Rejected(ctx context.Context, r ports.TokenRejection) error {
	record, err := c.usable(c.stored(ctx))
	if err != nil {
		return err
	}
	challenge, grant := oauth.ParseChallenge(r.Challenges), record.Remote.OAuth.Grant
	switch {
	case r.PriorRejections == 0 && !r.Token.Equal(tokenOf(record)):
		return nil // renewed or reconnected since the request left
	case challenge.InsufficientScope:
		return c.lacksScope(ctx, record, challenge)
	case r.Status != 401:
		return fmt.Errorf("server %s forbids this request (HTTP %d)", record.Name, r.Status)
	case !r.Token.Equal(tokenOf(record)), grant != nil && grant.Renewable() && r.PriorRejections > 0:
		return &RequiredError{challenge, fmt.Sprintf("server %s refused a new token too; if that lasts, %s", record.Name, reconnect(record.OwnerID()))}
	case grant != nil && grant.Renewable():
		_, err := c.renew(ctx, record)
		if needed := refusalIn(err); needed != nil {
			return &RequiredError{challenge, needed.reason}
		}
		return err
	case r.Listening, !endsSignIn(record.Remote, challenge, c.keeper.Now()),
		!slices.EqualFunc(record.Remote.Headers, c.dialled.Remote.Headers, sameHeader): // others are stored by now
		return &RequiredError{challenge, fmt.Sprintf("server %s refused the request's credentials (HTTP 401); if that lasts, %s", record.Name, reconnect(record.OwnerID()))}
	}
	return c.giveUp(ctx, record, challenge, "the server refused the request's credentials (HTTP 401)")
}

// endsSignIn judges a 401 for credentials that cannot be renewed. A server in
// trouble answers 401 to good ones too, so that status alone is no verdict.
func endsSignIn(remote *server.Remote, challenge oauth.Challenge, now time.Time) bool {
	switch grant := remote.OAuth.Grant; {
	case challenge.InvalidToken:
		return true
	case grant != nil:
		return !grant.Expires.IsZero() && !now.Before(grant.Expires)
	case remote.Auth == server.AuthNone: // a header may be a key
		return len(remote.Headers) == 0 || !challenge.ResourceMetadata.IsZero()
	}
	return false
}

// usable returns the stored record if requests on this connection may use it.
func (c *credentials) usable(record server.Record, err error) (server.Record, error) {
	switch {
	case err != nil:
		return record, err
	case record.Name == "": // a standalone server that has not signed in
		return c.dialled, nil
	case record.Remote == nil || !record.Remote.URL.Equal(c.dialled.Remote.URL):
		return record, fmt.Errorf("server %s has been moved to another address: call again", record.Name)
	case record.Status == server.NeedsSignIn, record.Status == server.Disconnected && record.Agent == "":
		needed := &RequiredError{reason: fmt.Sprintf("server %s needs a new sign-in: %s", record.Name, reconnect(record.OwnerID()))}
		if kept := record.Remote.OAuth.Challenge; kept != nil {
			needed.Challenge = *kept
		}
		return record, needed
	}
	return record, record.Usable()
}

// lacksScope fails one request and leaves the connection working. The scopes
// are remembered for the next sign-in.
func (c *credentials) lacksScope(ctx context.Context, record server.Record, challenge oauth.Challenge) (err error) {
	if o := record.Remote.OAuth; o.Grant != nil {
		if needed := oauth.StepUp(slices.Concat(o.Grant.Scopes, o.NeededScopes), challenge.Scopes); !slices.Equal(needed, o.NeededScopes) {
			_, err = c.keeper.amend(ctx, record.OwnerID(), func(stored *server.Record) bool {
				stored.Remote.OAuth.NeededScopes = oauth.StepUp(needed, stored.Remote.OAuth.NeededScopes)
				return stored.Updated.Equal(record.Updated)
			})
		}
	}
	missing := oauth.Scrub(strings.Join(challenge.Scopes, " "), append(record.Remote.ScrubbedTexts(), record.Remote.Token)...)
	return errors.Join(&RequiredError{challenge, fmt.Sprintf("server %s wants the scope %q for this request; to grant it, %s", record.Name, missing, reconnect(record.OwnerID()))}, err)
}

// giveUp turns a server to needs_sign_in, unless it has changed since it was
// read as record. Nothing is deleted.
func (c *credentials) giveUp(ctx context.Context, record server.Record, challenge oauth.Challenge, why string) error {
	needed := &RequiredError{challenge, fmt.Sprintf("server %s needs a new sign-in, because %s: %s", record.Name, why, reconnect(record.OwnerID()))}
	turned, err := c.keeper.amend(context.WithoutCancel(ctx), record.OwnerID(), func(stored *server.Record) bool {
		unchanged := stored.Status == server.Connected && stored.Updated.Equal(record.Updated) && tokenOf(*stored).Equal(tokenOf(record))
		stored.Status, stored.Remote.OAuth.Challenge = server.NeedsSignIn, &challenge
		return unchanged
	})
	if turned {
		record.ID = record.OwnerID()
		err = c.keeper.Audit.Append(entry(audit.SignInNeeded, record, ""))
		if c.keeper.OnSignInNeeded != nil {
			c.keeper.OnSignInNeeded(record.ID)
		}
	}
	return errors.Join(needed, err)
}

func tokenOf(record server.Record) secret.Text {
	if grant := record.Remote.OAuth.Grant; grant != nil {
		return grant.Access
	}
	return record.Remote.Token
}

func sameHeader(a, b server.Header) bool { return a.Name == b.Name && a.Value.Equal(b.Value) }

func reconnect(id server.ID) string {
	if id.Agent == "" {
		return fmt.Sprintf("`toolgate bridge forget %s` lets the next call sign in afresh", id.Name)
	}
	return fmt.Sprintf("an administrator must reconnect it with `toolgate connect %s --agent %s`", id.Name, id.Agent)
}
