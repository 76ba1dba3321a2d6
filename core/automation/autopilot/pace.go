package autopilot

import (
	"slices"
	"time"
)

const (
	// breakerSpan is both the time within which firings count and the length of the pause.
	breakerSpan = time.Minute
	day         = 24 * time.Hour
)

// RateLimit limits how often a source starts work. A zero member but Budget is no limit.
type RateLimit struct {
	// Budget counts starts from midnight UTC.
	Budget      int
	PerMinute   int
	MinInterval time.Duration
	// Serial allows one start at a time.
	Serial bool
	Until  time.Time
}

// Ended reports whether the end date has come.
func (p RateLimit) Ended(now time.Time) bool { return !p.Until.IsZero() && !now.Before(p.Until) }

// Status is Active, or why a source starts nothing now.
type Status string

// The statuses.
const (
	Active      Status = "active"
	Paused      Status = "paused"
	Failing     Status = "paused_by_failures"
	Ended       Status = "ended"
	BudgetSpent Status = "budget_spent"
	Tripped     Status = "cooling_down"
	Busy        Status = "busy"
	Resting     Status = "resting"
)

// Counters is what a source has done lately. Its zero value is a new source's.
type Counters struct {
	Source Source
	// Waiting counts the queued work by the agent that is to do it.
	Waiting map[string]int
	// Overflowed counts the work that found the queue full.
	Overflowed int
	Paused     bool
	Failures   int

	Day       time.Time
	Used      int
	LastStart time.Time
	Firings   []int64 // Unix milliseconds
	CoolsAt   time.Time

	// Due is the next turn of the schedule. CheckWaits is set while the last one's work waits.
	Due        time.Time
	CheckWaits bool
}

// Queued is how much work waits.
func (t *Counters) Queued() (n int) {
	for _, count := range t.Waiting {
		n += count
	}
	return n
}

// Count notes that an agent has more work waiting, or less.
func (t *Counters) Count(agent string, more int) {
	if t.Waiting == nil {
		t.Waiting = map[string]int{}
	}
	if t.Waiting[agent] += more; t.Waiting[agent] <= 0 {
		delete(t.Waiting, agent)
	}
}

// UsedToday is how much of the budget is spent.
func (t *Counters) UsedToday(now time.Time) int {
	if now.Sub(t.Day) >= day {
		return 0
	}
	return t.Used
}

// Status says whether work may start, and when a hold that passes by itself does so.
func (t *Counters) Status(p RateLimit, running int, now time.Time) (_ Status, until time.Time) {
	rested := t.LastStart.Add(p.MinInterval)
	switch {
	case p.Ended(now):
		return Ended, until
	case t.Paused:
		return Paused, until
	case t.Failures >= MaxFailures && t.Source.Responsibility != "":
		return Failing, until
	case t.UsedToday(now) >= p.Budget:
		return BudgetSpent, t.Day.Add(day)
	case now.Before(t.CoolsAt):
		return Tripped, t.CoolsAt
	case p.Serial && running > 0:
		return Busy, until
	case p.MinInterval > 0 && now.Before(rested):
		return Resting, rested
	}
	return Active, until
}

// Start counts one firing.
func (t *Counters) Start(p RateLimit, now time.Time) {
	t.Used, t.Day, t.LastStart = t.UsedToday(now)+1, now.UTC().Truncate(day), now
	if p.PerMinute == 0 {
		return
	}
	past := now.Add(-breakerSpan).UnixMilli()
	t.Firings = append(slices.DeleteFunc(t.Firings, func(at int64) bool { return at <= past }), now.UnixMilli())
	if len(t.Firings) >= p.PerMinute {
		t.Firings, t.CoolsAt = nil, now.Add(breakerSpan)
	}
}

// Refund gives the budget back a start that came to nothing.
func (t *Counters) Refund() { t.Used = max(0, t.Used-1) }

// Finish counts the failures in a row, which pause a responsibility but not a rule. An interruption does not count.
func (t *Counters) Finish(state State) {
	if state == Succeeded {
		t.Failures = 0
	} else if state == Failed {
		t.Failures++
	}
}

// Resume ends a pause, whether a person or failures caused it.
func (t *Counters) Resume() { t.Paused, t.Failures = false, 0 }
