package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

const (
	// agreeTimeout is how long a change waits for the leader to have its word with the server.
	agreeTimeout = 2 * time.Minute
	// leaveTimeout is how long a server gets to learn that its subscriptions have ended.
	leaveTimeout = 10 * time.Second
	// glance is how often the store is looked at by somebody who waits for another process.
	glance = 50 * time.Millisecond
)

func (sr *Subscriber) auditBy(by string, r audit.Record) error {
	r.By = by
	return sr.Audit.Append(r)
}

// GatewayRunning reports whether any gateway is running, by whether the leader lock is taken.
func (sr *Subscriber) GatewayRunning(ctx context.Context) (bool, error) {
	began := sr.Now()
	unlock, err := sr.Locks.Lock(ctx, leaderLock+"-asking") // also shows how long a free lock takes
	if err != nil {
		return false, err
	}
	defer unlock()
	patience, cancel := context.WithTimeout(ctx, 2*glance+min(2*sr.Now().Sub(began), time.Second))
	defer cancel()
	resign, err := sr.Locks.Lock(patience, leaderLock)
	switch {
	case err == nil:
		resign()
		return false, nil
	case patience.Err() != nil:
		return true, ctx.Err()
	}
	return false, err
}

// awaitServer waits until the leader has had the server's answer to the present
// secret for every feed. Only the leader asks, so an old secret cannot overtake a new one.
func (sr *Subscriber) awaitServer(ctx context.Context, id string, over ...string) (record, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, agreeTimeout, fmt.Errorf("no gateway had the server's answer within %v; its log may say why", agreeTimeout))
	defer cancel()
	current := vault.Watch(sr.Vault, func(tx vault.Tx) (record, error) { return load(tx, id) })
	for {
		r, err := current(ctx)
		if err != nil {
			return r, err
		}
		settled := true
		for _, f := range r.feeds {
			switch {
			case slices.Contains(over, f.Name), f.Status == subscription.Active && f.Rotations == r.Rotations:
			case f.Problem != "":
				err = cmp.Or(err, errors.New(f.Name+": "+f.Problem))
			default:
				settled = false
			}
		}
		if settled {
			return r, err
		}
		if !sleep(ctx, glance) {
			return r, cmp.Or(err, context.Cause(ctx))
		}
	}
}

// Rotate gives a webhook subscription a new secret. If the server cannot be told
// now, the secret stands all the same, and a gateway keeps trying.
func (sr *Subscriber) Rotate(ctx context.Context, id string, actor Actor) (subscription.Report, error) {
	var (
		r    record
		over []string
	)
	err := sr.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		if r, err = load(tx, id); err != nil {
			return err
		}
		for at := range r.feeds {
			if r.feeds[at].Rekey(); r.feeds[at].Status == subscription.Terminated {
				over = append(over, r.feeds[at].Name)
			}
		}
		if len(over) == len(r.feeds) {
			return errors.New("the server has terminated this subscription: unsubscribe, and subscribe again")
		}
		if err := r.Rotate(sr.Now(), subscription.NewSecret()); err != nil {
			return err
		}
		r.Nudges++
		if err := r.save(tx); err != nil {
			return err
		}
		return sr.auditBy(actor.By, recordOn(r.Subscription, audit.SubscriptionRotated))
	})
	if err == nil && actor.Served {
		if r, err = sr.awaitServer(ctx, id, over...); err != nil {
			err = fmt.Errorf("the server has not taken the new secret yet; the gateway keeps trying, and accepts the old one for %v minutes: %w", subscription.RotationGrace.Minutes(), err)
		}
	}
	return r.Report(sr.Now(), r.feeds, nil), err
}

// Unsubscribe ends a subscription here, and then reports whether the server could be told. Its events stay.
func (sr *Subscriber) Unsubscribe(ctx context.Context, id, by string) (told bool, err error) {
	return sr.end(ctx, id, func(sub subscription.Subscription) error {
		return sr.auditBy(by, recordOn(sub, audit.SubscriptionRevoked))
	})
}

// UnsubscribeAll is for a server, or an agent if id has no Name, that is about to be removed with its credentials.
func (sr *Subscriber) UnsubscribeAll(ctx context.Context, id server.ID, by string) error {
	subs, err := sr.inScope(ctx, id)
	failures := make([]error, len(subs))
	var all sync.WaitGroup
	for i, sub := range subs {
		all.Go(func() {
			if _, err := sr.Unsubscribe(ctx, sub.ID, by); !errors.Is(err, ErrUnknown) {
				failures[i] = err
			}
		})
	}
	all.Wait()
	return cmp.Or(err, cmp.Or(failures...))
}

// end deletes a subscription if ended, which may be nil, agrees. A poll or a stream leaves nothing at the server.
func (sr *Subscriber) end(ctx context.Context, id string, ended func(subscription.Subscription) error) (told bool, err error) {
	var r record
	err = sr.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		if r, err = load(tx, id); err != nil {
			return err
		}
		if err := remove(tx, id); err != nil || ended == nil {
			return err
		}
		return ended(r.Subscription)
	})
	if err != nil || r.Delivery != subscription.Webhook {
		return err == nil, err
	}
	s, err := sr.source(r.Source())
	if err != nil {
		return false, err
	}
	p := s.connect(nil)
	defer p.link.Close()
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	var (
		all    sync.WaitGroup
		missed atomic.Bool
		turns  = make(slots, MaxRequests)
	)
	for _, f := range r.feeds {
		all.Go(func() {
			if turns.during(ctx, func() error { return p.leave(ctx, f, f.Callback) }) != nil {
				missed.Store(true)
			}
		})
	}
	all.Wait()
	return !missed.Load(), nil
}
