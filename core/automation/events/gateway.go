package events

import (
	"context"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

const leaderLock = "events"

// Receiver is one running gateway's part in receiving events. It is safe for concurrent use.
type Receiver struct {
	*Subscriber
	arrived    OnEvent
	complain   func(error)
	subscribed func(context.Context) (map[string]subscription.Subscription, error)
	tally      tally

	mu      sync.Mutex
	sources map[server.ID]*source
}

// NewReceiver starts nothing. Complain gets the failures that no subscription's health can show.
func NewReceiver(sr *Subscriber, arrived OnEvent, complain func(error)) *Receiver {
	return &Receiver{
		Subscriber: sr, arrived: arrived, complain: complain, sources: map[server.ID]*source{},
		tally: tally{written: map[kind]int{}, held: map[audit.Record]int{}},
		subscribed: vault.Watch(sr.Vault, func(tx vault.Tx) (map[string]subscription.Subscription, error) {
			all, err := subscriptions.List(tx, "")
			byID := make(map[string]subscription.Subscription, len(all))
			for _, sub := range all {
				byID[sub.ID] = sub
			}
			return byID, err
		}),
	}
}

// Run leads whenever it can get the lock, until ctx ends and its requests have finished.
func (g *Receiver) Run(ctx context.Context) {
	var minutes sync.WaitGroup
	defer g.closeMinute()
	defer minutes.Wait()
	minutes.Go(func() {
		for sleep(ctx, time.Minute) {
			g.closeMinute()
		}
	})
	for ctx.Err() == nil {
		if err := g.Locks.Lead(ctx, leaderLock, g.lead); err != nil && ctx.Err() == nil {
			g.complain(err)
		}
		sleep(ctx, time.Second)
	}
}

// sourceOf is the same for as long as the gateway runs, so that it remembers earlier credentials.
func (g *Receiver) sourceOf(id server.ID) (*source, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s := g.sources[id]; s != nil {
		return s, nil
	}
	s, err := g.source(id)
	if err == nil {
		g.sources[id] = s
	}
	return s, err
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool { return bell(nil).await(ctx, d) }

// bell wakes one goroutine, now or when it next waits. It needs a capacity of one.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// await waits for d at most, and reports false if ctx has ended.
func (b bell) await(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-b:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// slots bounds by its capacity how much is done at once.
type slots chan struct{}

func (s slots) during(ctx context.Context, work func() error) error {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
