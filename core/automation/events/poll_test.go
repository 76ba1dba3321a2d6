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

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
)

func TestASlowPollIsClampedAndLosesNothing(t *testing.T) {
	for requested, want := range map[time.Duration]time.Duration{
		4999 * time.Millisecond: 5 * time.Second, 5001 * time.Millisecond: 5001 * time.Millisecond,
		time.Hour - time.Second: time.Hour - time.Second, time.Hour + time.Second: time.Hour,
	} {
		withFixture(t, requested.String(), fakeevents.Options{NextPoll: requested}, func(f *fixture) {
			f.serve()
			f.subscribe(subscription.Poll, done)
			f.server.Emit(done, `1`)
			advance(2 * want)
			f.wantEvents("e1")
			equal(f, "intervals", []time.Duration{want, want}, f.intervals("events/poll"))
			calls := f.server.Calls("events/poll")
			equal(f, "cursors", []string{"", "c0", "c1"}, []string{calls[0].Cursor, calls[1].Cursor, calls[2].Cursor})
			equal(f, "maxAgeMs", 24*time.Hour+want, calls[2].MaxAge)
		})
	}
}

func TestOnePollReadsTenBatches(t *testing.T) {
	withFixture(t, "", fakeevents.Options{Batch: 1, NextPoll: time.Hour}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Poll, done)
		for range 11 {
			f.server.Emit(done, `1`)
		}
		advance(time.Hour)
		equal(f, "after one poll", 10, len(f.stored()))
		advance(5 * time.Second)
		equal(f, "after the next", 11, len(f.stored()))
	})
}

func TestFailedPollsBackOffToFifteenMinutesAndLoseNothing(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.Settings.MaxAge = 5 * time.Minute
		f.serve()
		f.subscribe(subscription.Poll, done)
		f.server.Refuse("events/poll", "", fakeevents.Broken)
		f.server.Emit(done, `1`)
		advance(55 * time.Minute)
		equal(f, "intervals", "[5s 5s 10s 20s 40s 1m20s 2m40s 5m20s 10m40s 15m0s 15m0s]", fmt.Sprint(f.intervals("events/poll")))
		equal(f, "health", subscription.Failing, f.reports()[0].Health)
		f.server.Refuse("events/poll", "", "")
		advance(15 * time.Minute)
		f.wantEvents("e1")
		equal(f, "health", subscription.Healthy, f.reports()[0].Health)
	})
}

func TestFourPollsRunAtOnce(t *testing.T) {
	withFixture(t, "", fakeevents.Options{Types: manyTypes(9)}, func(f *fixture) {
		for i := range 9 {
			f.subscribe(subscription.Poll, fmt.Sprint("t", i))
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
		f.intercept(func(m jsonrpc.Message) string {
			if m.Method == "events/poll" {
				count(1)
				time.Sleep(3 * time.Second)
				count(-1)
			}
			return ""
		})
		stop := f.serve()
		advance(time.Minute)
		stop()
		advance(time.Minute)
		equal(f, "at once", 4, most)
	})
}

func TestMalformedAndHugeEventsDoNotHoldTheCursor(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Poll, done)
		f.intercept(func(m jsonrpc.Message) string {
			if m.Method != "events/poll" || !m.Body.Get("cursor").Is("c0") {
				return ""
			}
			return `"result":{"cursor":"c1","nextPollMs":1e400,"events":[7,{},{"eventId":"x","name":"other"},{"eventId":42,"timestamp":"9999-12-31T23:59:59-23:00"},
				{"eventId":"\ud800","data":"\udc00"},{"eventId":"big","data":"` + strings.Repeat("x", 1<<20) + `"}]}`
		})
		f.server.Emit(done, `1`)
		f.server.Emit(done, `2`)
		advance(time.Hour + 6*time.Second)
		f.wantEvents(`42 "\ud800" big e2`)
		equal(f, "audit", []string{"malformed build.done count=3"}, f.audited(audit.EventRejected))
		f.wantGap("cannot be read")
	})
}

func TestAnEventThatMakesItsBatchUnreadableIsSkippedAsAGap(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Poll, done)
		f.server.Emit(done, `1`)
		f.server.Emit(done, `{"twice":1,"twice":2}`)
		advance(6 * time.Second)
		f.server.Emit(done, `3`)
		advance(time.Minute)
		f.wantEvents("e1 e3")
		f.wantGap("could not be read")
	})
}

