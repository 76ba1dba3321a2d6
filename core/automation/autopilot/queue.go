package autopilot

import (
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/vault"
)

// MaxFinishedItems is how much ended work stays on record.
const MaxFinishedItems = 10_000

// A ticket is work that has not ended, with all that it needs of its event.
type ticket struct {
	Item Item
	// Event is nil for a scheduled check. It is a copy, since work may outlast the stored one.
	Event *subscription.Event
}

func (t ticket) key() string { return queueOf(t.Item.Source, t.Item.Agent) + ordinal(t.Item.ID) }

func (t ticket) size() int {
	if t.Event == nil {
		return 0
	}
	return len(t.Event.Data) + len(t.Event.EventID) + len(t.Event.Name)
}

func queueOf(source Source, agent string) string { return source.Key() + "/" + agent + "/" }

func ordinal(n int64) string { return fmt.Sprintf("%016x", n) }

func count(tx vault.Tx, name string) (int64, error) {
	n, _, err := counters.Get(tx, name)
	if err != nil {
		return 0, err
	}
	return n + 1, counters.Put(tx, name, n+1)
}

// retally changes the tally of a source, unless that has been removed.
func retally(tx vault.Tx, source Source, change func(*Counters) error) error {
	tally, found, err := tallies.Get(tx, source.Key())
	if err != nil || !found {
		return err
	}
	if err := change(&tally); err != nil {
		return err
	}
	return tallies.Put(tx, source.Key(), tally)
}

// Enqueue queues the work of an event, in the transaction that stores it.
// Conditions see whole, the data before it was cut.
func (d *Dispatcher) Enqueue(tx vault.Tx, stored subscription.Event, whole rawjson.Value) error {
	allRules, err := rules.List(tx, "")
	if err != nil {
		return err
	}
	duties, err := responsibilities.List(tx, "")
	if err != nil || len(allRules)+len(duties) == 0 {
		return err
	}
	e, now := NewEvent(stored, whole), d.Now()
	var caused []Item
	for _, rule := range allRules {
		if rule.Matches(e) {
			caused = append(caused, rule.Work(e))
		}
	}
	for _, duty := range duties {
		if !duty.RateLimit().Ended(now) && duty.Matches(e) {
			caused = append(caused, duty.Work(e))
		}
	}
	for _, item := range caused {
		err := retally(tx, item.Source, func(tally *Counters) error {
			if tally.Paused && item.Rule != "" { // a paused responsibility goes on collecting
				return nil
			}
			return d.enqueue(tx, tally, ticket{item, &stored}, now)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Dispatcher) enqueue(tx vault.Tx, tally *Counters, t ticket, now time.Time) (err error) {
	t.Item.Queued = now
	if t.Item.ID, err = count(tx, "items"); err != nil {
		return err
	}
	switch {
	case t.Item.State == Dropped:
		return end(tx, t.Item, Dropped, t.Item.Reason, now)
	case tally.Queued() >= d.Settings.MaxWaiting:
		tally.Overflowed++
		return end(tx, t.Item, Dropped, QueueFull, now)
	}
	return wait(tx, tally, t)
}

func wait(tx vault.Tx, tally *Counters, t ticket) error {
	t.Item.State, t.Item.Started = Waiting, time.Time{}
	tally.Count(t.Item.Agent, 1)
	tally.CheckWaits = tally.CheckWaits || t.Event == nil
	return put(tx, waiting, t)
}

func put(tx vault.Tx, table vault.Table[ticket], t ticket) error {
	return errors.Join(table.Put(tx, t.key(), t), items.Put(tx, ordinal(t.Item.ID), t.Item))
}

// end records how work ended, and lets go of the oldest such record.
func end(tx vault.Tx, item Item, state State, reason string, now time.Time) error {
	item.State, item.Reason, item.Ended = state, reason, now
	n, err := count(tx, "endings")
	if err == nil {
		err = errors.Join(items.Put(tx, ordinal(item.ID), item), endings.Put(tx, ordinal(n), item.ID))
	}
	if err != nil || n <= MaxFinishedItems {
		return err
	}
	oldest, _, _ := endings.Get(tx, ordinal(n-MaxFinishedItems)) // a damaged one goes too
	return errors.Join(items.Delete(tx, ordinal(oldest)), endings.Delete(tx, ordinal(n-MaxFinishedItems)))
}

// dequeue takes all of a source's waiting work off the queue, and hands on what is not damaged.
func dequeue(tx vault.Tx, source Source, then func(ticket) error) error {
	for _, key := range waiting.Keys(tx, source.Key()+"/") {
		t, _, damaged := waiting.Get(tx, key)
		err := waiting.Delete(tx, key)
		if err == nil && damaged == nil {
			err = then(t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func drop(tx vault.Tx, source Source, reason string, now time.Time) error {
	return dequeue(tx, source, func(t ticket) error { return end(tx, t.Item, Dropped, reason, now) })
}

// remove needs none of the source's records to be readable.
func remove(tx vault.Tx, source Source, now time.Time) error {
	key := source.Key()
	return errors.Join(rules.Delete(tx, key), responsibilities.Delete(tx, key), tallies.Delete(tx, key), drop(tx, source, Removed, now))
}
