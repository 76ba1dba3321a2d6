package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Each key starts with a subscription's id, so that one that is flooded pushes out only its own events.
var (
	ledgers = vault.Declare[ledger]("event_ledgers", withSubscriptions, vault.KeepUnlessLost)
	entries = vault.Declare[entry]("events", withSubscriptions, vault.KeepUnlessLost)
	marks   = vault.Declare[struct{}]("event_marks", withSubscriptions, vault.KeepUnlessLost)
)

const (
	// chunk is the most events that one transaction stores, and about the most that it deletes.
	chunk = 500
	// entryOverhead is roughly what an event takes beside its data.
	entryOverhead = 512
)

// entry is a stored event, with the marks that stop its repeats for as long as it is kept.
type entry struct {
	Event subscription.Event `json:"event"`
	Marks []string           `json:"marks"`
}

func (e entry) key() string { return e.Event.Subscription + "/" + e.Event.ID }
func (e entry) size() int   { return len(e.Event.Data) + entryOverhead }

// arrival is an event that is ready to be stored.
type arrival struct {
	entry
	whole rawjson.Value
}

// arrivalOf reads an occurrence, and reports false for one that is not the feed's or has no id.
func arrivalOf(sub subscription.Subscription, name string, body rawjson.Object, clean func(rawjson.Value) rawjson.Value) (arrival, bool) {
	id, claimed := identifier(body.Get("eventId")), body.Get("name")
	if id == "" || claimed != nil && !claimed.Is(name) {
		return arrival{}, false
	}
	shownID, _ := clean(rawjson.String(id)).Text()
	whole := clean(body.Get("data"))
	event := sub.NewEvent(name, shownID, instant(body.Get("timestamp")), whole)
	return arrival{entry{event, []string{markOf(sub.ID, name, "event", id)}}, whole}, true
}

func markOf(sub, name, kind, id string) string { return sub + "/" + digest(name, kind, id) }

func (a arrival) seen(tx vault.Tx) bool {
	return slices.ContainsFunc(a.Marks, func(mark string) bool { return marks.Has(tx, mark) })
}

// ledger keeps count of one subscription's events, so that nobody has to. It lasts as long as any of them.
type ledger struct {
	Subscription string `json:"subscription"`
	Agent        string `json:"agent"`
	Server       string `json:"server"`
	Count        int    `json:"count"`
	Bytes        int    `json:"bytes"`
	// Last is the newest event's place in the order of arrival: about its time, in nanoseconds.
	Last      int64                   `json:"last"`
	Allowance subscription.RateWindow `json:"allowance,omitempty"`
	Forgotten bool                    `json:"forgotten,omitzero"`
}

func ledgerOf(tx vault.Tx, sub subscription.Subscription) (ledger, error) {
	l, _, err := ledgers.Get(tx, sub.ID)
	l.Subscription, l.Agent, l.Server = sub.ID, sub.Agent, sub.Server
	return l, err
}

func (l *ledger) add(tx vault.Tx, now time.Time, e entry) (subscription.Event, error) {
	l.Count, l.Bytes, l.Last = l.Count+1, l.Bytes+e.size(), max(l.Last+1, now.UnixNano())
	e.Event.ID, e.Event.Time = fmt.Sprintf("%016x%s", l.Last, strings.TrimPrefix(l.Subscription, idPrefix)), now
	for _, mark := range e.Marks {
		if err := marks.Put(tx, mark, struct{}{}); err != nil {
			return e.Event, err
		}
	}
	return e.Event, entries.Put(tx, e.key(), e)
}

// tidy saves the ledger after it has dropped the oldest events while they are
// surplus, and reports whether it stopped only because a transaction should be short.
func (l *ledger) tidy(tx vault.Tx, surplus func(oldest subscription.Event) bool) (more bool, err error) {
	var doomed []entry
	for e, err := range entries.All(tx, l.Subscription+"/") {
		if err != nil {
			return false, err
		}
		if more = len(doomed) == 2*chunk; more || !surplus(e.Event) {
			break
		}
		doomed, l.Count, l.Bytes = append(doomed, e), l.Count-1, l.Bytes-e.size()
	}
	for _, e := range doomed {
		for _, mark := range e.Marks {
			err = cmp.Or(err, marks.Delete(tx, mark))
		}
		err = cmp.Or(err, entries.Delete(tx, e.key()))
	}
	if l.Count == 0 && !subscriptions.Has(tx, l.Subscription) {
		return false, cmp.Or(err, ledgers.Delete(tx, l.Subscription))
	}
	return more, cmp.Or(err, ledgers.Put(tx, l.Subscription, *l))
}

// retain holds a ledger to the settings. The newest event is never too large to keep.
func (sr *Subscriber) retain(tx vault.Tx, l *ledger) (more bool, err error) {
	horizon := sr.Now().Add(-sr.Settings.KeepFor)
	return l.tidy(tx, func(oldest subscription.Event) bool {
		return l.Forgotten || oldest.Time.Before(horizon) || l.Count > sr.Settings.KeepEvents || l.Bytes > sr.Settings.KeepBytes && l.Count > 1
	})
}

// prune is for the subscriptions that get no new events, with which the others are pruned.
func (sr *Subscriber) prune(ctx context.Context) error {
	var ids []string
	err := sr.Vault.View(ctx, func(tx vault.Tx) error {
		ids = ledgers.Keys(tx, "")
		return nil
	})
	for _, id := range ids {
		for more := true; more && err == nil; {
			err = sr.Vault.Update(ctx, func(tx vault.Tx) (err error) {
				var l ledger
				if l, more, err = ledgers.Get(tx, id); more && err == nil {
					more, err = sr.retain(tx, &l)
				}
				return err
			})
		}
	}
	return err
}

// Events returns events, newest first, and whether there are older ones.
func (sr *Subscriber) Events(ctx context.Context, f Filter) (events []subscription.Event, more bool, err error) {
	if f.Before != "" && server.CheckName("", f.Before) != nil {
		return nil, false, problem.InField("before", errors.New("before must be the id of a stored event"))
	}
	err = sr.Vault.View(ctx, func(tx vault.Tx) (err error) {
		events, err = newest(tx, f, f.Limit+1)
		return err
	})
	return events[:min(len(events), f.Limit)], len(events) > f.Limit, err
}

// newest merges the subscriptions' logs, and reads each only as far as it can still matter.
func newest(tx vault.Tx, f Filter, n int) (events []subscription.Event, _ error) {
	all, err := ledgers.List(tx, "")
	if err != nil {
		return nil, err
	}
	for _, l := range all {
		if l.Forgotten || !covers(server.ID{Agent: f.Agent, Name: f.Server}, l.Agent, l.Server) || cmp.Or(f.Subscription, l.Subscription) != l.Subscription {
			continue
		}
		prefix := l.Subscription + "/"
		for e, err := range entries.Backward(tx, prefix, prefix+cmp.Or(f.Before, "~")) {
			if err != nil {
				return nil, err
			}
			at, _ := slices.BinarySearchFunc(events, e.Event.ID, func(e subscription.Event, id string) int { return strings.Compare(id, e.ID) })
			if at >= n {
				break
			}
			events = slices.Insert(events, at, e.Event)
			events = events[:min(len(events), n)]
		}
	}
	return events, nil
}