func TestAPushedEventThatIsInvalidJSONRPCShowsAsAGapAndHoldsUpNoOther(t *testing.T) {
	for _, dialect := range dialects {
		withFixture(t, string(dialect), fakeevents.Options{Dialect: dialect}, func(f *fixture) {
			f.serve()
			f.subscribe(subscription.Push, done)
			f.server.Emit(done, `1`)
			f.server.Emit(done, `{"twice":1,"twice":2}`)
			f.server.Emit(done, `3`)
			advance(time.Second)
			f.wantEvents("e1 e3")
			report := f.reports()[0]
			equal(f, "report", "gap true 1", fmt.Sprint(report.Health, " ", report.Gap, report.Feeds[0].Unreadable))
			equal(f, "audit", []string{"malformed build.done count=1"}, f.audited(audit.EventRejected))
		})
	}
}

func TestACursorThatTheServerRefusesIsDropped(t *testing.T) {
	for _, by := range deliveries {
		withFixture(t, string(by), fakeevents.Options{TTL: 10 * time.Second}, func(f *fixture) {
			f.serve()
			f.subscribe(by, done)
			f.intercept(func(m jsonrpc.Message) string {
				if m.Body.Get("cursor").Is("c0") {
					return `"error":{"code":-32602,"message":"unknown cursor"}`
				}
				return ""
			})
			f.server.Emit(failed, `1`)
			f.server.DropStreams()
			advance(time.Minute)
			f.server.Emit(done, `2`)
			advance(6 * time.Second)
			f.wantEvents("e2")
			f.wantGap("kept refusing")
		})
	}
}

func TestAServerThatAlwaysHasMoreCausesNoBusyLoop(t *testing.T) {
	for _, by := range []subscription.Delivery{subscription.Poll, subscription.Webhook} {
		withFixture(t, string(by), fakeevents.Options{}, func(f *fixture) {
			var requests atomic.Int64
			f.intercept(func(m jsonrpc.Message) string {
				if m.Method != "events/poll" && m.Method != "events/subscribe" {
					return ""
				}
				return fmt.Sprintf(`"result":{"id":"h","refreshBefore":"1999-01-01T00:00:00Z","events":[],"cursor":"n%d","hasMore":true,"truncated":true,"nextPollMs":-1}`, requests.Add(1))
			})
			f.serve()
			f.subscribe(by, done)
			advance(2 * time.Minute)
			if most := int64(2 * 25 * batchesPerPoll); requests.Load() > most || len(f.log.Records()) > 50 {
				f.Errorf("%d requests and %d audit records in two minutes", requests.Load(), len(f.log.Records()))
			}
		})
	}
}

func TestASilentStreamIsOpenedAgainFromItsCursor(t *testing.T) {
	for dialect, silence := range map[fakeevents.Dialect]time.Duration{fakeevents.Beta: 30 * time.Second, fakeevents.Sketch: 20 * time.Second} {
		withFixture(t, string(dialect), fakeevents.Options{Dialect: dialect, Heartbeat: 10 * time.Second}, func(f *fixture) {
			f.serve()
			f.subscribe(subscription.Push, done)
			f.server.Emit(failed, `"only a heartbeat moves the cursor past this"`)
			advance(time.Until(f.server.Calls("events/stream")[1].At.Add(time.Minute)))
			f.server.Mute(true)
			f.server.Emit(done, `2`)
			advance(silence)
			equal(f, "open at the limit", 1, f.server.OpenStreams())
			advance(200 * time.Millisecond)
			equal(f, "open past it", 0, f.server.OpenStreams())
			f.server.Mute(false)
			advance(2 * time.Second)
			f.wantEvents("e2")
			again := f.server.Calls("events/stream")[2]
			equal(f, "from the cursor, with the silence", true, again.Cursor == "c1" && again.MaxAge > 24*time.Hour+silence)
		})
	}
}

func TestStreamsThatKeepBreakingBackOffWithJitter(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Push, done)
		for range 600 {
			f.server.DropStreams()
			advance(time.Second)
		}
		intervals := f.intervals("events/stream")
		if len(intervals) > 12 || !slices.ContainsFunc(intervals[2:], func(d time.Duration) bool { return d%time.Millisecond != 0 }) {
			f.Errorf("the pauses were %v", intervals)
		}
	})
}

func TestAFloodOnAStreamIsHeldBack(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.subscribe(subscription.Push, done)
		f.serverHandler.Store(new(http.Handler(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Method") != "events/stream" {
				f.server.ServeHTTP(to, r)
				return
			}
			to.Header().Set("Content-Type", "text/event-stream")
			for i := 0; r.Context().Err() == nil; i++ {
				_, _ = io.WriteString(to, fmt.Sprintf("data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/events/heartbeat\",\"params\":{\"cursor\":\"n%d\"}}\n\n", i))
			}
		}))))
		f.serve()
		advance(time.Second / 2)
		before := f.store.transactions.Load()
		advance(2 * time.Second)
		equal(f, "transactions", 2, f.store.transactions.Load()-before)
	})
}
