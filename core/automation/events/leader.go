package events

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

const (
	// MaxRequests is the most polls at once, and the most renewals of one subscription.
	MaxRequests = 4
	// notice is how often the leader looks for changes.
	notice = 200 * time.Millisecond
	// storeRetry is the wait after the store has failed.
	storeRetry = 5 * time.Second
)

// reigns holds a token of the one leader whose writes count. The lock alone is
// not enough: whoever loses it learns that late.
var reigns = vault.Declare[string]("event_leader", vault.HomeOwned, vault.KeepUnlessLost)

var errDeposed = errors.New("another gateway has taken over the events")

// leader runs a crew for each server that has subscriptions.
type leader struct {
	*Receiver
	life   context.Context
	resign context.CancelCauseFunc
	work   sync.WaitGroup
	reign  string
	polls  slots
	crews  map[server.ID]*crew
}

func (g *Receiver) lead(ctx context.Context) error {
	l := &leader{Receiver: g, polls: make(slots, MaxRequests), crews: map[server.ID]*crew{}}
	l.life, l.resign = context.WithCancelCause(ctx)
	defer l.work.Wait()
	defer l.resign(nil)
	l.work.Go(func() {
		for wait := time.Duration(0); sleep(l.life, wait); wait = subscription.Sweep {
			l.report(l.life, l.prune(l.life))
		}
	})
	for wait := time.Duration(0); sleep(l.life, wait); {
		if wait = notice; l.report(l.life, l.muster()) {
			wait = storeRetry
		}
	}
	for _, c := range l.crews {
		c.dismiss()
	}
	return context.Cause(l.life)
}

// report passes on a failure of the store, and tells whether there was one.
func (l *leader) report(ctx context.Context, err error) bool {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrUnknown) {
		l.complain(err)
	}
	return err != nil
}

// muster brings the crews into line with the store.
func (l *leader) muster() error {
	subs, err := l.subscribed(l.life)
	if err == nil && len(subs) > 0 && l.reign == "" {
		err = l.claim()
	}
	if err != nil {
		return err
	}
	bySource := map[server.ID][]subscription.Subscription{}
	for _, sub := range subs {
		bySource[sub.Source()] = append(bySource[sub.Source()], sub)
	}
	for id, c := range l.crews {
		if bySource[id] == nil || c.footing != footingOf(l.life, c.source) {
			c.dismiss()
			delete(l.crews, id)
		}
	}
	for id, own := range bySource {
		if l.crews[id] == nil {
			s, err := l.sourceOf(id)
			if err != nil {
				return err
			}
			l.crews[id] = l.newCrew(s)
		}
		l.crews[id].assign(own)
	}
	return nil
}

func (l *leader) claim() error {
	reign := rand.Text()
	err := l.Vault.Update(l.life, func(tx vault.Tx) error { return reigns.Put(tx, leaderLock, reign) })
	if err == nil {
		l.reign = reign
	}
	return err
}

// write is [Receiver.update] for work that is still wanted, of a leader that still is one.
func (l *leader) write(ctx context.Context, id string, write func(edit) error) error {
	return l.update(ctx, id, func(e edit) error {
		switch reign, _, err := reigns.Get(e.tx, leaderLock); {
		case err != nil:
			return err
		case reign != l.reign:
			l.resign(errDeposed)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return write(e)
	})
}
