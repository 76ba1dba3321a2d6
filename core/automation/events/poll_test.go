package events_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
)

func TestASlowPollIsClampedAndLosesNothing(t *testing.T) {
	for wish, want := range map[time.Duration]time.Duration{
		4999 * time.Millisecond: 5 * time.Second, 5001 * time.Millisecond: 5001 * time.Millisecond,
		time.Hour - time.Second: time.Hour - time.Second, time.Hour + time.Second: time.Hour,
	} {
		inWorld(t, wish.String(), fakeevents.Options{NextPoll: wish}, func(w *world) {
			w.serve()
			w.subscribe(subscription.Poll, done)
			w.server.Emit(done, `1`)
			pass(2 * want)
			w.has("e1")
			same(w, "pauses", []time.Duration{want, want}, w.pauses("events/poll"))
			calls := w.server.Calls("events/poll")
			same(w, "cursors", []string{"", "c0", "c1"}, []string{calls[0].Cursor, calls[1].Cursor, calls[2].Cursor})
			same(w, "maxAgeMs", 5*time.Minute+want, calls[2].MaxAge)
		})
	}
}

func TestAPassDrainsTenBatches(t *testing.T) {
	inWorld(t, "", fakeevents.Options{Batch: 1, NextPoll: time.Hour}, func(w *world) {
		w.serve()
		w.subscribe(subscription.Poll, done)
		for range 11 {
			w.server.Emit(done, `1`)
		}
		pass(time.Hour)
		same(w, "after a pass", 10, len(w.stored()))
		pass(5 * time.Second)
		same(w, "after the next", 11, len(w.stored()))
	})
}

func TestFailedPollsBackOffToFifteenMinutesAndLoseNothing(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.subscribe(subscription.Poll, done)
		w.server.Refuse("events/poll", "", fakeevents.Broken)
		w.server.Emit(done, `1`)
		pass(55 * time.Minute)
		same(w, "pauses", "[5s 5s 10s 20s 40s 1m20s 2m40s 5m20s 10m40s 15m0s 15m0s]", fmt.Sprint(w.pauses("events/poll")))
		same(w, "health", subscription.Failing, w.reports()[0].Health)
		w.server.Refuse("events/poll", "", "")
		pass(15 * time.Minute)
		w.has("e1")
		same(w, "health", subscription.Healthy, w.reports()[0].Health)
	})
}

func TestFourPollsRunAtOnce(t *testing.T) {
	inWorld(t, "", fakeevents.Options{Types: manyTypes(9)}, func(w *world) {
		for i := range 9 {
			w.subscribe(subscription.Poll, fmt.Sprint("t", i))
		}
		var (
			mu         sync.Mutex
			open, most int
		)
		count := func(by int) {
			mu.Lock()
			defer mu.Unlock()
			open += by
			most = max(most, open)
		}
		w.intercept(func(m jsonrpc.Message) string {
			if m.Method == "events/poll" {
				count(1)
				time.Sleep(3 * time.Second)
				count(-1)
			}
			return ""
		})
		stop := w.serve()
		pass(time.Minute)
		stop()
		pass(time.Minute)
		same(w, "at once", events.MaxRequests, most)
	})
}

func TestMalformedAndHugeEventsDoNotHoldTheCursor(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.subscribe(subscription.Poll, done)
		w.intercept(func(m jsonrpc.Message) string {
			if m.Method != "events/poll" || !m.Body.Get("cursor").Is("c0") {
				return ""
			}
			return `"result":{"cursor":"c1","nextPollMs":1e400,"events":[7,{},{"eventId":"x","name":"other"},{"eventId":42,"timestamp":"9999-12-31T23:59:59-23:00"},
				{"eventId":"\ud800","data":"\udc00"},{"eventId":"big","data":"` + strings.Repeat("x", 1<<20) + `"}]}`
		})
		w.server.Emit(done, `1`)
		w.server.Emit(done, `2`)
		pass(time.Hour + 6*time.Second)
		w.has(`42 "\ud800" big e2`)
		same(w, "audit", []string{"malformed build.done count=3"}, w.audited(audit.EventRejected))
		same(w, "health", subscription.Gapped, w.reports()[0].Health)
	})
}

func TestAnEventThatSpoilsItsAnswerIsSkippedAsAGap(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.subscribe(subscription.Poll, done)
		w.server.Emit(done, `1`)
		w.server.Emit(done, `{"twice":1,"twice":2}`)
		pass(6 * time.Second)
		w.server.Emit(done, `3`)
		pass(time.Minute)
		w.has("e1 e3")
		same(w, "health", subscription.Gapped, w.reports()[0].Health)
	})
}

