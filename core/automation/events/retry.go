package events

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// earlyRetryInterval is the least time between two looks for feeds to try early. It keeps a busy feed
// from cancelling the back-off of one that always fails.
const earlyRetryInterval = time.Minute

// Retry has the failing and the terminated names of a subscription tried at once, from their cursors.
// If a gateway runs, it waits for the outcome, which the report shows.
func (sr *Subscriber) Retry(ctx context.Context, id string, actor Actor) (subscription.Report, error) {
	listing, err := sr.prepareRetry(ctx, id)
	if err != nil {
		return subscription.Report{}, err
	}
	var r record
	asked := sr.Now()
	err = sr.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		if r, err = loadRecord(tx, id); err != nil {
			return err
		}
		if err := r.checkReplaced(tx); err != nil {
			return err
		}
		for i := range r.feeds {
			if listing != nil {
				r.feeds[i].ApplyListing(*listing)
			}
			r.feeds[i].Retry(asked)
		}
		r.Revision++
		return r.save(tx)
	})
	if err == nil {
		err = audit.Unrecorded(sr.auditBy(actor.By, auditRecord(r.Subscription, audit.SubscriptionRetried)))
	}
	if err == nil && actor.GatewayRunning {
		r, err = sr.await(ctx, id, func(r record) (bool, error) {
			return !slices.ContainsFunc(r.feeds, func(f subscription.Feed) bool { return f.Due.Equal(asked) }), nil
		})
	}
	return r.Report(sr.Now(), r.feeds, nil), err
}

// prepareRetry returns an error if the subscription's server may not be used. If one of the names has
// left the server's listing, it also returns the current listing, provided that it can be read.
func (sr *Subscriber) prepareRetry(ctx context.Context, id string) (*subscription.Listing, error) {
	var r record
	err := sr.Vault.View(ctx, func(tx vault.Tx) (err error) {
		r, err = loadRecord(tx, id)
		return err
	})
	if err == nil {
		err = sr.checkAvailable(ctx, r.Source())
	}
	if err == nil && slices.ContainsFunc(r.feeds, func(f subscription.Feed) bool { return f.Unlisted }) {
		if listing, err := sr.Discover(ctx, r.Source()); err == nil {
			return &listing, nil
		}
	}
	return nil, err
}

// checkReplaced returns an error if another subscription has taken over a name that the server has
// terminated here.
func (r record) checkReplaced(tx vault.Tx) error {
	ended := record{Subscription: r.Subscription}
	ended.Names = nil
	for _, f := range r.feeds {
		if f.Status == subscription.Terminated && !f.Retryable {
			ended.Names, ended.feeds = append(ended.Names, f.Name), append(ended.feeds, f)
		}
	}
	others, err := subscriptionsIn(tx, r.Source())
	for _, other := range others {
		if other.ID != r.ID && other.Mode == r.Mode {
			err = cmp.Or(err, ended.checkDuplicate(tx, other.ID))
		}
	}
	return err
}

// retryWhenAnswered ends the back-off of the feeds that found the server down, once it answers any
// request or delivers an event.
func (c *serverWorkers) retryWhenAnswered() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.answered:
		}
		c.leader.failed(c.ctx, c.leader.RetryUnanswered(c.ctx, c.id))
		retry.Sleep(c.ctx, earlyRetryInterval)
	}
}

// RetryUnanswered makes those feeds of a server due whose last attempt got no answer. It is called
// when the server has answered something else.
func (sr *Subscriber) RetryUnanswered(ctx context.Context, id server.ID) error {
	now := sr.Now()
	// retried returns the subscriptions that have such feeds, with the change made.
	retried := func(tx vault.Tx) (changed []record, err error) {
		records, err := recordsIn(tx, id)
		for _, r := range records {
			waiting := false
			for i, f := range r.feeds {
				if f.Unanswered && f.Due.After(now) {
					r.feeds[i].Retry(now)
					waiting = true
				}
			}
			if r.Revision++; waiting {
				changed = append(changed, r)
			}
		}
		return changed, err
	}
	var changed []record
	err := sr.Vault.View(ctx, func(tx vault.Tx) (err error) {
		changed, err = retried(tx)
		return err
	})
	if err != nil || changed == nil {
		return err
	}
	return sr.Vault.Update(ctx, func(tx vault.Tx) error {
		changed, err := retried(tx)
		for _, r := range changed {
			err = cmp.Or(err, r.save(tx))
		}
		return err
	})
}
