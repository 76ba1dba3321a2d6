package subscription

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
)

const (
	// MaxBackoff is the longest wait after a failure.
	MaxBackoff = 15 * time.Minute
	// MaxPollWait is the longest wait between two polls.
	MaxPollWait = time.Hour
	// TTL is how long a server is asked to keep a webhook subscription.
	TTL = 24 * time.Hour
	// CheckInterval is the longest time between two renewals of a webhook, and between two checks of
	// any feed's state.
	CheckInterval = 10 * time.Minute

	// minWait prevents a busy loop with a server that grants very short leases.
	minWait = 250 * time.Millisecond
	// cursorRetries is how often a cursor may fail before events are skipped to get past it.
	cursorRetries = 2
	// maxControlIDs is how many ids of "gap" and "terminated" messages are remembered.
	maxControlIDs = 32
)

// Feed is the state of one event name of a subscription. It changes only through its methods. Once it
// is terminated, only [Feed.ApplyListing] and [Feed.Retry] start it again.
type Feed struct {
	FeedStatus
	// Cursor is the server's opaque position in its events. Nil means "from now".
	Cursor rawjson.Value `json:"cursor,omitzero"`
	// Waited is how long Toolgate has chosen to wait since the feed last caught up. It is added to the
	// age of the events that the server is asked to replay.
	Waited Duration `json:"waited,omitzero"`
	// BackfillFrom is the position before a gap or a throttled delivery. It is kept until the missed
	// events have been polled for.
	BackfillFrom *Position `json:"earlier,omitzero"`
	// Pollable is set if the server offers this event by polling.
	Pollable bool `json:"pollable,omitzero"`
	// CursorFailures counts the consecutive failures that the cursor may have caused.
	CursorFailures     int       `json:"snags,omitzero"`
	FirstCursorFailure time.Time `json:"snagged,omitzero"`
	// Unanswered is set if the last attempt failed without an answer from the server.
	Unanswered bool `json:"unanswered,omitzero"`
	// Retryable is set if the server has terminated the feed but may accept it again later.
	// Terminations counts the recent terminations, for the back-off.
	Retryable      bool      `json:"revivable,omitzero"`
	Terminations   int       `json:"endings,omitzero"`
	LastTerminated time.Time `json:"ended,omitzero"`

	// Callback and Rotations are as they were last sent to the server, for a webhook.
	Callback  string `json:"callback,omitzero"`
	Rotations int    `json:"rotations,omitzero"`
	// RemoteIDs are digests of the server's current and previous ids for the subscription.
	RemoteIDs []string `json:"remote_ids,omitempty"`
	// UnhealthyRenewals counts the consecutive renewals that came already expired or reported a
	// problem.
	UnhealthyRenewals int `json:"troubles,omitzero"`
	// ControlIDs are digests of the ids of recent "gap" and "terminated" messages.
	ControlIDs []string `json:"controls,omitempty"`
}

// Duration is a [time.Duration] that is stored as a number of nanoseconds.
type Duration int64

// Position is where a request for events starts: a cursor, and its [Feed.Waited].
type Position struct {
	Cursor rawjson.Value `json:"cursor"`
	Waited Duration      `json:"waited"`
	// Since, unless it is zero, asks the server to skip all that is older.
	Since time.Time `json:"since,omitzero"`
}

// MaxAge returns the age of the oldest event that the server is asked to replay. That is the setting
// plus all the time that Toolgate has chosen to wait, including the time since the attempt began.
func (p Position) MaxAge(setting time.Duration, began, now time.Time) time.Duration {
	if !p.Since.IsZero() {
		return max(now.Sub(p.Since), time.Millisecond)
	}
	return setting + time.Duration(p.Waited) + max(now.Sub(began), 0).Truncate(minWait)
}

// NewFeed returns a feed that is pending and due at once.
func NewFeed(name string, arguments rawjson.Value, pollable bool) Feed {
	return Feed{FeedStatus: FeedStatus{Name: name, Arguments: arguments, Status: Pending}, Pollable: pollable}
}

// Position returns where the next request starts. If the cursor keeps failing, it first skips the
// events from before the first failure, and then drops the cursor.
func (f Feed) Position() Position {
	switch {
	case f.CursorFailures > cursorRetries:
		return Position{}
	case f.CursorFailures == cursorRetries:
		return Position{Cursor: f.Cursor, Since: f.FirstCursorFailure}
	}
	return Position{Cursor: f.Cursor, Waited: f.Waited}
}

