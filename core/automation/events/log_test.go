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

func (f *fixture) emit(name string, n int, data string) {
	for range n {
		f.server.Emit(name, data)
	}
	advance(11 * time.Second)
}

// rows counts the rows in the tables of events, except for the leader's token.
func (f *fixture) rows() (n int) {
	f.must(f.store.View(f.Context(), func(tx ports.Tx) error {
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
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.Settings.KeepEvents, f.Settings.KeepBytes = 3, 20<<10
		f.serve()
		f.subscribe(subscription.Poll, failed)
		f.subscribe(subscription.Poll, done)
		f.emit(failed, 1, `1`)
		f.emit(done, 3, `1`)
		f.wantEvents("e1 e2 e3 e4")
		rows := f.rows()
		f.emit(done, 1, `1`)
		f.wantEvents("e1 e3 e4 e5")
		equal(f, "rows", rows, f.rows())
		f.emit(done, 2, `"`+strings.Repeat("x", 11<<10)+`"`)
		f.wantEvents("e1 e7")
	})
}

func TestOldEventsAreDeletedEvenAfterAnUnsubscribe(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		stop := f.serve()
		id := f.subscribe(subscription.Webhook, done)
		f.emit(done, 1, `1`)
		_, err := f.Unsubscribe(f.Context(), id, "")
		f.must(err)
		stop()
		advance(f.Settings.KeepFor - time.Minute)
		f.serve()
		f.wantEvents("e1")
		advance(subscription.CheckInterval)
		equal(f, "rows", 0, f.rows())
	})
}

func TestRemovingAServerEndsItsSubscriptionsAndDropsItsEvents(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Webhook, failed)
		f.subscribe(subscription.Push, done)
		f.emit(done, 1100, `1`)
		f.update(func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova", Name: "other"}) })
		equal(f, "subscriptions", 2, len(f.reports()))
		f.update(func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, ci.Agent, vault.Pause{}) }) // A removal pauses the agent first.
		f.must(f.UnsubscribeAll(f.Context(), ci, "ada"))
		equal(f, "hooks", 0, len(f.server.Hooks()))
		f.update(func(tx vault.Tx) error { return vault.PausedAgents.Delete(tx, ci.Agent) })
		f.subscribe(subscription.Poll, done)
		f.update(func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) })
		f.wantEvents("")
		advance(subscription.CheckInterval)
		equal(f, "rows", 0, f.rows())
	})
}

func TestStoringCostsTheSameHoweverManyAreKept(t *testing.T) {
	cost := func(kept int) (touched int64) {
		withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
			f.Settings.KeepEvents = kept
			f.serve()
			f.subscribe(subscription.Push, done)
			f.emit(done, kept, `1`)
			before := f.store.touched.Load()
			f.emit(done, 1, `1`)
			touched = f.store.touched.Load() - before
			equal(f, "kept", kept, len(f.stored()))
		})
		return touched
	}
	equal(t, "records read", cost(10), cost(2000))
}

func TestTheLogIsPagedAcrossSubscriptions(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Push, done)
		id := f.subscribe(subscription.Push, failed)
		for _, name := range []string{done, failed, failed, done, failed} {
			f.emit(name, 1, `1`)
		}
		var pages []string
		for filter, more := (events.Filter{Agent: "nova", Limit: 2}), true; more; {
			var page []subscription.Event
			page, more = f.page(filter)
			pages, filter.Before = append(pages, idsOf(page)), page[len(page)-1].ID
		}
		equal(f, "pages", []string{"e4 e5", "e2 e3", "e1"}, pages)
		for want, filter := range map[string]events.Filter{"e2 e3 e5": {Subscription: id, Limit: 3}, "": {Agent: "other", Limit: 3}} {
			page, more := f.page(filter)
			equal(f, "page", want, idsOf(page))
			equal(f, "more", false, more)
		}
	})
}
