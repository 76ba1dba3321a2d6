package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

const (
	// slotTimeout is how long a server waits for a slot when the pool is full.
	slotTimeout = 10 * time.Second
	// slotPollInterval is how often it checks for one.
	slotPollInterval = 20 * time.Millisecond
	// startGrace keeps a new server from being stopped between its handshake and the request
	// that it was started for.
	startGrace = 500 * time.Millisecond
)

// PoolLimits are the limits of a [Pool].
type PoolLimits struct {
	// Timeout is how long a server may go unused.
	Timeout time.Duration
	// Max is how many servers may run, and PerAgent how many of them for one agent.
	Max, PerAgent int
}

// AgentShare returns how many of the slots one agent may use when there are several agents. A
// quarter of them, and at least one, is left for the others.
func AgentShare(slots int) int { return max(1, slots-max(1, slots/4)) }

// Pool stops the local servers of a process when they are idle, and limits how many run at
// once. It is safe for concurrent use.
//
// A stopped server's connection reports a lost session, so the next request starts it again
// without the client noticing. A server with a request in flight or an unfinished task is
// never stopped. Whatever a server holds only in memory, such as a browser's open pages, is
// lost when it stops.
type Pool struct {
	limits PoolLimits
	now    func() time.Time

	mu      sync.Mutex
	running []*pooledConn // from before a process starts until it is gone
	counts  map[string]int
	waiting []*pooledConn
}

// NewPool returns an empty pool.
func NewPool(limits PoolLimits, now func() time.Time) *Pool {
	return &Pool{limits: limits, now: now, counts: map[string]int{}}
}

// Dial wraps dial so that the local servers which it starts belong to the pool. Remote servers
// are not affected.
func (p *Pool) Dial(dial ports.Dial) ports.Dial {
	return func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		if record.Command == nil {
			return dial(ctx, record, receive)
		}
		c := &pooledConn{pool: p, agent: record.Agent, closed: make(chan struct{})}
		if err := p.awaitSlot(ctx, c); err != nil {
			return nil, fmt.Errorf("server %s was not started: %w", record.Name, err)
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

var errNoSlot = errors.New("all slots for local servers are busy")

// awaitSlot waits until c has a slot, and stops an idle server to free one if necessary.
func (p *Pool) awaitSlot(ctx context.Context, c *pooledConn) error {
	p.mu.Lock()
	p.waiting = append(p.waiting, c)
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting = slices.DeleteFunc(p.waiting, func(other *pooledConn) bool { return other == c })
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, slotTimeout, problem.New(problem.Unavailable,
		"%w (%d, of which one agent may have %d)", errNoSlot, p.limits.Max, p.limits.PerAgent,
	).With(problem.Advise("try again"), problem.Advise("raise max_local_servers under [endpoint] in config.toml")))
	defer cancel()
	for {
		reserved, victim := p.reserve(c)
		if reserved {
			return nil
		}
		if victim != nil {
			victim.stopProcess()
			continue
		}
		if !retry.Sleep(ctx, slotPollInterval) {
			return context.Cause(ctx)
		}
	}
}

// reserve gives c a slot, or else may return a server that the caller must stop to free one.
// The waiting agent that has the fewest servers goes first.
func (p *Pool) reserve(c *pooledConn) (reserved bool, victim *pooledConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	has := p.counts[c.agent]
	atAgentLimit := has >= p.limits.PerAgent
	if !atAgentLimit && slices.ContainsFunc(p.waiting, func(other *pooledConn) bool { return p.counts[other.agent] < has }) {
		return false, nil
	}
	if !atAgentLimit && len(p.running) < p.limits.Max {
		p.running = append(p.running, c)
		p.counts[c.agent]++
		return true, nil
	}
	now := p.now()
	for _, other := range p.running {
		if (!atAgentLimit || other.agent == c.agent) && other.canStop(now) && (victim == nil || p.stopsBefore(other, victim)) {
			victim = other
		}
	}
	if victim != nil {
		victim.stopped = true
	}
	return false, victim
}

// stopsBefore reports whether a should be stopped before b to free a slot.
func (p *Pool) stopsBefore(a, b *pooledConn) bool {
	switch {
	case a.subscribed() != b.subscribed():
		return b.subscribed()
	case p.counts[a.agent] != p.counts[b.agent]:
		return p.counts[a.agent] > p.counts[b.agent]
	}
	return a.lastUsed.Before(b.lastUsed)
}

func (p *Pool) release(c *pooledConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = slices.DeleteFunc(p.running, func(other *pooledConn) bool { return other == c })
	if p.counts[c.agent]--; p.counts[c.agent] == 0 {
		delete(p.counts, c.agent)
	}
}
