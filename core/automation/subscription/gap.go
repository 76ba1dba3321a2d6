package subscription

import (
	"fmt"
	"strings"
	"time"
)

// The reasons for a gap, other than a long downtime.
const (
	gapAtServer   = "the server no longer had them, or could not deliver them"
	gapAtCursor   = "the server kept refusing the position that Toolgate had reached, or its answer could not be read"
	gapThrottled  = "they came faster than webhook_rate_per_minute allows"
	gapUnreadable = "the server sent them in a form that cannot be read"
)

// streamOutage is how long a stream that cannot be replayed must be silent for that to count as a gap.
const streamOutage = 2 * time.Minute

// ExpectedGap returns why the next request leaves a gap if it succeeds, or "" if it leaves none.
func (f Feed) ExpectedGap(now time.Time, by Delivery) string {
	outage := streamOutage
	if by == Webhook {
		outage = 2 * CheckInterval // A healthy webhook is silent until its next renewal.
	}
	switch silence := f.silence(now); {
	case f.SkipsEvents():
		return gapAtCursor
	case f.Cursor == nil && by != Poll && silence > outage:
		return fmt.Sprintf("there was no contact with the server for %s, and it replays no events", spell(silence))
	}
	return ""
}

// TruncationReason returns why the server says that it has skipped events. MaxAge is the setting.
func (f Feed) TruncationReason(now time.Time, maxAge time.Duration) string {
	if silence := now.Sub(f.Heard); !f.Heard.IsZero() && silence > f.Position().MaxAge(maxAge, now, now) {
		return fmt.Sprintf("no gateway asked for them for %s, and max_age_ms limits a replay to %s", spell(silence), spell(maxAge))
	}
	return gapAtServer
}

// silence returns the time since the server last answered or delivered, or 0 if it never has.
func (f Feed) silence(now time.Time) time.Duration {
	if f.Heard.IsZero() {
		return 0
	}
	return min(now.Sub(f.Heard), now.Sub(f.LastEvent))
}

// spell writes a duration as in 1h30m, to the minute if it has one.
func spell(d time.Duration) string {
	if d < time.Minute {
		return d.Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

// RecordGap records that the server has skipped events. It must be called before the cursor moves past
// them.
func (f *Feed) RecordGap(now time.Time, reason string) {
	f.Gaps, f.LastGap, f.GapReason = f.Gaps+1, now, reason
	f.saveBackfillPosition()
}

// RecordThrottled records that the rate limit has refused a delivery. Servers drop such a delivery
// without notice, so it is polled for later if that is possible, and is otherwise a gap.
func (f *Feed) RecordThrottled(now time.Time) {
	if now.Before(f.BackfillAt()) {
		return
	}
	if f.Throttled = now; !f.saveBackfillPosition() {
		f.LastGap, f.GapReason = now, gapThrottled
	}
}

// saveBackfillPosition keeps the current position for a backfill, unless an earlier one is kept
// already. It reports whether there is a position to poll.
func (f *Feed) saveBackfillPosition() bool {
	if f.Pollable && f.BackfillFrom == nil && f.Cursor != nil {
		f.BackfillFrom = &Position{Cursor: f.Cursor, Waited: f.Waited}
	}
	return f.BackfillFrom != nil
}

// RecordUnreadable records events that could not be read. They are a gap, since the server would only
// send the same again.
func (f *Feed) RecordUnreadable(now time.Time, occurrences int) {
	if occurrences > 0 {
		f.Unreadable, f.LastGap, f.GapReason = f.Unreadable+occurrences, now, gapUnreadable
	}
}

// BackfillAt returns when [Feed.BackfillFrom] may be polled. By then the rate window has passed, so
// that one backfill covers all the deliveries that were refused in it.
func (f Feed) BackfillAt() time.Time { return f.Throttled.Add(rateWindowLength) }

// Backfilled records the position that a backfill has reached. Before is the feed as it was when the
// backfill began. The position is kept if the server has more events, or if another gap or throttled
// delivery has occurred meanwhile.
func (f *Feed) Backfilled(before Feed, reached Position, more bool) {
	f.BackfillFrom = &reached
	if !more && f.Gaps == before.Gaps && f.Throttled.Equal(before.Throttled) {
		f.BackfillFrom = nil
	}
}

// BackfillFailed records that a backfill has failed, or came too late for some events.
func (f *Feed) BackfillFailed(now time.Time) {
	if f.Throttled.After(f.LastGap) {
		f.GapReason = gapThrottled
	}
	f.LastGap = now
}
