package events

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// worker does what one feed's state calls for. It keeps none of that state itself.
type worker struct {
	*leader
	peer *peer
	id   string
	at   int
	// Shared by a subscription, so that one with many names and a slow server cannot hold up the others.
	polling, renewing slots
}

// attempt is one go at the server, with the state that it started from.
type attempt struct {
	sub   subscription.Subscription
	feed  subscription.Feed
	began time.Time
}

func (w *worker) change(ctx context.Context, change func(*edit) error) error {
	return w.write(ctx, w.id, func(e edit) error { return e.amend(w.at, change) })
}

func (w *worker) look(ctx context.Context) (a attempt, err error) {
	err = w.Vault.View(ctx, func(tx vault.Tx) (err error) {
		if a.sub, err = subscriptionOf(tx, w.id); err == nil {
			a.feed, _, err = feeds.Get(tx, feedKey(w.id, w.at))
		}
		return err
	})
	a.began = w.Now()
	return a, err
}

func (w *worker) run(ctx context.Context, nudged bell) {
	resume := func(e *edit) error {
		e.feed.Resume(e.sub.Delivery)
		return nil
	}
	for w.report(ctx, w.change(ctx, resume)) {
		if !sleep(ctx, storeRetry) {
			return
		}
	}
	for ctx.Err() == nil {
		a, err := w.look(ctx)
		if wait := a.feed.Wait(a.began, a.sub.Rotations); err == nil && wait > 0 {
			nudged.await(ctx, wait)
			continue
		} else if err == nil {
			err = w.try(ctx, &a)
		}
		if w.report(ctx, err) {
			sleep(ctx, storeRetry)
		}
	}
}

// try makes an attempt, and returns an error only if its outcome could not be stored.
func (w *worker) try(ctx context.Context, a *attempt) (err error) {
	failure := subscription.Failure{Backoff: time.Second}
	switch {
	case a.feed.Status == subscription.Terminated:
		return w.revive(ctx)
	case a.sub.Delivery == subscription.Poll:
		failure.Backoff, err = w.Settings.PollFloor, w.poll(ctx, *a)
	case a.sub.Delivery == subscription.Push:
		failure.Jitter, err = rand.Float64(), w.stream(ctx, a)
	default:
		err = w.renewing.during(ctx, func() error { return w.renew(ctx, *a) })
	}
	if err == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // a stop is no failure of the server's
	}
	failure.Began, failure.Problem, failure.Snag = a.began, w.peer.explain(ctx, a.sub, err), snag(err)
	ends, revivable := ending(err)
	_, terminated := errors.AsType[termination](err)
	return w.change(ctx, func(e *edit) error {
		if e.sub.Delivery == subscription.Webhook {
			e.note(audit.RefreshFailed, "renewal", 1)
		}
		if ends || terminated {
			e.terminate(failure.Problem, revivable)
		} else {
			e.feed.Failed(e.now, failure)
		}
		return nil
	})
}

func (w *worker) revive(ctx context.Context) error {
	offer, err := w.peer.list(ctx)
	return w.change(ctx, func(e *edit) error {
		if err == nil {
			e.feed.Relisted(offer)
		}
		e.feed.AwaitListing(e.now)
		return nil
	})
}

// renew makes or renews the subscription at the server, which may send its challenge meanwhile.
func (w *worker) renew(ctx context.Context, a attempt) error {
	lease := subscription.Lease{Callback: a.feed.Callback, Rotations: a.sub.Rotations}
	if public := w.Settings.PublicBaseURL; subscription.CheckPublicURL(public) == nil {
		lease.Callback = a.sub.Callback(public)
	}
	delivery := rawjson.Object{}.With("mode", rawjson.String("webhook")).
		With("url", rawjson.String(lease.Callback)).With("secret", rawjson.String(a.sub.Secret.Reveal()))
	params := w.params(a.feed, a.feed.Position(), a.began).With("delivery", delivery.Value()).With("ttlMs", rawjson.Int(subscription.TTL.Milliseconds()))
	// It outlasts an unsubscribe, which it might otherwise undo unseen.
	answer, err := w.peer.ask(w.life, subscribeMethod, params)
	if err != nil {
		return err
	}
	if _, err := w.look(w.life); errors.Is(err, ErrUnknown) {
		_ = w.peer.leave(w.life, a.feed, lease.Callback) // what it still sends is refused
		return nil
	}
	remoteID := identifier(answer.Get("id"))
	if remoteID == "" {
		return errors.New("the server gave the subscription no id, so its deliveries cannot be told from others")
	}
	lease.RemoteID, lease.RefreshBefore, lease.DeliveryStatus = digest(remoteID), instant(answer.Get("refreshBefore")), deliveryStatus(answer.Get("deliveryStatus"))
	err = w.change(ctx, func(e *edit) error {
		cursor := cursorIn(answer)
		if !bytes.Equal(e.feed.Cursor, a.feed.Cursor) { // a delivery has moved it further meanwhile
			cursor = e.feed.Cursor
		}
		e.feed.Cursor = a.feed.Cursor // which is where a gap starts
		e.move(cursor, answer.Get("truncated").IsTrue() || a.feed.Skipping())
		e.feed.Renewed(e.now, lease)
		return nil
	})
	if err == nil && lease.Callback != a.feed.Callback {
		_ = w.peer.leave(ctx, a.feed, a.feed.Callback) // else its lease runs out
	}
	return err
}
