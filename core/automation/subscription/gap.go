package subscription

import "time"

// throttleSpan is how long the allowance takes to come back.
const throttleSpan = time.Minute

// Gap notes that the server has skipped events. It comes before the cursor moves past them.
func (f *Feed) Gap(now time.Time) {
	f.Gaps, f.LastGap = f.Gaps+1, now
	f.keepPosition()
}

// Throttle notes that an event was refused for coming too fast. Servers give
// such a delivery up without a word, so it is polled for, or else counts as a gap.
func (f *Feed) Throttle(now time.Time) {
	if now.Before(f.BackfillAt()) {
		return
	}
	if f.Throttled = now; !f.keepPosition() {
		f.LastGap = now
	}
}

// keepPosition reports whether there is a position to poll.
func (f *Feed) keepPosition() bool {
	if f.Pollable && f.Earlier == nil && f.Cursor != nil {
		f.Earlier = &Position{Cursor: f.Cursor, Waited: f.Waited}
	}
	return f.Earlier != nil
}

// Miss notes occurrences that could not be read. Asking again would bring the same.
func (f *Feed) Miss(now time.Time, occurrences int) {
	if occurrences > 0 {
		f.Unreadable, f.LastGap = f.Unreadable+occurrences, now
	}
}

// BackfillAt is when [Feed.Earlier] may be polled. One poll then covers all that was throttled before.
func (f Feed) BackfillAt() time.Time { return f.Throttled.Add(throttleSpan) }

// Backfilled notes how far a pass over the earlier position has got, which began when
// the feed was as before. The position stays while the server has more, or if there is new cause for it.
func (f *Feed) Backfilled(before Feed, reached Position, more bool) {
	f.Earlier = &reached
	if !more && f.Gaps == before.Gaps && f.Throttled.Equal(before.Throttled) {
		f.Earlier = nil
	}
}

// BackfillFailed notes that such a pass has failed, or was too late for some events.
func (f *Feed) BackfillFailed(now time.Time) { f.LastGap = now }