// SkipsEvents reports whether the next request leaves a gap if it succeeds.
func (f Feed) SkipsEvents() bool { return f.CursorFailures >= cursorRetries }

// DueIn returns how long the feed has nothing to do. Rotations is the subscription's count: a secret
// that the server does not have yet makes the feed due at once.
func (f Feed) DueIn(now time.Time, rotations int) time.Duration {
	switch {
	case f.Status == Terminated && !f.Retryable:
		return CheckInterval
	case f.Rotations != rotations && f.Problem == "" && f.Status != Terminated:
		return 0
	}
	return min(max(f.Due.Sub(now), 0), CheckInterval)
}

// Advance moves the cursor, unless the server gave none.
func (f *Feed) Advance(cursor rawjson.Value) {
	if !cursor.IsNull() {
		f.Cursor = cursor
	}
}

// CountEvents records newly stored events. They show that the server works, so the back-off starts
// again from its shortest wait.
func (f *Feed) CountEvents(now time.Time, events int) {
	if events > 0 {
		f.Received, f.LastEvent, f.Failures = f.Received+events, now, min(f.Failures, 1)
	}
}

// Accepted records that the server has accepted a request. It does not reset the back-off, because a
// stream may break again at once.
func (f *Feed) Accepted(now time.Time) {
	if f.Status != Terminated {
		f.Status, f.CursorFailures, f.Heard, f.Due = Active, 0, now, time.Time{}
		f.Problem, f.Remedies, f.Unanswered = "", nil, false
	}
}

// CaughtUp records that the server has nothing more to replay.
func (f *Feed) CaughtUp(now time.Time) {
	if f.Status != Terminated {
		f.Accepted(now)
		f.Failures, f.Waited = 0, 0
	}
}

// RecordError records an error that a stream has reported without ending.
func (f *Feed) RecordError(reason string) {
	if f.Status != Terminated {
		f.Problem, f.Remedies = reason, nil
	}
}

// Polled records a successful poll and schedules the next, after the wait that the server requested
// but no sooner than floor. More is set if the server still has events.
func (f *Feed) Polled(began, now time.Time, requested, floor time.Duration, more bool) {
	if f.Status == Terminated {
		return
	}
	waited := f.Waited
	if f.CaughtUp(now); more {
		f.Waited, requested = waited, 0
	}
	f.schedule(began, now, min(max(requested, floor), MaxPollWait))
}

// Lease is a server's acceptance of a webhook subscription.
type Lease struct {
	// Callback and Rotations are as they were sent.
	Callback  string
	Rotations int
	RemoteID  string
	// RefreshBefore is zero for a subscription that does not expire.
	RefreshBefore  time.Time
	DeliveryStatus *DeliveryStatus
}

// Renewed records a lease, and schedules the next renewal for when half of it has passed. That is
// within [CheckInterval] even for a long lease, because only a renewal makes a server resume
// deliveries that it has suspended.
func (f *Feed) Renewed(now time.Time, lease Lease) {
	if f.Status == Terminated {
		return
	}
	f.CaughtUp(now)
	f.Callback, f.Rotations, f.RefreshBefore, f.DeliveryStatus = lease.Callback, lease.Rotations, lease.RefreshBefore, lease.DeliveryStatus
	if !slices.Contains(f.RemoteIDs, lease.RemoteID) { // The previous id stays valid, since deliveries under it may be in flight.
		f.RemoteIDs = append([]string{lease.RemoteID}, f.RemoteIDs[:min(len(f.RemoteIDs), 1)]...)
	}
	wait, unhealthy := CheckInterval, 0
	if left := lease.RefreshBefore.Sub(now); left > 0 {
		wait = min(max(left/2, minWait), wait)
	}
	if f.currentProblem(now) != "" { // Renew sooner, to learn whether the problem is over.
		unhealthy = f.UnhealthyRenewals + 1
		wait = min(backoff(time.Second, unhealthy), wait)
	}
	f.UnhealthyRenewals = unhealthy
	f.schedule(now, now, wait)
}

// Failure describes a failed attempt.
type Failure struct {
	// Began is when the attempt began, or when its stream last had nothing left to replay.
	Began    time.Time
	Problem  string
	Remedies []problem.Remedy
	// CursorSuspect is set if the cursor may be the cause: the server refused it, or the events after
	// it cannot be read.
	CursorSuspect bool
	// Unanswered is set if the server gave no answer, not even a refusal.
	Unanswered bool
	// Backoff is the wait after a first failure. Jitter, from 0 to 1, shortens every wait by up to
	// half.
	Backoff time.Duration
	Jitter  float64
}

