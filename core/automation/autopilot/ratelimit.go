package autopilot

import (
	"slices"
	"time"
)

const (
	// cooldown is both the window of the per-minute limit and the wait once that limit is reached.
	cooldown = time.Minute
	day      = 24 * time.Hour
)

// rateLimit limits how often a source starts work. Except for Budget, a zero field sets no limit.
type rateLimit struct {
	// Budget is the most starts in a day, counted from midnight UTC.
	Budget      int
	PerMinute   int
	MinInterval time.Duration
	// Serial allows only one job at a time.
	Serial bool
	Until  time.Time
}

// ended reports whether the end date has been reached.
func (limit rateLimit) ended(now time.Time) bool {
	return !limit.Until.IsZero() && !now.Before(limit.Until)
}

// Status is Active, or why a source starts nothing now.
type Status string

// The statuses.
const (
	Active      Status = "active"
	Paused      Status = "paused"
	Failing     Status = "paused_by_failures"
	Ended       Status = "ended"
	BudgetSpent Status = "budget_spent"
	CoolingDown Status = "cooling_down"
	Busy        Status = "busy"
	Resting     Status = "resting"
)

// counters is the stored state of a source's limits and its schedule. A new source has the zero value.
// Its JSON names are part of the stored format.
type counters struct {
	Source Source
	// Waiting counts the queued work by the agent that is to do it.
	Waiting map[string]int
	// Overflowed counts the work that was dropped because the queue was full.
	Overflowed int
	Paused     bool
	Failures   int

	Day         time.Time
	Used        int
	LastStart   time.Time
	Firings     []int64   // the starts of the last minute, in Unix milliseconds
	CooldownEnd time.Time `json:"CoolsAt"`

	// Due is when the next scheduled check is due. CheckQueued is set while a scheduled check is
	// waiting.
	Due         time.Time
	CheckQueued bool `json:"CheckWaits"`
}

// totalWaiting returns how much work is waiting.
func (c *counters) totalWaiting() (n int) {
	for _, count := range c.Waiting {
		n += count
	}
	return n
}

// addWaiting changes an agent's count of waiting work by more, which may be negative.
func (c *counters) addWaiting(agent string, more int) {
	if c.Waiting == nil {
		c.Waiting = map[string]int{}
	}
	if c.Waiting[agent] += more; c.Waiting[agent] <= 0 {
		delete(c.Waiting, agent)
	}
}

// usedToday returns how much of today's budget is spent.
func (c *counters) usedToday(now time.Time) int {
	if now.Sub(c.Day) >= day {
		return 0
	}
	return c.Used
}

// status returns whether work may start. If a limit that ends by itself prevents that, until is when
// it ends.
func (c *counters) status(limit rateLimit, running int, now time.Time) (_ Status, until time.Time) {
	nextAllowed := c.LastStart.Add(limit.MinInterval)
	switch {
	case limit.ended(now):
		return Ended, until
	case c.Paused:
		return Paused, until
	case c.Failures >= maxFailures && c.Source.Responsibility != "":
		return Failing, until
	case c.usedToday(now) >= limit.Budget:
		return BudgetSpent, c.Day.Add(day)
	case now.Before(c.CooldownEnd):
		return CoolingDown, c.CooldownEnd
	case limit.Serial && running > 0:
		return Busy, until
	case limit.MinInterval > 0 && now.Before(nextAllowed):
		return Resting, nextAllowed
	}
	return Active, until
}

// start counts one start.
func (c *counters) start(limit rateLimit, now time.Time) {
	c.Used, c.Day, c.LastStart = c.usedToday(now)+1, now.UTC().Truncate(day), now
	if limit.PerMinute == 0 {
		return
	}
	past := now.Add(-cooldown).UnixMilli()
	c.Firings = append(slices.DeleteFunc(c.Firings, func(at int64) bool { return at <= past }), now.UnixMilli())
	if len(c.Firings) >= limit.PerMinute {
		c.Firings, c.CooldownEnd = nil, now.Add(cooldown)
	}
}

// refund returns to the budget a start that did not happen after all.
func (c *counters) refund() { c.Used = max(0, c.Used-1) }

// finish counts consecutive failures, which pause a responsibility but not a rule. An interruption is
// neither a failure nor a success.
func (c *counters) finish(state State) {
	switch state {
	case Succeeded:
		c.Failures = 0
	case Failed:
		c.Failures++
	}
}

// resume ends a pause, whether a person or failures caused it.
func (c *counters) resume() { c.Paused, c.Failures = false, 0 }
