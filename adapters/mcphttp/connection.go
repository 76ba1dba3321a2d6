// Package mcphttp connects to a remote MCP server, by Streamable HTTP in either era or by the
// deprecated HTTP+SSE transport.
//
// Messages pass byte for byte. Each call ends exactly once. It is sent again only if the
// server rejected it without running it, because of its token or its mirrored headers. Errors
// name the host and the status, and never a path, a query, a header value or the text of an
// HTTP error. Errors that do not depend on the server's era wrap [mcp.ErrUnreachable].
//
// If a server drops a kept-alive connection while a request is on its way, nobody can tell
// whether the request ran, so the call fails.
package mcphttp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/ports"
)

const (
	// closeGrace is how long Close waits at each of its three steps.
	closeGrace = 1500 * time.Millisecond
	// maxIdleWorkers bounds the goroutines that are kept for later calls.
	maxIdleWorkers = 32
	// workerIdleTimeout is how long such a goroutine is kept. It is short because a gateway
	// has many idle connections.
	workerIdleTimeout = 100 * time.Millisecond
)

// Transport chooses between Streamable HTTP and the deprecated HTTP+SSE.
type Transport uint8

// The transports.
const (
	Auto           Transport = iota // Streamable HTTP, or HTTP+SSE if initialize is rejected
	StreamableOnly                  // never HTTP+SSE
	SSEOnly                         // never Streamable HTTP
	SSEFirst                        // HTTP+SSE if the server offers it
)

// Options say where and how to connect.
type Options struct {
	Client      *http.Client // the guarded client, with no overall timeout
	Remote      *server.Remote
	Credentials ports.Credentials // nil sends no token
	Log         zerolog.Logger
	Transport   Transport
}

type connection struct {
	Options
	receive func(jsonrpc.Message)
	url     *url.URL
	host    string
	extra   http.Header // the headers that every request carries

	ctx  context.Context // ends with Close
	stop context.CancelCauseFunc

	session       atomic.Pointer[session] // nil until initialize is answered
	modernVersion atomic.Pointer[string]  // of the latest modern request
	httpSSE       sseTransport
	schemas       mcp.Schemas

	sendSlots, largeSlots chan struct{}
	jobs                  chan *call
	idleWorkers           atomic.Int32
	goroutines, sends     sync.WaitGroup
	closing               sync.Once

	mu      sync.Mutex
	calls   map[*call]struct{}
	barrier chan struct{} // new calls wait until it is closed; nil if there is none
	ended   error         // if set, new calls fail with it
	closed  bool

	initialized, wantsStream, streaming bool
}

// Dial returns a connection without touching the network. The server's requests
// and notifications go to receive, from several goroutines at once.
func Dial(options Options, receive func(jsonrpc.Message)) ports.Connection {
	c := &connection{
		Options: options, receive: receive, extra: extraHeaders(options.Remote.Headers),
		sendSlots: make(chan struct{}, maxSends), largeSlots: make(chan struct{}, maxLargeBodies),
		jobs: make(chan *call), calls: map[*call]struct{}{}, wantsStream: options.Remote.ServerStream,
		httpSSE: sseTransport{opening: make(chan struct{}, 1)},
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	var err error
	if c.url, err = address.Parse(options.Remote.URL.Reveal()); err != nil {
		c.ended = unreachable(err)
		return c
	}
	c.host = c.url.Host
	return c
}

// Call implements [ports.Connection].
func (c *connection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	k := &call{connection: c, caller: ctx, request: request, reply: reply}
	c.mu.Lock()
	if err := c.ended; err != nil {
		c.mu.Unlock()
		reply.Done(jsonrpc.Message{}, err)
		return
	}
	defer c.mu.Unlock()
	k.ctx, k.abort = context.WithCancelCause(c.ctx)
	k.after = c.barrier
	c.calls[k] = struct{}{}
	select {
	case c.jobs <- k:
	default:
		c.goroutines.Go(func() { c.runWorker(k) })
	}
}

// AnswersAll implements [ports.AnswerGuarantor]. Over HTTP+SSE an answer is a message of its own, which may never come.
func (c *connection) AnswersAll() bool { return c.Transport == Auto || c.Transport == StreamableOnly }

// runWorker runs calls one after another. Goroutines are reused because growing a new one's
// stack is a large part of what a small call costs.
func (c *connection) runWorker(k *call) {
	idleTimer := time.NewTimer(workerIdleTimeout)
	defer idleTimer.Stop()
	for k != nil {
		k.run()
		c.mu.Lock()
		delete(c.calls, k)
		c.mu.Unlock()
		if c.idleWorkers.Add(1) > maxIdleWorkers {
			c.idleWorkers.Add(-1)
			return
		}
		idleTimer.Reset(workerIdleTimeout)
		select {
		case k = <-c.jobs:
		case <-idleTimer.C:
			k = nil
		}
		c.idleWorkers.Add(-1)
	}
}

// markLost makes new calls fail as those of a lost session, and returns the error that they get.
func (c *connection) markLost(cause error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended == nil {
		c.ended = fmt.Errorf("%w: %w", mcp.ErrSessionLost, cause)
	}
	return c.ended
}

func (c *connection) endedBy() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended
}

// holdCalls makes later calls wait until release is called. The caller must hold c.mu now, and
// must wait for the earlier barrier before it releases.
func (c *connection) holdCalls() (earlier <-chan struct{}, release func()) {
	earlier, barrier := c.barrier, make(chan struct{})
	c.barrier = barrier
	return earlier, sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if close(barrier); c.barrier == barrier {
			c.barrier = nil
		}
	})
}

// Close implements [ports.Connection].
func (c *connection) Close() { c.closing.Do(c.close) }

func (c *connection) close() {
	c.mu.Lock()
	alive := c.ended == nil
	if alive {
		c.ended = fmt.Errorf("%w: %w", mcp.ErrSessionLost, mcp.ErrClosed)
	}
	c.closed = true
	close(c.jobs)
	var cancelled []*call
	for k := range c.calls {
		if k.caller.Err() != nil {
			cancelled = append(cancelled, k)
		}
	}
	c.mu.Unlock()

	waitBriefly(func() {
		c.sends.Wait()
		for _, k := range cancelled {
			<-k.ctx.Done()
		}
	})
	c.stop(mcp.ErrClosed)
	if s := c.session.Load(); alive && s.hasID() {
		c.endSession(s)
	}
	waitBriefly(c.goroutines.Wait) // only a Reply that blocks can hold this up
}

func (c *connection) endSession(s *session) {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	resp, _, err := c.attempt(ctx, &exchange{method: http.MethodDelete, url: c.url, header: c.header(nil, s)})
	if err != nil {
		c.Log.Debug().Err(err).Msg("could not end the session")
		return
	}
	resp.Body.Close()
}

// waitBriefly runs wait, and stops waiting for it after closeGrace.
func waitBriefly(wait func()) {
	ctx, done := context.WithTimeout(context.Background(), closeGrace)
	go func() {
		defer done()
		wait()
	}()
	<-ctx.Done()
}

// awaitBarrier waits for a barrier, if there is one, or until ctx ends.
func awaitBarrier(ctx context.Context, barrier <-chan struct{}) error {
	if barrier != nil {
		select {
		case <-barrier:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
