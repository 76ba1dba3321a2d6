// Package upstream stops local servers that are not being used, and keeps the
// number that run under a cap.
//
// A stopped server's connection reports a lost session, so the next request
// starts it again unseen. A server with a request in flight or an unfinished
// task is never stopped. Known gap: what a server holds only in memory, such as
// a browser's open pages, is lost when it stops.
package upstream

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

const (
	// placePatience is how long a server waits for a place at the cap.
	placePatience = 10 * time.Second
	// lookAgain is how often it looks for one.
	lookAgain = 20 * time.Millisecond
	// settling keeps a server in its place between its handshake and the request that it was started for.
	settling = 500 * time.Millisecond
)

// PoolLimits are what a [Pool] keeps to.
type PoolLimits struct {
	// Timeout is how long a server may go unused.
	Timeout time.Duration
	// Max is how many servers may run, and PerAgent how many of them for one agent.
	Max, PerAgent int
}

// AgentShare is what one agent among several may have of so many places: a quarter,
// and at least one, is left to the others.
func AgentShare(places int) int { return max(1, places-max(1, places/4)) }

// Pool holds the local servers of a process. It is safe for concurrent use.
type Pool struct {
	limits PoolLimits
	now    func() time.Time

	mu      sync.Mutex
	running []*connection // from before a process starts until it is gone
	counts  map[string]int
	waiting []*connection
}

// NewPool starts nothing.
func NewPool(limits PoolLimits, now func() time.Time) *Pool {
	return &Pool{limits: limits, now: now, counts: map[string]int{}}
}

// Dial puts the local servers that dial starts into the pool. Remote ones pass untouched.
func (p *Pool) Dial(dial ports.Dial) ports.Dial {
	return func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		if record.Command == nil {
			return dial(ctx, record, receive)
		}
		c := &connection{pool: p, agent: record.Agent, gone: make(chan struct{})}
		if err := p.admit(ctx, c); err != nil {
			return nil, fmt.Errorf("%s was not started: %w", record.Name, err)
		}
		inner, err := dial(ctx, record, receive)
		if err != nil {
			p.release(c)
			return nil, err
		}
		c.begin(inner)
		return c, nil
	}
}

// admit waits for a place, and makes one by stopping a server that can be spared.
func (p *Pool) admit(ctx context.Context, c *connection) error {
	p.mu.Lock()
	p.waiting = append(p.waiting, c)
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting = slices.DeleteFunc(p.waiting, func(other *connection) bool { return other == c })
	}()
	for overdue := time.After(placePatience); ; {
		placed, spared := p.place(c)
		if placed {
			return nil
		}
		if spared != nil {
			spared.shut()
			continue
		}
		select {
		case <-time.After(lookAgain):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-overdue:
			return fmt.Errorf("all places for local servers are busy (%d, of which one agent may have %d); "+
				"try again, or raise max_local_servers under [endpoint] in config.toml", p.limits.Max, p.limits.PerAgent)
		}
	}
}

// place gives c a place, or else returns a server that the caller must shut.
// The waiting agent that has the fewest servers goes first.
func (p *Pool) place(c *connection) (placed bool, spared *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	has := p.counts[c.agent]
	atShare := has >= p.limits.PerAgent
	if !atShare && slices.ContainsFunc(p.waiting, func(other *connection) bool { return p.counts[other.agent] < has }) {
		return false, nil
	}
	if !atShare && len(p.running) < p.limits.Max {
		p.running = append(p.running, c)
		p.counts[c.agent]++
		return true, nil
	}
	now := p.now()
	for _, other := range p.running {
		if (!atShare || other.agent == c.agent) && other.canBeSpared(now) && (spared == nil || p.sooner(other, spared)) {
			spared = other
		}
	}
	if spared != nil {
		spared.stopped = true
	}
	return false, spared
}

// sooner reports whether a is to make room before b.
func (p *Pool) sooner(a, b *connection) bool {
	switch {
	case a.subscribed() != b.subscribed():
		return b.subscribed()
	case p.counts[a.agent] != p.counts[b.agent]:
		return p.counts[a.agent] > p.counts[b.agent]
	}
	return a.used.Before(b.used)
}

func (p *Pool) release(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = slices.DeleteFunc(p.running, func(other *connection) bool { return other == c })
	if p.counts[c.agent]--; p.counts[c.agent] == 0 {
		delete(p.counts, c.agent)
	}
}
