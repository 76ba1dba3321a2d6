// Package gate holds agents to their limits on calls.
//
// A limit holds for every window of its length, not only for those that start
// on the clock's marks. A refused call does not count, so waiting as long as
// told is always enough, unless another call comes first.
//
// Known gap: the counts are in memory, so each process has its own.
package gate

import (
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
)

// Meters has a meter for each agent. The zero value is ready.
type Meters struct {
	mu sync.Mutex
	of map[string]*Meter
}

// Of returns the one meter of an agent.
func (m *Meters) Of(name string) *Meter {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.of == nil {
		m.of = map[string]*Meter{}
	}
	if m.of[name] == nil {
		m.of[name] = &Meter{}
	}
	return m.of[name]
}

// Meter counts one agent's calls. It is safe for concurrent use, and the zero value is ready.
type Meter struct {
	mu      sync.Mutex
	epoch   time.Time
	calls   []time.Duration // since the epoch, oldest first, as far back as a limit looks
	tallies map[string]tally
}

// Excess is the limit that a call would pass.
type Excess struct {
	Calls int
	// Per is "second", "minute" or "hour".
	Per string
	// Wait is how long it is until every limit has room.
	Wait time.Duration
}

// Count counts a call, unless that would pass a limit.
func (m *Meter) Count(limits agent.Limits, now time.Time) (excess Excess, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.epoch.IsZero() {
		m.epoch = now
	}
	at := now.Sub(m.epoch)
	var longest time.Duration
	for _, limit := range [...]struct {
		calls  int
		per    string
		window time.Duration
	}{{limits.PerSecond, "second", time.Second}, {limits.PerMinute, "minute", time.Minute}, {limits.PerHour, "hour", time.Hour}} {
		if limit.calls == 0 {
			continue
		}
		longest = limit.window
		if first := len(m.calls) - limit.calls; first >= 0 {
			if wait := m.calls[first] + limit.window - at; wait > excess.Wait {
				excess = Excess{limit.calls, limit.per, wait}
			}
		}
	}
	if excess.Wait > 0 {
		return excess, false
	}
	for len(m.calls) > 0 && at-m.calls[0] >= longest {
		m.calls = m.calls[1:]
	}
	m.calls = append(m.calls, at)
	return excess, true
}

// quiet is how long after one record of a refusal the next is due.
const quiet = time.Minute

type tally struct {
	recorded time.Time
	since    int
}

// CountRefusal counts a refusal under a rule. If a record of it is due, it returns
// how many refusals that record stands for, and otherwise zero.
func (m *Meter) CountRefusal(rule string, now time.Time) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tallies == nil {
		m.tallies = map[string]tally{}
	}
	t := m.tallies[rule]
	if t.since++; now.Sub(t.recorded) >= quiet {
		count, t = t.since, tally{recorded: now}
	}
	m.tallies[rule] = t
	return count
}
