package upstream

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

var errStopped = fmt.Errorf("%w: it was idle, and has been stopped", mcp.ErrSessionLost)

// connection is one run of a local server.
type connection struct {
	ports.Connection
	pool     *Pool
	agent    string
	shutting sync.Once
	closing  sync.Once
	gone     chan struct{} // closed once the owner has closed the connection

	// The pool's mutex guards the rest.
	timer    *time.Timer // nil until the process has started
	stopped  bool
	inFlight int
	used     time.Time // when it was started, or last did some work
	heard    time.Time // when it last answered anything
	worked   bool
	ties
}

// IsStopped reports whether a connection from [Pool.Dial] is to a server that has been stopped.
func IsStopped(conn ports.Connection) bool {
	c, pooled := conn.(*connection)
	if !pooled {
		return false
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.stopped
}

func (c *connection) begin(inner ports.Connection) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.Connection, c.used, c.heard = inner, p.now(), p.now()
	c.timer = time.AfterFunc(p.limits.Timeout, c.expire)
}

func (c *connection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	lasting := request.Method == mcp.Listen
	p := c.pool
	p.mu.Lock()
	stopped := c.stopped
	if !stopped && !lasting {
		c.inFlight++
	}
	p.mu.Unlock()

	switch done := reply.Done; {
	case stopped && request.Method == mcp.Ping: // a client's keep-alive is no reason to start it
		done(mcp.EmptyAnswer(request), nil)
	case stopped:
		done(jsonrpc.Message{}, errStopped)
	case lasting:
		c.listen(ctx, request, reply)
	default:
		reply.Done = func(answer jsonrpc.Message, err error) {
			c.answered(request, answer)
			done(answer, err)
		}
		c.Connection.Call(ctx, request, reply)
	}
}

func (c *connection) answered(request, answer jsonrpc.Message) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.inFlight--
	c.heard = p.now()
	if isWork(request.Method) {
		c.used, c.worked = c.heard, true
		c.note(request, answer, c.heard)
	}
}

// isWork is false for what clients send by themselves, which would keep every server running.
func isWork(method string) bool {
	_, isList := mcp.ListOf(method)
	return !isList && method != mcp.Ping && method != mcp.Initialize && method != mcp.Discover && method != mcp.SetLogLevel
}

// listen keeps a subscriptions/listen open while its server sleeps, since the
// client would answer its end with another, and so start the server again.
func (c *connection) listen(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	done, untie := reply.Done, func() {}
	if len(request.Body.Get("notifications").Get("resourceSubscriptions").Elements()) > 0 {
		c.countListens(1)
		untie = func() { c.countListens(-1) }
	}
	reply.Done = func(answer jsonrpc.Message, err error) {
		if untie(); !IsStopped(c) {
			done(answer, err)
			return
		}
		go func() {
			select {
			case <-c.gone:
			case <-ctx.Done():
			}
			done(mcp.EndOfListen(request.ID), context.Cause(ctx))
		}()
	}
	c.Connection.Call(ctx, request, reply)
}

func (c *connection) countListens(change int) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.listens += change
}

// canBeSpared is for a caller that holds the pool's mutex.
func (c *connection) canBeSpared(now time.Time) bool {
	return c.timer != nil && !c.stopped && c.inFlight == 0 && !c.hasTasks(now) && (c.worked || now.Sub(c.heard) >= settling)
}

// expire stops the server if its time is up, and otherwise looks again when it may be.
func (c *connection) expire() {
	p := c.pool
	p.mu.Lock()
	now := p.now()
	left := p.limits.Timeout - now.Sub(c.used)
	due := left <= 0 && c.canBeSpared(now) && !c.subscribed()
	switch {
	case due:
		c.stopped = true
	case c.stopped:
	case left > 0:
		c.timer.Reset(left)
	default:
		c.timer.Reset(max(settling, p.limits.Timeout/10))
	}
	p.mu.Unlock()
	if due {
		c.shut()
	}
}

// shut ends the process, and only then gives up its place.
func (c *connection) shut() {
	c.shutting.Do(func() {
		c.timer.Stop()
		c.Connection.Close()
		c.pool.release(c)
	})
}

func (c *connection) Close() {
	c.closing.Do(func() { close(c.gone) })
	c.pool.mu.Lock()
	c.stopped = true
	c.pool.mu.Unlock()
	c.shut()
}
