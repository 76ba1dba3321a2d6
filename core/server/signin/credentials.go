package signin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/problem"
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
	cause     *problem.Problem
}

func (e *RequiredError) Error() string { return e.cause.Error() }

// Unwrap returns the problem, with its remedies.
func (e *RequiredError) Unwrap() error { return e.cause }

// signInRequired returns a RequiredError whose remedy is to reconnect the server.
func signInRequired(record server.Record, challenge oauth.Challenge, what string) *RequiredError {
	cause := problem.New(problem.SignInNeeded, "server %s %s", record.Name, what).With(record.RenewCredentials())
	return &RequiredError{challenge, cause}
}

// Credentials returns the credentials for a connection that was dialled with this
// record. They follow the stored record for as long as its URL is the same, and
// while the token is fresh they neither open the store nor take a lock.
func (k *Connector) Credentials(dialled server.Record) ports.Credentials {
	stored := vault.Watch(k.Vault, func(tx vault.Tx) (server.Record, error) {
		record, err := read(tx, dialled.ID)
		return k.fill(record), err
	})
	return &credentials{connector: k, dialled: dialled, stored: stored}
}

type credentials struct {
	connector *Connector
	dialled   server.Record
	stored    func(context.Context) (server.Record, error)
	// overdue is the grant whose renewal has taken longer than renewalWait, so later calls do not wait for it.
	overdue atomic.Pointer[oauth.Grant]
	checked atomic.Pointer[checkedRecord]
}

// checkedRecord is a stored record as it was at one time, after so many of the vault's transactions.
type checkedRecord struct {
	record       server.Record
	at           time.Time
	transactions uint64
}

// recheckAfter is how long a change by another process can go unnoticed by a request that no gate has judged.
const recheckAfter = 5 * time.Millisecond

// recent returns the stored record, and lets requests that come close together share one look at
// the store. A gate reads the same record before each call, and finding it changed takes a
// transaction. So a call never gets an older record than the one by which it was judged.
func (c *credentials) recent(ctx context.Context) (server.Record, error) {
	now, transactions := c.connector.Now(), c.connector.Vault.Transactions()
	if last := c.checked.Load(); last != nil && last.transactions == transactions && now.Sub(last.at).Abs() < recheckAfter {
		return last.record, nil
	}
	record, err := c.stored(ctx)
	if err == nil {
		c.checked.Store(&checkedRecord{record, now, transactions})
	}
	return record, err
}

func (c *credentials) Token(ctx context.Context) (secret.Text, error) {
	record, err := c.usable(c.recent(ctx))
	if err != nil {
		return secret.Text{}, err
	}
	grant := record.Remote.OAuth.Grant
	if grant == nil || !grant.Due(c.connector.Now()) {
		return tokenOf(record), nil
	}
	if !c.connector.Now().Before(grant.Expires) {
		return c.renew(ctx, record)
	}
	// The old token still works, so neither a slow provider nor an outage holds this call up.
	if overdue := c.overdue.Load(); grant.Same(overdue) && grant.Outage.Failures == overdue.Outage.Failures {
		return grant.Access, nil
	}
	bounded, cancel := context.WithTimeout(ctx, renewalWait)
	defer cancel()
	token, err := c.renew(bounded, record)
	switch {
	case !errors.Is(err, errUnrenewed) || ctx.Err() != nil:
	case c.connector.Now().Before(grant.Expires):
		if bounded.Err() != nil {
			c.overdue.Store(grant)
		}
		return grant.Access, nil
	case bounded.Err() != nil: // the old token has expired meanwhile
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
		return problem.New(problem.Denied, "server %s forbids this request (HTTP %d)", record.Name, r.Status)
	case !r.Token.Equal(tokenOf(record)), grant != nil && grant.Renewable() && r.PriorRejections > 0:
		return signInRequired(record, challenge, "refused a new token too, and may go on doing so")
	case grant != nil && grant.Renewable():
		_, err := c.renew(ctx, record)
		if needed := refusalIn(err); needed != nil {
			return &RequiredError{challenge, needed.cause}
		}
		return err
	case grant == nil && record.Filling != nil: // Other clients may have other values, so the stored server stays as it is.
		what := "refused the request's credentials (HTTP 401), with the present value of " + server.References(record.Filling.Variables)
		return &RequiredError{challenge, problem.New(problem.Denied, "server %s %s", record.Name, what).With(
			problem.Advise("give it a current value, and start the client again"), record.StoreValue(record.Filling.Variables[0].Name))}
	case r.Listening, !endsSignIn(record.Remote, challenge, c.connector.Now()),
		!slices.EqualFunc(record.Remote.Headers, c.dialled.Remote.Headers, sameHeader): // the stored headers have changed since
		return signInRequired(record, challenge, "refused the request's credentials (HTTP 401), and may go on doing so")
	}
	return c.markNeedsSignIn(ctx, record, challenge, "the server refused the request's credentials (HTTP 401)")
}

// endsSignIn reports whether a 401 proves that credentials which cannot be renewed are
// no longer valid. The status alone does not: a failing server sends it for good ones too.
func endsSignIn(remote *server.Remote, challenge oauth.Challenge, now time.Time) bool {
	switch grant := remote.OAuth.Grant; {
	case grant == nil && !remote.HeaderCommand.IsZero(): // The command's next run may print valid ones.
		return false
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
		needed := signInRequired(record, oauth.Challenge{}, "needs a new sign-in")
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
			_, err = c.connector.updateRecord(ctx, record.OwnerID(), func(stored *server.Record) bool {
				stored.Remote.OAuth.NeededScopes = oauth.StepUp(needed, stored.Remote.OAuth.NeededScopes)
				return stored.Updated.Equal(record.Updated)
			})
		}
	}
	missing := oauth.Scrub(strings.Join(challenge.Scopes, " "), append(record.Remote.ScrubbedTexts(), record.Remote.Token)...)
	return errors.Join(signInRequired(record, challenge, fmt.Sprintf("wants the scope %q for this request", missing)), err)
}

// markNeedsSignIn sets a server's status to needs_sign_in, unless it has changed since it was
// read as record. Nothing is deleted.
func (c *credentials) markNeedsSignIn(ctx context.Context, record server.Record, challenge oauth.Challenge, why string) error {
	needed := signInRequired(record, challenge, "needs a new sign-in, because "+why)
	marked, err := c.connector.updateRecord(context.WithoutCancel(ctx), record.OwnerID(), func(stored *server.Record) bool {
		unchanged := stored.Status == server.Connected && stored.Updated.Equal(record.Updated) && tokenOf(*stored).Equal(tokenOf(record))
		stored.Status, stored.Remote.OAuth.Challenge = server.NeedsSignIn, &challenge
		return unchanged
	})
	if marked {
		record.ID = record.OwnerID()
		err = c.connector.Audit.Append(auditRecord(audit.SignInNeeded, record, ""))
		if c.connector.OnSignInNeeded != nil {
			c.connector.OnSignInNeeded(record.ID)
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
