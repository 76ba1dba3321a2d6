package merge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// maxQueued bounds the messages that wait for one server to read.
const maxQueued = 1024

// backend is one of the merged servers.
type backend struct {
	merger       *Merger
	name, prefix string
	handshaking  sync.Mutex // keeps requests from overtaking the handshake and the log level
	listens      mcp.Inflight[string, backendListen]

	// The merger's mutex guards the rest.
	entry     Server
	hidden    bool             // the agent's rules block all of it, so it is not listed
	removed   bool             // it is no longer one of the agent's servers
	gate      *gate.Gate       // nil until the server is first needed
	conn      ports.Connection // the latest connection
	handshake *handshake       // nil until a handshake is sent, and again if it fails
	logLevel  rawjson.Value    // the level that the server was last sent
	queue     []gate.Request
	draining  bool           // a goroutine is sending the queue
	tokens    map[string]int // counts the requests that have each progress token
	watch     retryTimer     // reopens the subscriptions/listen for its list changes
	caches    [len(mcp.Lists)]listCache
	listRetry retryTimer // fetches its failed lists again
	reported  string     // the cause that was last passed to OnMissing
}

// forward passes on a client's request, whose name or URI is already the server's own.
func (b *backend) forward(r gate.Request) error {
	var own bool
	if r.Message, own = b.toServer(r.Message); !own {
		return invalid("this requestState or task is not from " + b.name)
	}
	if r.Stream != nil {
		r.Stream = clientProxy{b, r.Stream}
	}
	done, release := r.Done, b.expectProgress(r.Message)
	r.Done = func(answer jsonrpc.Message) {
		release(answer)
		if !answer.Failed { // the server works, so a tool list that failed is worth another try
			b.refetch(func(k listKind, cache *listCache) bool {
				return k == tools && cache.cause != nil && cache.fetching == nil
			})
		}
		done(b.toClient(answer))
	}
	err := b.enqueue(r)
	if err != nil {
		release(jsonrpc.Message{})
	}
	return err
}

// notify passes on a client's notification, unless the server has never been needed.
func (b *backend) notify(ctx context.Context, n jsonrpc.Message) {
	if b.inUse() {
		_ = b.enqueue(gate.Request{Context: ctx, Message: n}) // nobody waits for it
	}
}

// enqueue queues a message for the server. It never blocks, so a server that has stopped
// reading holds up only its own messages.
func (b *backend) enqueue(r gate.Request) error {
	m := b.merger
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case len(b.queue) >= maxQueued:
		return fmt.Errorf("%s is not reading its requests", b.name)
	case !b.draining && !m.spawn(b.drain):
		return mcp.ErrClosed
	}
	b.queue, b.draining = append(b.queue, r), true
	return nil
}

// drain passes the queued messages to the gate until the queue is empty.
func (b *backend) drain() {
	for batch := b.nextBatch(); len(batch) > 0; batch = b.nextBatch() {
		first := batch[0].Message
		g, _, err := b.open(first)
		switch {
		case first.Kind == jsonrpc.Notification && err == nil:
			g.Notify(batch[0].Context, first)
		case first.Kind == jsonrpc.Notification:
		case err == nil:
			b.sendSettings(g)
			g.Admit(batch...)
		default:
			for _, r := range batch {
				b.merger.fail(r, err)
			}
		}
	}
}

// nextBatch takes from the queue either one notification, or all the requests before the next notification.
func (b *backend) nextBatch() (batch []gate.Request) {
	b.merger.mu.Lock()
	defer b.merger.mu.Unlock()
	n := min(1, len(b.queue))
	for n < len(b.queue) && b.queue[0].Done != nil && b.queue[n].Done != nil {
		n++
	}
	if batch, b.queue = b.queue[:n:n], b.queue[n:]; len(b.queue) == 0 {
		b.queue = nil
	}
	b.draining = n > 0
	return batch
}

// open returns the server's gate and handshake. If there is no handshake yet, it sends one in
// the era of the request like.
func (b *backend) open(like jsonrpc.Message) (*gate.Gate, *handshake, error) {
	b.handshaking.Lock()
	defer b.handshaking.Unlock()
	m := b.merger
	m.mu.Lock()
	err := b.ensureGate()
	g, h := b.gate, b.handshake
	fresh := err == nil && h == nil && like.Kind == jsonrpc.Request
	if fresh {
		h = &handshake{done: make(chan struct{})}
		b.handshake = h
	}
	m.mu.Unlock()
	if fresh {
		b.sendHandshake(g, h, like)
	}
	return g, h, err
}

// ensureGate creates the server's gate if it has none. The caller holds the merger's mutex.
func (b *backend) ensureGate() error {
	m := b.merger
	if b.removed {
		return errors.New(b.name + " is no longer one of the agent's servers")
	}
	if b.gate != nil {
		return nil
	}
	config, err := m.config.Gate(b.name)
	if err != nil {
		return err
	}
	dial := config.Dial
	config.Dial = func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		conn, err := dial(ctx, record, receive)
		if err == nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			b.conn = conn
		}
		return conn, err
	}
	if b.gate = gate.New(config, clientProxy{b, m.client}); m.stoppedWaiting {
		b.gate.StopWaiting()
	}
	return nil
}

// sendSettings passes the client's log level and its interest in list changes to a server that
// is about to be used.
func (b *backend) sendSettings(g *gate.Gate) {
	b.sendLogLevel(g)
	b.watchLists(g)
}

func (b *backend) inUse() bool {
	b.merger.mu.Lock()
	defer b.merger.mu.Unlock()
	return b.gate != nil
}

// runningGate returns the server's gate if using it would not start the server, and otherwise nil.
func (b *backend) runningGate() *gate.Gate {
	b.merger.mu.Lock()
	defer b.merger.mu.Unlock()
	if b.removed || b.handshake == nil || upstream.IsStopped(b.conn) {
		return nil
	}
	return b.gate
}

// reset forgets the server's handshake and lists. The caller holds the merger's mutex.
func (b *backend) reset() {
	b.handshake, b.reported = nil, ""
	b.listRetry.reset()
	for k := range b.caches {
		cache := &b.caches[k]
		cache.list, cache.cause, cache.stale, cache.announce = nil, nil, true, cache.fetching != nil
	}
}

// remove closes the gate of a server that the agent no longer has. The caller holds the merger's mutex.
func (b *backend) remove() {
	b.removed = true
	b.listRetry.reset()
	b.watch.reset()
	if b.gate != nil {
		b.merger.spawn(b.gate.Close)
	}
}

var retryBackoff = retry.Backoff{First: time.Second, Max: 5 * time.Minute}

// retryTimer repeats something at growing intervals. The merger's mutex guards it.
type retryTimer struct {
	busy     bool // an attempt is running or scheduled
	failures int
	timer    *time.Timer
}

func (t *retryTimer) schedule(m *Merger, attempt func()) {
	t.busy = true
	t.failures++
	t.timer = time.AfterFunc(retryBackoff.Delay(t.failures), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		t.busy = false
		m.spawn(attempt)
	})
}

func (t *retryTimer) reset() {
	if t.timer != nil {
		t.timer.Stop()
	}
	*t = retryTimer{}
}