// Failed records a failure and backs off, but never past the end of a lease that can still be renewed.
func (f *Feed) Failed(now time.Time, failure Failure) {
	if f.Status == Terminated {
		return
	}
	f.Failures, f.Problem, f.Remedies, f.Unanswered = f.Failures+1, failure.Problem, failure.Remedies, failure.Unanswered
	if failure.CursorSuspect && f.Position().Cursor != nil {
		if f.CursorFailures++; f.CursorFailures == 1 {
			f.FirstCursorFailure = now
		}
	} else {
		f.CursorFailures = 0 // A request without a cursor has failed too, so the cursor is not the cause.
	}
	wait := backoff(failure.Backoff, f.Failures)
	wait -= time.Duration(failure.Jitter * float64(wait/2))
	if f.Callback != "" {
		wait = min(wait, CheckInterval)
	}
	if left := f.RefreshBefore.Sub(now); left > 0 {
		wait = min(wait, left/2)
	}
	f.schedule(failure.Began, now, max(wait, minWait))
}

// Terminate ends the feed. If it is retryable, the server's listing will be read again.
func (f *Feed) Terminate(now time.Time, reason string, retryable bool) {
	if f.Status == Terminated {
		return
	}
	if now.Sub(f.LastTerminated) > 2*MaxBackoff {
		f.Terminations = 0
	}
	f.Status, f.Retryable, f.Due, f.RefreshBefore = Terminated, retryable, time.Time{}, time.Time{}
	f.Problem, f.Remedies, f.Unanswered = reason, nil, false
	f.ScheduleRelist(now)
}

// ScheduleRelist sets when a retryable feed next reads the server's listing. Each call doubles the
// wait.
func (f *Feed) ScheduleRelist(now time.Time) {
	if f.Retryable {
		f.Terminations, f.LastTerminated = f.Terminations+1, now
		f.schedule(now, now, backoff(time.Second, f.Terminations))
	}
}

// ApplyListing updates the feed from the server's current listing. A retryable feed starts again,
// unless the listing shows that its event is gone.
func (f *Feed) ApplyListing(listing Listing) {
	f.Unlisted = listing.Lacks(f.Name)
	if _, listed := listing.Find(f.Name); listed {
		f.Pollable = listing.checkDelivery(Poll, []string{f.Name}) == nil && f.Pollable || listing.Offers(f.Name, Poll)
	}
	if f.Retryable && !f.Unlisted {
		f.Status, f.Retryable, f.Due = Pending, false, time.Time{}
	}
}

// Resume is called when a gateway starts to work on the feed, or its server becomes available again.
// It makes the feed due at once, except that a healthy poll keeps its schedule. A healthy webhook or
// stream forgets Waited, so that a downtime longer than the replay shows as a gap.
func (f *Feed) Resume(by Delivery) {
	if f.Status == Terminated || by == Poll && f.Failures == 0 {
		return
	}
	f.Due = time.Time{}
	if f.Failures == 0 {
		f.Waited = 0
	}
}

// Retry makes a feed that has a problem due at once, even if the server has terminated it. The problem
// stays until an attempt succeeds.
func (f *Feed) Retry(now time.Time) {
	if f.currentProblem(now) == "" {
		return
	}
	if f.Status == Terminated {
		f.Status, f.Retryable = Pending, false
	}
	f.Due = now
}

// ScheduleRenewal makes a renewal due at once, so that the server is sent a new secret.
func (f *Feed) ScheduleRenewal() {
	if f.Status != Terminated {
		f.Due, f.Problem, f.Remedies = time.Time{}, "", nil
	}
}

// RememberControl remembers the id of a "gap" or "terminated" message, and reports whether it is new.
func (f *Feed) RememberControl(id string) bool {
	if slices.Contains(f.ControlIDs, id) {
		return false
	}
	f.ControlIDs = append([]string{id}, f.ControlIDs[:min(len(f.ControlIDs), maxControlIDs-1)]...)
	return true
}

// schedule makes the feed due after wait, and adds the attempt's duration and that wait to Waited.
func (f *Feed) schedule(began, now time.Time, wait time.Duration) {
	f.Due, f.Waited = now.Add(wait), f.Waited+Duration(max(now.Sub(began), 0)+wait)
}

// backoff returns the wait after this many consecutive failures.
func backoff(first time.Duration, failures int) time.Duration {
	return retry.Backoff{First: first, Max: MaxBackoff}.Delay(failures)
}
