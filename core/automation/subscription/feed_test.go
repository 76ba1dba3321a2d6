package subscription_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	maxAge = 5 * time.Minute
	floor  = 5 * time.Second
)

// machine drives a feed like a gateway that never stops, against a server that may answer anything.
type feedDriver struct {
	subscription.Feed
	now time.Time
	// current is when the feed last had all of the server's events.
	current time.Time
	cursor  rawjson.Value
	cursors int
}

func duration(t *rapid.T, least, most time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(int64(least), int64(most)).Draw(t, "duration"))
}

// attempt waits until the feed is due, lets a request take its time, and checks what holds after any outcome.
func (m *feedDriver) attempt(t *rapid.T, outcome func(began time.Time)) {
	if m.Status == subscription.Terminated {
		before := m.Feed
		outcome(m.now)
		if diff := cmp.Diff(before.FeedStatus, m.FeedStatus); diff != "" {
			t.Fatalf("a terminated feed changed:\n%s", diff)
		}
		return
	}
	for wait := m.DueIn(m.now, 0); wait > 0; wait = m.DueIn(m.now, 0) {
		if wait > subscription.CheckInterval {
			t.Fatalf("no check for %v", wait)
		}
		m.now = m.now.Add(wait)
	}
	began := m.now
	if age := m.Position().MaxAge(maxAge, began, m.now); !m.SkipsEvents() && age < m.now.Sub(m.current)+maxAge {
		t.Fatalf("our own waiting loses events: %v back after %v", age, m.now.Sub(m.current))
	}
	m.now = m.now.Add(duration(t, 0, 30*time.Second))
	outcome(began)
	if wait := m.Due.Sub(m.now); m.Status != subscription.Terminated && (wait < 250*time.Millisecond || wait > time.Hour) {
		t.Fatalf("the next attempt is in %v", wait)
	}
	if left := m.RefreshBefore.Sub(m.now); m.Callback != "" && left > time.Second/2 && !m.Due.Before(m.RefreshBefore) {
		t.Fatalf("the lease ends in %v, before the next attempt", left)
	}
}

func (m *feedDriver) succeed(t *rapid.T, by subscription.Delivery) {
	m.attempt(t, func(began time.Time) {
		more := by == subscription.Poll && rapid.Bool().Draw(t, "more")
		if by == subscription.Poll {
			m.Polled(began, m.now, duration(t, -time.Hour, 48*time.Hour), floor, more)
		} else {
			m.Renewed(m.now, subscription.Lease{Callback: "c", RemoteID: fmt.Sprint(m.cursors), RefreshBefore: m.now.Add(duration(t, -time.Hour, 48*time.Hour))})
		}
		if wait := m.Due.Sub(m.now); m.Status == subscription.Terminated {
			return
		} else if m.Status != subscription.Active || m.Problem != "" || by == subscription.Poll && (wait < floor || wait > time.Hour) {
			t.Fatalf("after a success: %+v", m.FeedStatus)
		}
		if !more {
			m.current = m.now
		}
	})
}

func (m *feedDriver) actions(by subscription.Delivery) map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"succeed": func(t *rapid.T) { m.succeed(t, by) },
		"fail": func(t *rapid.T) {
			m.attempt(t, func(began time.Time) {
				m.Failed(m.now, subscription.Failure{Began: began, Problem: "p", CursorSuspect: rapid.Bool().Draw(t, "cursor suspect"), Backoff: floor, Jitter: rapid.Float64Range(0, 1).Draw(t, "jitter")})
				if m.Due.Sub(m.now) > subscription.MaxBackoff {
					t.Fatalf("a back-off of %v", m.Due.Sub(m.now))
				}
			})
		},
		"advance": func(t *rapid.T) {
			if rapid.Bool().Draw(t, "null") {
				m.Advance(rawjson.Value("null"))
				return
			}
			m.cursors++
			m.cursor = rawjson.Int(int64(m.cursors))
			m.Advance(m.cursor)
		},
		"gap": func(t *rapid.T) {
			want, before := m.cursor, m.Feed
			if m.BackfillFrom != nil {
				want = m.BackfillFrom.Cursor
			}
			if rapid.Bool().Draw(t, "throttled") && !m.now.Before(m.BackfillAt()) {
				m.RecordThrottled(m.now)
			} else {
				m.RecordGap(m.now, "r")
			}
			if before.BackfillFrom != nil {
				m.Backfilled(before, *before.BackfillFrom, false) // This poll began before the gap.
			}
			if want != nil && string(m.BackfillFrom.Cursor) != string(want) {
				t.Fatalf("the position before the first gap is lost: %s", m.BackfillFrom.Cursor)
			}
		},
		"backfill": func(*rapid.T) { m.Backfilled(m.Feed, subscription.Position{}, false) },
		"control":  func(*rapid.T) { m.RememberControl(fmt.Sprint(m.now)) },
		"terminate": func(t *rapid.T) {
			m.attempt(t, func(began time.Time) {
				m.Terminate(began, "p", rapid.IntRange(0, 9).Draw(t, "retryable") > 0)
				m.current = m.current.Add(m.now.Sub(began))
			})
		},
		"relist": func(t *rapid.T) {
			listed := rapid.SampledFrom([]string{m.Name, "other"}).Draw(t, "listed")
			stays := m.Status == subscription.Terminated && (!m.Retryable || listed != m.Name)
			m.ApplyListing(subscription.Listing{Types: []subscription.EventType{{Name: listed}}})
			if (m.Status == subscription.Terminated) != stays {
				t.Fatalf("%s after the list has %s", m.Status, listed)
			}
		},
		"": func(t *rapid.T) {
			if string(m.Cursor) != string(m.cursor) || len(m.RemoteIDs) > 2 || len(m.ControlIDs) > 32 {
				t.Fatalf("want the cursor %s and a bounded record: %+v", m.cursor, m.Feed)
			}
		},
	}
}

func TestAFeedNeverBusyLoopsMissesARenewalOrLosesEvents(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "8", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		m := &feedDriver{Feed: subscription.NewFeed("name", nil, true), now: sent, current: sent}
		t.Repeat(m.actions(rapid.SampledFrom([]subscription.Delivery{subscription.Poll, subscription.Webhook}).Draw(t, "delivery")))
	})
}

func TestALongLeaseIsRenewedEveryTenMinutes(t *testing.T) {
	for _, end := range []time.Time{{}, sent.Add(subscription.TTL)} {
		f := subscription.NewFeed("name", nil, false)
		if f.Renewed(sent, subscription.Lease{RefreshBefore: end}); f.Due.Sub(sent) != 10*time.Minute {
			t.Errorf("due in %v", f.Due.Sub(sent))
		}
	}
}
