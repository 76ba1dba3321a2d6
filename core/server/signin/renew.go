package signin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// renewalWait is how long a call whose token still works waits for a renewal.
const renewalWait = 2 * time.Second

// errUnrenewed marks a renewal that failed and left the grant as it was.
var errUnrenewed = errors.New("could not renew the token")

// renewal is a provider's answer that is not in the store yet.
type renewal struct {
	id           server.ID
	spent, fresh *oauth.Grant
}

// tokensOf identifies a grant, whichever agent holds it by now.
func tokensOf(g *oauth.Grant) (tokens [2]string) {
	if g != nil {
		tokens = [2]string{g.Access.Reveal(), g.Refresh.Reveal()}
	}
	return tokens
}

// renew returns a newer token than that of the record that the caller has seen.
// ctx ends the caller's wait, but not a renewal that has begun: a refresh token
// may be spent as soon as it is sent, so its answer is always awaited and
// stored, at the latest before [Connector.Close] returns.
func (c *credentials) renew(ctx context.Context, record server.Record) (secret.Text, error) {
	seen := record.Remote.OAuth.Grant
	if seen.BackingOff(c.connector.Now()) {
		return secret.Text{}, outageError(record.OwnerID(), seen.Outage)
	}
	var token secret.Text
	done := make(chan error, 1)
	go func() {
		var err error
		token, err = c.renewLocked(ctx, record.OwnerID(), seen)
		for moved, ok := errors.AsType[handedOver](err); ok; moved, ok = errors.AsType[handedOver](err) {
			token, err = c.renewLocked(ctx, moved.to, seen)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return token, err
	case <-ctx.Done():
		return secret.Text{}, fmt.Errorf("%w of server %s: %w", errUnrenewed, c.dialled.Name, ctx.Err())
	}
}

// handedOver says that a grant has moved to another record, and so under another lock.
type handedOver struct{ to server.ID }

func (handedOver) Error() string { return "the server was handed over" }

// renewLocked writes to the record that holds the grant, id, so that the answer
// is kept even if a borrower who asked has lost the server meanwhile.
func (c *credentials) renewLocked(ctx context.Context, id server.ID, seen *oauth.Grant) (secret.Text, error) {
	k := c.connector
	unlock, err := LockGrant(ctx, k.Locks, id)
	if err != nil {
		return secret.Text{}, fmt.Errorf("%w of server %s: %w", errUnrenewed, id.Name, err)
	}
	defer unlock()
	k.renewing.RLock()
	defer k.renewing.RUnlock()
	if k.closed {
		return secret.Text{}, fmt.Errorf("%w of server %s: Toolgate is stopping", errUnrenewed, id.Name)
	}
	ctx = context.WithoutCancel(ctx)

	var record server.Record
	err = k.Vault.View(ctx, func(tx vault.Tx) error {
		record, err = c.usable(read(tx, c.dialled.ID))
		return err
	})
	if err != nil {
		return secret.Text{}, err
	}
	if record.OwnerID() != id {
		return secret.Text{}, handedOver{record.OwnerID()}
	}
	grant := record.Remote.OAuth.Grant
	held, _ := k.unsaved.Load(tokensOf(grant))
	switch unsaved, found := held.(*renewal); {
	case found && unsaved.spent.Same(grant):
		return c.saveRenewal(ctx, &renewal{id: id, spent: grant, fresh: unsaved.fresh})
	case !grant.Same(seen): // another process has renewed it
		return tokenOf(record), nil
	case grant.Outage.Failures != seen.Outage.Failures: // another process has just tried and failed
		return secret.Text{}, outageError(id, grant.Outage)
	}

	provider, err := k.Provider(forAddressCheck(record))
	if err != nil {
		return secret.Text{}, err
	}
	sent := k.Now()
	tokens, err := provider.Token(ctx, grant.GrantParams, oauth.TokenRequest{Refresh: grant.Refresh})
	if err != nil {
		return secret.Text{}, c.recordFailure(ctx, record, err)
	}
	return c.saveRenewal(ctx, &renewal{id: id, spent: grant, fresh: new(grant.With(tokens, sent))})
}

// saveRenewal stores a renewal. If the store fails, the next call on any connection
// stores it rather than spending the old refresh token again.
func (c *credentials) saveRenewal(ctx context.Context, r *renewal) (secret.Text, error) {
	c.connector.unsaved.Store(tokensOf(r.spent), r)
	replaced, err := c.connector.replaceGrant(ctx, r.id, r.spent, r.fresh)
	if err != nil {
		return secret.Text{}, fmt.Errorf("store the renewed token of server %s: %w", c.dialled.Name, err)
	}
	c.connector.unsaved.Delete(tokensOf(r.spent))
	if replaced {
		return r.fresh.Access, nil
	}
	record, err := c.usable(c.stored(ctx)) // reconnected or removed meanwhile
	if err != nil {
		return secret.Text{}, err
	}
	return tokenOf(record), nil
}

func (k *Connector) replaceGrant(ctx context.Context, id server.ID, old, next *oauth.Grant) (bool, error) {
	return k.updateRecord(ctx, id, func(stored *server.Record) bool {
		same := stored.Remote.OAuth.Grant.Same(old)
		stored.Remote.OAuth.Grant = next
		return same
	})
}

func (c *credentials) recordFailure(ctx context.Context, record server.Record, cause error) error {
	if failure := oauth.AsProviderError(cause); failure != nil && failure.EndsGrant() {
		return c.markNeedsSignIn(ctx, record, oauth.Challenge{}, failure.Error())
	}
	record.ID = record.OwnerID()
	grant := record.Remote.OAuth.Grant
	next := grant.Failed(failedStep("ask for a token", cause), c.connector.Now())
	_, err := c.connector.replaceGrant(ctx, record.ID, grant, &next)
	if err == nil && next.Outage.LooksPermanent() && !grant.Outage.LooksPermanent() {
		err = c.connector.Audit.Append(auditRecord(audit.RenewalFailing, record, ""))
	}
	return errors.Join(outageError(record.ID, next.Outage), err)
}

func outageError(id server.ID, o oauth.Outage) error {
	err := problem.New(problem.Unavailable, "%w of server %s (%w): the sign-in is kept, and later calls try again", errUnrenewed, id.Name, failureOf(o.Cause, o.Remedies))
	if o.LooksPermanent() {
		return problem.New(problem.SignInNeeded, "%w; as the provider keeps rejecting it, it has probably ended", err).With(server.Reconnect(id))
	}
	return err
}

// saveInterval is the time between tries to store a renewal. After an outage the store
// delays new locks for much longer, so the renewal is stored before another process can renew.
const saveInterval = 100 * time.Millisecond

// RetryUnsaved keeps trying, until ctx ends, to store the renewals that the store could
// not take. Otherwise another replica would spend their refresh tokens again.
func (k *Connector) RetryUnsaved(ctx context.Context) {
	for retry.Sleep(ctx, saveInterval) {
		for spent, held := range k.unsaved.Range {
			if r, ok := held.(*renewal); ok {
				if _, err := k.replaceGrant(ctx, r.id, r.spent, r.fresh); err == nil {
					k.unsaved.CompareAndDelete(spent, r)
				}
			}
		}
	}
}
