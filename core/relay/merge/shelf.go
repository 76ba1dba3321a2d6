package merge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
)

// retakePause slows a server that announces changes without end.
const retakePause = 100 * time.Millisecond

// kind is a place in [mcp.Lists].
type kind int

const (
	tools kind = iota
	prompts
	resources
	templates
)

func (k kind) list() mcp.List { return mcp.Lists[k] }

// key is the member that names an item.
func (k kind) key() string { return [...]string{"name", "name", "uri", "uriTemplate"}[k] }

// shelf holds one of a server's lists. The view's mutex guards it.
type shelf struct {
	like      *jsonrpc.Message // the request that last asked for it
	inventory *gate.ServerList
	names     map[string]string // real ones, by the aliases that have a digest
	offered   []string          // the real names of the latest list that could be read
	taken     time.Time
	cause     error // why there is no inventory

	taking   chan struct{} // closed when the take under way is over
	begun    time.Time
	outdated bool   // the server has changed since the latest take began
	owed     bool   // nobody waits for that take, so a change is to be announced
	told     uint64 // the fingerprint of what clients know
}

// refused reports whether it was the gate that failed the take, as for a paused
// agent. Asking that again costs the server nothing, so it needs no back-off.
func (s *shelf) refused() bool {
	failure, is := errors.AsType[*jsonrpc.Error](s.cause)
	return is && failure.Code == mcp.CodeRefused
}

// refresh starts a take unless the shelf will do, and returns what is worth waiting for, if anything.
func (m *member) refresh(k kind, like jsonrpc.Message, maxAge time.Duration) (taking <-chan struct{}, until time.Time) {
	v, s := m.view, &m.shelves[k]
	v.mu.Lock()
	defer v.mu.Unlock()
	s.like = new(gate.NewRequestLike(like, k.list().Method, nil))
	held := s.inventory != nil && !s.outdated && s.taking == nil
	if s.cause != nil && !s.refused() || held && (upstream.IsStopped(m.conn) || v.config.Now().Sub(s.taken) < maxAge) {
		return nil, until
	}
	m.startTake(k)
	if s.inventory != nil {
		return s.taking, s.begun.Add(v.config.ListTimeout / 4)
	}
	begun := s.begun // one wait for all its lists
	for other := range m.shelves {
		if o := &m.shelves[other]; o.taking != nil && o.begun.Before(begun) {
			begun = o.begun
		}
	}
	return s.taking, begun.Add(v.config.ListTimeout)
}

// awaitTake lists the server for a request that cannot do without, however long that takes.
func (m *member) awaitTake(r gate.Request, k kind) error {
	v, s := m.view, &m.shelves[k]
	v.mu.Lock()
	s.like, s.owed = new(gate.NewRequestLike(r.Message, k.list().Method, nil)), true
	m.startTake(k)
	taking := s.taking
	v.mu.Unlock()
	select {
	case <-taking:
	case <-r.Context.Done():
		return context.Cause(r.Context)
	case <-v.life.Done():
		return errClosed
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return s.cause
}

// startTake is for a caller that holds the view's mutex.
func (m *member) startTake(k kind) {
	v, s := m.view, &m.shelves[k]
	if like := *s.like; s.taking == nil && !m.dismissed && v.spawn(func() { m.stock(k, like) }) {
		s.taking, s.begun, s.outdated = make(chan struct{}), v.config.Now(), false
	}
}

// stock takes a list and puts it on its shelf.
func (m *member) stock(k kind, like jsonrpc.Message) {
	v, s := m.view, &m.shelves[k]
	inventory, err := m.take(k, like)
	names := m.digested(inventory)

	v.mu.Lock()
	s.inventory, s.names, s.cause, s.taken = inventory, names, err, v.config.Now()
	if inventory != nil && k == tools {
		s.offered = inventory.Names()
	}
	taking, owed, again := s.taking, s.owed, s.outdated
	s.taking, s.owed = nil, false
	m.planRetry()
	v.mu.Unlock()

	if owed {
		m.review(k)
	}
	close(taking)
	if again && v.pause(v.life, nil, retakePause) {
		m.retake(func(other kind, s *shelf) bool { return other == k && s.outdated })
	}
}

// planRetry is for a caller that holds the view's mutex.
func (m *member) planRetry() {
	switch failing := slices.ContainsFunc(m.shelves[:], func(s shelf) bool { return s.cause != nil }); {
	case !failing:
		m.retry.reset()
	case !m.retry.busy && !m.dismissed:
		m.retry.plan(m.view, m.retryFailed)
	}
}

// retryFailed lets a server sleep that works but for a lesser list.
func (m *member) retryFailed() {
	m.retake(func(k kind, s *shelf) bool {
		resting := k != tools && m.greeting != nil && upstream.IsStopped(m.conn)
		if s.cause != nil && resting {
			m.planRetry()
		}
		return s.cause != nil && !resting
	})
}

func (m *member) take(k kind, like jsonrpc.Message) (*gate.ServerList, error) {
	g, hello, err := m.open(like)
	if err != nil {
		return nil, err
	}
	<-hello.done
	if hello.err != nil || k != tools && hello.capabilities.Get(k.list().Capability) == nil { // some have tools and do not say so
		return nil, hello.err
	}
	m.attend(g)
	inventory, err := g.List(m.view.life, k.list(), like)
	if err == nil && hello.standIn { // now the server can speak for itself
		m.view.mu.Lock()
		m.greeting = nil
		m.view.mu.Unlock()
		_, _, _ = m.open(like)
	}
	return inventory, err
}

// retake lists the chosen shelves again, among those that were ever asked for, and has changes announced.
func (m *member) retake(chosen func(kind, *shelf) bool) {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	for k := range kind(len(m.shelves)) {
		if s := &m.shelves[k]; s.like != nil && !m.shut && chosen(k, s) {
			s.outdated, s.owed = true, true
			m.startTake(k)
		}
	}
}
