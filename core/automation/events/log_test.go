package events_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
	"github.com/toolgate/toolgate/ports"
)

func (w *world) emit(name string, n int, data string) {
	for range n {
		w.server.Emit(name, data)
	}
	pass(11 * time.Second)
}

// rows counts what the tables of events hold, the leader's token aside.
func (w *world) rows() (n int) {
	w.must(w.store.View(w.Context(), func(tx ports.Tx) error {
		for _, table := range tx.Tables() {
			for range tx.Scan(table, "") {
				if strings.HasPrefix(table, "event") && table != "event_leader" {
					n++
				}
			}
		}
		return nil
	}))
	return n
}

func TestAFloodPushesOutOnlyItsOwnEvents(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.Settings.KeepEvents, w.Settings.KeepBytes = 3, 20<<10
		w.serve()
		w.subscribe(subscription.Poll, failed)
		w.subscribe(subscription.Poll, done)
		w.emit(failed, 1, `1`)
		w.emit(done, 3, `1`)
		w.has("e1 e2 e3 e4")
		rows := w.rows()
		w.emit(done, 1, `1`)
		w.has("e1 e3 e4 e5")
		same(w, "rows", rows, w.rows())
		w.emit(done, 2, `"`+strings.Repeat("x", 11<<10)+`"`)
		w.has("e1 e7")
	})
}

func TestOldEventsGoEvenAfterTheirSubscription(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		stop := w.serve()
		id := w.subscribe(subscription.Webhook, done)
		w.emit(done, 1, `1`)
		_, err := w.Unsubscribe(w.Context(), id, "")
		w.must(err)
		stop()
		pass(w.Settings.KeepFor - time.Minute)
		w.serve()
		w.has("e1")
		pass(subscription.Sweep)
		same(w, "rows", 0, w.rows())
	})
}

func TestRemovingAServerEndsItsSubscriptionsAndDropsItsEvents(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.subscribe(subscription.Webhook, failed)
		w.subscribe(subscription.Push, done)
		w.emit(done, 1100, `1`)
		w.update(func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova", Name: "other"}) })
		same(w, "subscriptions", 2, len(w.reports()))
		w.update(func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, ci.Agent, vault.Pause{}) }) // as a removal does first
		w.must(w.UnsubscribeAll(w.Context(), ci, "ada"))
		same(w, "hooks", 0, len(w.server.Hooks()))
		w.update(func(tx vault.Tx) error { return vault.PausedAgents.Delete(tx, ci.Agent) })
		w.subscribe(subscription.Poll, done)
		w.update(func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) })
		w.has("")
		pass(subscription.Sweep)
		same(w, "rows", 0, w.rows())
	})
}

func TestStoringCostsTheSameHoweverManyAreKept(t *testing.T) {
	cost := func(kept int) (touched int64) {
		inWorld(t, "", fakeevents.Options{}, func(w *world) {
			w.Settings.KeepEvents = kept
			w.serve()
			w.subscribe(subscription.Push, done)
			w.emit(done, kept, `1`)
			before := w.store.touched.Load()
			w.emit(done, 1, `1`)
			touched = w.store.touched.Load() - before
			same(w, "kept", kept, len(w.stored()))
		})
		return touched
	}
	same(t, "records read", cost(10), cost(2000))
}

func TestTheLogIsPagedAcrossSubscriptions(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.subscribe(subscription.Push, done)
		id := w.subscribe(subscription.Push, failed)
		for _, name := range []string{done, failed, failed, done, failed} {
			w.emit(name, 1, `1`)
		}
		var pages []string
		for filter, more := (events.Filter{Agent: "nova", Limit: 2}), true; more; {
			var page []subscription.Event
			page, more = w.page(filter)
			pages, filter.Before = append(pages, idsOf(page)), page[len(page)-1].ID
		}
		same(w, "pages", []string{"e4 e5", "e2 e3", "e1"}, pages)
		for want, filter := range map[string]events.Filter{"e2 e3 e5": {Subscription: id, Limit: 3}, "": {Agent: "other", Limit: 3}} {
			page, more := w.page(filter)
			same(w, "page", want, idsOf(page))
			same(w, "more", false, more)
		}
	})
}