func TestAPushedEventThatIsNoJSONRPCShowsAsAGapAndHoldsUpNoOther(t *testing.T) {
	for _, dialect := range dialects {
		inWorld(t, string(dialect), fakeevents.Options{Dialect: dialect}, func(w *world) {
			w.serve()
			w.subscribe(subscription.Push, done)
			w.server.Emit(done, `1`)
			w.server.Emit(done, `{"twice":1,"twice":2}`)
			w.server.Emit(done, `3`)
			pass(time.Second)
			w.has("e1 e3")
			report := w.reports()[0]
			same(w, "report", "gap true 1", fmt.Sprint(report.Health, " ", report.Gap, report.Feeds[0].Unreadable))
			same(w, "audit", []string{"malformed build.done count=1"}, w.audited(audit.EventRejected))
		})
	}
}

func TestACursorThatTheServerRefusesIsGivenUp(t *testing.T) {
	for _, by := range deliveries {
		inWorld(t, string(by), fakeevents.Options{TTL: 10 * time.Second}, func(w *world) {
			w.serve()
			w.subscribe(by, done)
			w.intercept(func(m jsonrpc.Message) string {
				if m.Body.Get("cursor").Is("c0") {
					return `"error":{"code":-32602,"message":"unknown cursor"}`
				}
				return ""
			})
			w.server.Emit(failed, `1`)
			w.server.DropStreams()
			pass(time.Minute)
			w.server.Emit(done, `2`)
			pass(6 * time.Second)
			w.has("e2")
			same(w, "gap", true, w.reports()[0].Gap)
		})
	}
}

func TestAServerThatAlwaysWantsMoreCannotMakeUsSpin(t *testing.T) {
	for _, by := range []subscription.Delivery{subscription.Poll, subscription.Webhook} {
		inWorld(t, string(by), fakeevents.Options{}, func(w *world) {
			var requests atomic.Int64
			w.intercept(func(m jsonrpc.Message) string {
				if m.Method != "events/poll" && m.Method != "events/subscribe" {
					return ""
				}
				return fmt.Sprintf(`"result":{"id":"h","refreshBefore":"1999-01-01T00:00:00Z","events":[],"cursor":"n%d","hasMore":true,"truncated":true,"nextPollMs":-1}`, requests.Add(1))
			})
			w.serve()
			w.subscribe(by, done)
			pass(2 * time.Minute)
			if most := int64(2 * 25 * events.MaxBatches); requests.Load() > most || len(w.log.Records()) > 50 {
				w.Errorf("%d requests and %d audit records in two minutes", requests.Load(), len(w.log.Records()))
			}
		})
	}
}

func TestASilentStreamIsOpenedAgainFromItsCursor(t *testing.T) {
	for dialect, silence := range map[fakeevents.Dialect]time.Duration{fakeevents.Beta: 30 * time.Second, fakeevents.Sketch: 20 * time.Second} {
		inWorld(t, string(dialect), fakeevents.Options{Dialect: dialect, Heartbeat: 10 * time.Second}, func(w *world) {
			w.serve()
			w.subscribe(subscription.Push, done)
			w.server.Emit(failed, `"only a heartbeat moves the cursor past this"`)
			pass(time.Until(w.server.Calls("events/stream")[1].At.Add(time.Minute)))
			w.server.Mute(true)
			w.server.Emit(done, `2`)
			pass(silence)
			same(w, "open at the limit", 1, w.server.OpenStreams())
			pass(200 * time.Millisecond)
			same(w, "open past it", 0, w.server.OpenStreams())
			w.server.Mute(false)
			pass(2 * time.Second)
			w.has("e2")
			again := w.server.Calls("events/stream")[2]
			same(w, "from the cursor, with the silence", true, again.Cursor == "c1" && again.MaxAge > 5*time.Minute+silence)
		})
	}
}

func TestStreamsThatKeepBreakingBackOffWithJitter(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.subscribe(subscription.Push, done)
		for range 600 {
			w.server.DropStreams()
			pass(time.Second)
		}
		pauses := w.pauses("events/stream")
		if len(pauses) > 12 || !slices.ContainsFunc(pauses[2:], func(d time.Duration) bool { return d%time.Millisecond != 0 }) {
			w.Errorf("the pauses were %v", pauses)
		}
	})
}

func TestAFloodOnAStreamIsHeldBack(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.subscribe(subscription.Push, done)
		w.front.Store(new(http.Handler(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Method") != "events/stream" {
				w.server.ServeHTTP(to, r)
				return
			}
			to.Header().Set("Content-Type", "text/event-stream")
			for i := 0; r.Context().Err() == nil; i++ {
				_, _ = io.WriteString(to, fmt.Sprintf("data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/events/heartbeat\",\"params\":{\"cursor\":\"n%d\"}}\n\n", i))
			}
		}))))
		w.serve()
		pass(time.Second / 2)
		before := w.store.transactions.Load()
		pass(2 * time.Second)
		same(w, "transactions", 2, w.store.transactions.Load()-before)
	})
}
