package events

import (
	"context"
	"reflect"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// edit is a change to one feed, inside a transaction.
type edit struct {
	*Receiver
	tx    vault.Tx
	now   time.Time
	sub   subscription.Subscription
	feed  subscription.Feed
	notes *[]note
}

// update runs a transaction, and audits what its edits have noted once it is committed.
func (g *Receiver) update(ctx context.Context, id string, write func(edit) error) error {
	var notes []note
	err := g.Vault.Update(ctx, func(tx vault.Tx) error {
		notes = nil
		sub, err := subscriptionOf(tx, id)
		if err != nil {
			return err
		}
		return write(edit{Receiver: g, tx: tx, now: g.Now(), sub: sub, notes: &notes})
	})
	if err == nil {
		g.audit(notes...)
	}
	return err
}

// amend changes the feed of Names[at]. It writes only what has changed, and
// nudges the leader if that has something new to do.
func (e edit) amend(at int, change func(*edit) error) error {
	key := feedKey(e.sub.ID, at)
	before, _, err := feeds.Get(e.tx, key)
	if err != nil {
		return err
	}
	e.feed = before
	if err := change(&e); err != nil || reflect.DeepEqual(before, e.feed) {
		return err
	}
	if before.Earlier == nil && e.feed.Earlier != nil || before.Revivable != e.feed.Revivable {
		e.sub.Nudges++
		if err := subscriptions.Put(e.tx, e.sub.ID, e.sub); err != nil {
			return err
		}
	}
	return feeds.Put(e.tx, key, e.feed)
}

func (e *edit) note(event audit.Event, word string, count int) {
	if count > 0 {
		*e.notes = append(*e.notes, noteOn(e.sub, event, word, e.feed.Name, count))
	}
}

// keep stores the arrivals that are no repeats, with the work that they start.
func (e *edit) keep(arrivals ...arrival) error {
	if len(arrivals) == 0 {
		return nil
	}
	l, err := ledgerOf(e.tx, e.sub)
	if err != nil {
		return err
	}
	stored := 0
	for _, a := range arrivals {
		if a.seen(e.tx) {
			continue
		}
		event, err := l.add(e.tx, e.now, a.entry)
		if err == nil {
			err = e.arrived(e.tx, event, a.whole)
		}
		if err != nil {
			return err
		}
		stored++
	}
	if stored > 0 {
		e.feed.Count(e.now, stored)
		e.note(audit.EventDelivered, string(e.sub.Delivery), stored)
		_, err = e.retain(e.tx, &l)
	}
	return err
}

// move takes the server's word on where the feed stands.
func (e *edit) move(cursor rawjson.Value, gap bool) {
	if gap {
		e.feed.Gap(e.now)
		e.note(audit.EventControl, "gap", 1)
	}
	e.feed.Advance(cursor)
}

func (e *edit) terminate(problem string, revivable bool) {
	if e.feed.Status != subscription.Terminated {
		e.feed.Terminate(e.now, problem, revivable)
		e.note(audit.EventControl, "terminated", 1)
	}
}
