package subscription

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// MaxBackoff is the longest wait after a failure.
	MaxBackoff = 15 * time.Minute
	// MaxPollWait is the longest wait between two polls.
	MaxPollWait = time.Hour
	// TTL is how long a server is asked to keep a webhook subscription.
	TTL = 24 * time.Hour
	// Sweep is the longest that a webhook goes without a renewal, and any feed without being looked at.
	Sweep = 10 * time.Minute

	// leastWait keeps a server that grants next to no time from making us spin.
	leastWait = 250 * time.Millisecond
	// patientSnags is how often a cursor is tried in vain before anything is skipped.
	patientSnags = 2
	// maxControls bounds the ids of gap and terminated messages that are remembered.
	maxControls = 32
)

// Feed is one event name of a subscription. It changes only through its methods,
// and once it is terminated only [Feed.Relisted] brings it back.
type Feed struct {
	FeedStatus
	// Cursor is the server's own JSON value. Nil means "from now".
	Cursor rawjson.Value `json:"cursor,omitzero"`
	// Waited is the time by which Toolgate itself has let the cursor age.
	Waited Span `json:"waited,omitzero"`
	// Earlier is the position before a gap or a throttled delivery, until it has been polled.
	Earlier  *Position `json:"earlier,omitzero"`
	Pollable bool      `json:"pollable,omitzero"`
	// Snags counts the failures in a row that the cursor may be to blame for. Snagged is when the first came.
	Snags   int       `json:"snags,omitzero"`
	Snagged time.Time `json:"snagged,omitzero"`
	// Revivable marks an end after which the server may take the name again. Endings counts recent ones.
	Revivable bool      `json:"revivable,omitzero"`
	Endings   int       `json:"endings,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`

	// What the server was last told and answered, for a webhook.
	Callback  string   `json:"callback,omitzero"`
	Rotations int      `json:"rotations,omitzero"`
	RemoteIDs []string `json:"remote_ids,omitempty"`
	Troubles  int      `json:"troubles,omitzero"` // leases in a row that came lapsed, or with bad news
	Controls  []string `json:"controls,omitempty"`
}

// Span is a [time.Duration] that JSON can hold.
type Span int64

// Position is a cursor with the waiting that it has been through.
type Position struct {
	Cursor rawjson.Value `json:"cursor"`
	Waited Span          `json:"waited"`
	// Since, unless it is zero, asks the server to skip all that is older.
	Since time.Time `json:"since,omitzero"`
}

// MaxAge is how far back a server is to replay: the setting, and all waiting that
// was our own choice, which includes the time since the attempt began.
func (p Position) MaxAge(setting time.Duration, began, now time.Time) time.Duration {
	if !p.Since.IsZero() {
		return max(now.Sub(p.Since), time.Millisecond)
	}
	return setting + time.Duration(p.Waited) + max(now.Sub(began), 0).Truncate(leastWait)
}

// NewFeed is pending, and due at once.
func NewFeed(name string, arguments rawjson.Value, pollable bool) Feed {
	return Feed{FeedStatus: FeedStatus{Name: name, Arguments: arguments, Status: Pending}, Pollable: pollable}
}

// Position is where the next request starts. To get past a snag, it first skips
// what had happened when the snag came, and then gives the cursor up.
func (f Feed) Position() Position {
	switch {
	case f.Snags > patientSnags:
		return Position{}
	case f.Snags == patientSnags:
		return Position{Cursor: f.Cursor, Since: f.Snagged}
	}
	return Position{Cursor: f.Cursor, Waited: f.Waited}
}

// Skipping reports whether the next request leaves a gap if it succeeds.
func (f Feed) Skipping() bool { return f.Snags >= patientSnags }

// Wait is how long there is nothing to do, in a subscription that has had so many rotations.
func (f Feed) Wait(now time.Time, rotations int) time.Duration {
	switch {
	case f.Status == Terminated && !f.Revivable:
		return Sweep
	case f.Rotations != rotations && f.Problem == "" && f.Status != Terminated:
		return 0
	}
	return min(max(f.Due.Sub(now), 0), Sweep)
}

// Advance moves the cursor, unless the server gave none.
func (f *Feed) Advance(cursor rawjson.Value) {
	if !cursor.IsNull() {
		f.Cursor = cursor
	}
}

// Count notes events that were stored. A server that brings new ones is not backed off from for long.
func (f *Feed) Count(now time.Time, events int) {
	if events > 0 {
		f.Received, f.LastEvent, f.Failures = f.Received+events, now, min(f.Failures, 1)
	}
}

// Opened notes that the server has accepted a request. A stream has yet to prove that it lasts.
func (f *Feed) Opened(now time.Time) {
	if f.Status != Terminated {
		f.Status, f.Problem, f.Snags, f.Heard, f.Due = Active, "", 0, now, time.Time{}
	}
}

// CaughtUp notes that the server has nothing more to replay.
func (f *Feed) CaughtUp(now time.Time) {
	if f.Status != Terminated {
		f.Opened(now)
		f.Failures, f.Waited = 0, 0
	}
}

// RecordError notes an error that a stream outlives.
func (f *Feed) RecordError(problem string) {
	if f.Status != Terminated {
		f.Problem = problem
	}
}

// Polled schedules the next pass, after one that began then. More says that it left events at the server.
func (f *Feed) Polled(began, now time.Time, wish, floor time.Duration, more bool) {
	if f.Status == Terminated {
		return
	}
	waited := f.Waited
	if f.CaughtUp(now); more {
		f.Waited, wish = waited, 0
	}
	f.wait(began, now, min(max(wish, floor), MaxPollWait))
}

