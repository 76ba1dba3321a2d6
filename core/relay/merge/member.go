package merge

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// maxQueued bounds the messages that wait for one server to read.
const maxQueued = 1024

// member is one of the merged servers.
type member struct {
	view         *Merger
	name, prefix string
	opening      sync.Mutex // keeps anything from overtaking the greeting

	// The view's mutex guards the rest.
	entry     Server
	shut      bool
	dismissed bool
	gate      *gate.Gate       // nil until the server is first needed
	conn      ports.Connection // the latest
	greeting  *greeting
	logLevel  rawjson.Value // as the server was last told
	queue     []gate.Request
	draining  bool
	tokens    map[string]int // of the requests whose progress the server may report
	parts     map[string]*part
	watch     backoff
	shelves   [len(mcp.Lists)]shelf
	retry     backoff
	reported  string // the latest cause of its absence
}

// forward passes on a client's request, whose name or URI is already the server's own.
func (m *member) forward(r gate.Request) error {
	var own bool
	if r.Message, own = m.inward(r.Message); !own {
		return invalid("this requestState or task is not from " + m.name)
	}
	if r.Stream != nil {
		r.Stream = voice{m, r.Stream}
	}
	done, release := r.Done, m.expectProgress(r.Message)
	r.Done = func(answer jsonrpc.Message) {
		release(answer)
		if !answer.Failed { // so it is back, if it was gone
			m.retake(func(k kind, s *shelf) bool { return k == tools && s.cause != nil && s.taking == nil })
		}
		done(m.outward(answer))
	}
	err := m.enqueue(r)
	if err != nil {
		release(jsonrpc.Message{})
	}
	return err
}

// notify passes on a notification, unless the server has never been needed.
func (m *member) notify(ctx context.Context, n jsonrpc.Message) {
	if m.inUse() {
		_ = m.enqueue(gate.Request{Context: ctx, Message: n}) // nobody waits for it
	}
}

// enqueue never blocks, so a server that has stopped reading holds up only its own messages.
func (m *member) enqueue(r gate.Request) error {
	v := m.view
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case len(m.queue) >= maxQueued:
		return fmt.Errorf("%s is not reading its requests", m.name)
	case !m.draining && !v.spawn(m.drain):
		return errClosed
	}
	m.queue, m.draining = append(m.queue, r), true
	return nil
}

func (m *member) drain() {
	for batch := m.nextBatch(); len(batch) > 0; batch = m.nextBatch() {
		first := batch[0].Message
		g, _, err := m.open(first)
		switch {
		case first.Kind == jsonrpc.Notification && err == nil:
			g.Notify(batch[0].Context, first)
		case first.Kind == jsonrpc.Notification:
		case err == nil:
			m.attend(g)
			g.Admit(batch...)
		default:
			for _, r := range batch {
				fail(r, err)
			}
		}
	}
}

// nextBatch takes one notification, or the requests before the next.
func (m *member) nextBatch() (batch []gate.Request) {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	n := min(1, len(m.queue))
	for n < len(m.queue) && m.queue[0].Done != nil && m.queue[n].Done != nil {
		n++
	}
	if batch, m.queue = m.queue[:n:n], m.queue[n:]; len(m.queue) == 0 {
		m.queue = nil
	}
	m.draining = n > 0
	return batch
}

// open returns the gate once the server's greeting, in the era of a client's request, is on its way.
func (m *member) open(like jsonrpc.Message) (*gate.Gate, *greeting, error) {
	m.opening.Lock()
	defer m.opening.Unlock()
	v := m.view
	v.mu.Lock()
	err := m.build()
	g, hello := m.gate, m.greeting
	fresh := err == nil && hello == nil && like.Kind == jsonrpc.Request
	if fresh {
		hello = &greeting{done: make(chan struct{})}
		m.greeting = hello
	}
	v.mu.Unlock()
	if fresh {
		m.greet(g, hello, like)
	}
	return g, hello, err
}

// build is for a caller that holds the view's mutex.
func (m *member) build() error {
	v := m.view
	if m.dismissed {
		return errors.New(m.name + " is no longer one of the agent's servers")
	}
	if m.gate != nil {
		return nil
	}
	config, err := v.config.Gate(m.name)
	if err != nil {
		return err
	}
	dial := config.Dial
	config.Dial = func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		conn, err := dial(ctx, record, receive)
		if err == nil {
			v.mu.Lock()
			defer v.mu.Unlock()
			m.conn = conn
		}
		return conn, err
	}
	if m.gate = gate.New(config, voice{m, v.client}); v.leaving {
		m.gate.StopWaiting()
	}
	return nil
}

// attend tells a server that is about to be used what the client wants to hear.
func (m *member) attend(g *gate.Gate) {
	m.tellLogLevel(g)
	m.watchLists(g)
}

func (m *member) inUse() bool {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	return m.gate != nil
}

// awake returns the gate of a server that can be spoken to without starting it, or nil.
func (m *member) awake() *gate.Gate {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	if m.dismissed || m.greeting == nil || upstream.IsStopped(m.conn) {
		return nil
	}
	return m.gate
}

// startOver forgets what the server has said. The caller holds the view's mutex.
func (m *member) startOver() {
	m.greeting, m.reported = nil, ""
	m.retry.reset()
	for k := range m.shelves {
		s := &m.shelves[k]
		s.inventory, s.cause, s.outdated, s.owed = nil, nil, true, s.taking != nil
	}
}

// dismiss is for a caller that holds the view's mutex.
func (m *member) dismiss() {
	m.dismissed = true
	m.retry.reset()
	m.watch.reset()
	if m.gate != nil {
		m.view.spawn(m.gate.Close)
	}
}
