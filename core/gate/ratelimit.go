package gate

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/rawjson"
)

// refusalRecordInterval is how often a flood of refusals under one rule is audited.
const refusalRecordInterval = time.Minute

// Meters has a meter for each agent. The zero value is ready to use.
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

// Meter holds one agent to its limits on calls. It is safe for concurrent use, and the
// zero value is ready to use.
//
// A limit holds for every window of its length, not only for those that start on a full
// second, minute or hour. A refused call does not count, so waiting as long as told is
// enough, unless another call comes first. The counts are in memory, so each process
// has its own.
type Meter struct {
	mu    sync.Mutex
	epoch time.Time
	// calls has the times of the calls since epoch, oldest first, as far back as a limit looks.
	calls    []time.Duration
	refusals map[string]refusalCount // is keyed by rule
}

// exceededLimit is the limit that a call would exceed.
type exceededLimit struct {
	calls int
	per   string        // is "second", "minute" or "hour"
	wait  time.Duration // is how long it takes until every limit has room
}

// count counts a call, unless that would exceed a limit.
func (m *Meter) count(limits agent.Limits, now time.Time) (exceeded exceededLimit, ok bool) {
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
			if wait := m.calls[first] + limit.window - at; wait > exceeded.wait {
				exceeded = exceededLimit{limit.calls, limit.per, wait}
			}
		}
	}
	if exceeded.wait > 0 {
		return exceeded, false
	}
	for len(m.calls) > 0 && at-m.calls[0] >= longest {
		m.calls = m.calls[1:]
	}
	m.calls = append(m.calls, at)
	return exceeded, true
}

type refusalCount struct {
	lastRecord time.Time
	unrecorded int
}

// countRefusal counts a refusal under a rule. If an audit record is due, it returns
// how many refusals that record stands for, and otherwise zero.
func (m *Meter) countRefusal(rule string, now time.Time) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusals == nil {
		m.refusals = map[string]refusalCount{}
	}
	r := m.refusals[rule]
	if r.unrecorded++; now.Sub(r.lastRecord) >= refusalRecordInterval {
		count, r = r.unrecorded, refusalCount{lastRecord: now}
	}
	m.refusals[rule] = r
	return count
}

func (g *Gate) meter(s *snapshot) *Meter { return cmp.Or(s.Meter, &g.ownMeter) }

// withinLimits counts a call that has just come in, or refuses it. Only requests that
// make a server do work count, so that a client can always connect and list.
func (g *Gate) withinLimits(s *snapshot, c *call, b *batch) bool {
	method := c.Message.Method
	if s.Agent.Limits == (agent.Limits{}) || method != mcp.CallTool && method != mcp.ReadResource && method != mcp.GetPrompt {
		return true
	}
	exceeded, ok := g.meter(s).count(s.Agent.Limits, g.config.Now())
	if !ok {
		g.refuseCounted(s, c, b, rateRule, exceeded.refusal())
	}
	return ok
}

func (l exceededLimit) refusal() error {
	seconds := int64((l.wait + time.Second - 1) / time.Second)
	err := refusal(fmt.Sprintf("this agent has reached its rate limit of %d per %s, so the call has not run: retry in %d s", l.calls, l.per, seconds))
	err.Data = err.Data.Object().With("retryAfterSeconds", rawjson.Int(seconds)).Value()
	return err
}

// refuseCounted refuses a call under a rule whose refusals can come in floods. One
// audit record then stands for many.
func (g *Gate) refuseCounted(s *snapshot, c *call, b *batch, rule string, err error) {
	b.refuse(c, err)
	if count := g.meter(s).countRefusal(rule, g.config.Now()); count > 0 {
		record := s.requestRefusal(c, rule)
		record.Detail = fmt.Sprint(count, " refused")
		b.records = append(b.records, record)
	}
}