// Lease is a server's acceptance of a webhook subscription.
type Lease struct {
	// Callback and Rotations are as they were sent.
	Callback  string
	Rotations int
	RemoteID  string
	// RefreshBefore is zero for a subscription that does not lapse.
	RefreshBefore  time.Time
	DeliveryStatus *DeliveryStatus
}

// Renewed schedules the next renewal for when half of the lease has run, or for
// the next sweep: only a renewal makes a server take up deliveries that it has suspended.
func (f *Feed) Renewed(now time.Time, lease Lease) {
	if f.Status == Terminated {
		return
	}
	f.CaughtUp(now)
	f.Callback, f.Rotations, f.RefreshBefore, f.DeliveryStatus = lease.Callback, lease.Rotations, lease.RefreshBefore, lease.DeliveryStatus
	if !slices.Contains(f.RemoteIDs, lease.RemoteID) { // deliveries under the one before may be on their way
		f.RemoteIDs = append([]string{lease.RemoteID}, f.RemoteIDs[:min(len(f.RemoteIDs), 1)]...)
	}
	wait, troubled := Sweep, 0
	if left := lease.RefreshBefore.Sub(now); left > 0 {
		wait = min(max(left/2, leastWait), wait)
	}
	if f.trouble(now) != "" { // it may be over by now, or one of the two clocks may be wrong
		troubled = f.Troubles + 1
		wait = min(doubled(time.Second, troubled), wait)
	}
	f.Troubles = troubled
	f.wait(now, now, wait)
}

// Failure is an attempt that came to nothing.
type Failure struct {
	// Began is when it was due, or when its stream last spoke.
	Began   time.Time
	Problem string
	// Snag says that the cursor may be to blame: it was refused, or what follows it cannot be read.
	Snag bool
	// Backoff is the wait after a first failure. Jitter, from 0 to 1, takes up to half off every wait.
	Backoff time.Duration
	Jitter  float64
}

// Failed backs off, though not past a lease that can still be renewed.
func (f *Feed) Failed(now time.Time, failure Failure) {
	if f.Status == Terminated {
		return
	}
	f.Failures, f.Problem = f.Failures+1, failure.Problem
	if failure.Snag && f.Position().Cursor != nil {
		if f.Snags++; f.Snags == 1 {
			f.Snagged = now
		}
	} else {
		f.Snags = 0 // if starting from now fails too, the cursor was not to blame
	}
	wait := doubled(failure.Backoff, f.Failures)
	wait -= time.Duration(failure.Jitter * float64(wait/2))
	if f.Callback != "" {
		wait = min(wait, Sweep)
	}
	if left := f.RefreshBefore.Sub(now); left > 0 {
		wait = min(wait, left/2)
	}
	f.wait(failure.Began, now, max(wait, leastWait))
}

// Terminate ends the feed. If it is revivable, the server's list is due to be read again.
func (f *Feed) Terminate(now time.Time, problem string, revivable bool) {
	if f.Status == Terminated {
		return
	}
	if now.Sub(f.Ended) > 2*MaxBackoff {
		f.Endings = 0
	}
	f.Status, f.Problem, f.Revivable, f.Due, f.RefreshBefore = Terminated, problem, revivable, time.Time{}, time.Time{}
	f.AwaitListing(now)
}

// AwaitListing puts off the next look at the list, for longer each time, if the feed is revivable.
func (f *Feed) AwaitListing(now time.Time) {
	if f.Revivable {
		f.Endings, f.Ended = f.Endings+1, now
		f.wait(now, now, doubled(time.Second, f.Endings))
	}
}

// Relisted takes in the server's present list. A revivable feed that the list does not rule out starts again.
func (f *Feed) Relisted(offer Listing) {
	f.Unlisted = offer.Lacks(f.Name)
	if _, listed := offer.Find(f.Name); listed {
		f.Pollable = offer.admits(Poll, []string{f.Name}) == nil && f.Pollable || offer.Offers(f.Name, Poll)
	}
	if f.Revivable && !f.Unlisted {
		f.Status, f.Revivable, f.Due = Pending, false, time.Time{}
	}
}

// Resume is for when a gateway takes the feed up, or its server comes back. Only
// a sound poll keeps its time. The wait for a renewal excuses no downtime.
func (f *Feed) Resume(by Delivery) {
	if f.Status == Terminated || by == Poll && f.Failures == 0 {
		return
	}
	f.Due = time.Time{}
	if f.Failures == 0 {
		f.Waited = 0
	}
}

// Rekey makes a renewal due, for a secret that the server has yet to be told.
func (f *Feed) Rekey() {
	if f.Status != Terminated {
		f.Due, f.Problem = time.Time{}, ""
	}
}

// FirstControl reports whether a gap or terminated message has a new id, and remembers it.
func (f *Feed) FirstControl(id string) bool {
	if slices.Contains(f.Controls, id) {
		return false
	}
	f.Controls = append([]string{id}, f.Controls[:min(len(f.Controls), maxControls-1)]...)
	return true
}

func (f *Feed) wait(began, now time.Time, wait time.Duration) {
	f.Due, f.Waited = now.Add(wait), f.Waited+Span(max(now.Sub(began), 0)+wait)
}

// doubled is the wait after so many failures in a row.
func doubled(first time.Duration, failures int) time.Duration {
	return min(first<<min(failures-1, 20), MaxBackoff)
}
