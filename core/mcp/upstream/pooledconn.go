package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

var errStopped = fmt.Errorf("%w: it was idle, and has been stopped", mcp.ErrSessionLost)

// pooledConn is the connection to one run of a local server in a pool.
type pooledConn struct {
	ports.Connection
	pool     *Pool
	agent    string
	stopping sync.Once
	closing  sync.Once
	closed   chan struct{} // closed once the owner has closed the connection

	// The pool's mutex guards the rest.
	timer      *time.Timer // nil until the process has started
	stopped    bool
	inFlight   int
	lastUsed   time.Time // when it was started, or last answered a request that counts as work
	lastAnswer time.Time // when it last answered anything
	worked     bool
	obligations
}

// IsStopped reports whether a connection from [Pool.Dial] is to a server that has been stopped.
func IsStopped(conn ports.Connection) bool {
	c, pooled := conn.(*pooledConn)
	if !pooled {
		return false
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.stopped
}

func (c *pooledConn) begin(inner ports.Connection) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.Connection, c.lastUsed, c.lastAnswer = inner, p.now(), p.now()
	c.timer = time.AfterFunc(p.limits.Timeout, c.expire)
}

func (c *pooledConn) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	isListen := request.Method == mcp.Listen
	p := c.pool
	p.mu.Lock()
	stopped := c.stopped
	if !stopped && !isListen {
		c.inFlight++
	}
	p.mu.Unlock()

	switch done := reply.Done; {
	case stopped && request.Method == mcp.Ping: // a client's keep-alive is no reason to start the server
		done(mcp.EmptyAnswer(request), nil)
	case stopped:
		done(jsonrpc.Message{}, errStopped)
	case isListen:
		c.listen(ctx, request, reply)
	default:
		reply.Done = func(answer jsonrpc.Message, err error) {
			c.answered(request, answer)
			done(answer, err)
		}
		c.Connection.Call(ctx, request, reply)
	}
}

func (c *pooledConn) answered(request, answer jsonrpc.Message) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.inFlight--
	c.lastAnswer = p.now()
	if isWork(request.Method) {
		c.lastUsed, c.worked = c.lastAnswer, true
		c.record(request, answer, c.lastAnswer)
	}
}

// isWork reports whether a request counts as use of the server. Requests that clients send
// automatically do not, or every server would keep running.
func isWork(method string) bool {
	_, isList := mcp.ListOf(method)
	return !isList && method != mcp.Ping && method != mcp.Initialize && method != mcp.Discover && method != mcp.SetLogLevel
}

// listen keeps a subscriptions/listen open while its server is stopped. If it ended, the
// client would send another and so start the server again.
func (c *pooledConn) listen(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	done, uncount := reply.Done, func() {}
	if len(request.Body.Get("notifications").Get("resourceSubscriptions").Elements()) > 0 {
		c.countListens(1)
		uncount = func() { c.countListens(-1) }
	}
	reply.Done = func(answer jsonrpc.Message, err error) {
		if uncount(); !IsStopped(c) {
			done(answer, err)
			return
		}
		go func() {
			select {
			case <-c.closed:
			case <-ctx.Done():
			}
			done(mcp.EndOfListen(request.ID), context.Cause(ctx))
		}()
	}
	c.Connection.Call(ctx, request, reply)
}

func (c *pooledConn) countListens(change int) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.listens += change
}

// canStop reports whether the server can be stopped without losing work. The caller holds the pool's mutex.
func (c *pooledConn) canStop(now time.Time) bool {
	return c.timer != nil && !c.stopped && c.inFlight == 0 && !c.hasTasks(now) && (c.worked || now.Sub(c.lastAnswer) >= startGrace)
}

// expire stops the server if it has been idle for long enough, and otherwise sets the timer again.
func (c *pooledConn) expire() {
	p := c.pool
	p.mu.Lock()
	now := p.now()
	left := p.limits.Timeout - now.Sub(c.lastUsed)
	due := left <= 0 && c.canStop(now) && !c.subscribed()
	switch {
	case due:
		c.stopped = true
	case c.stopped:
	case left > 0:
		c.timer.Reset(left)
	default:
		c.timer.Reset(max(startGrace, p.limits.Timeout/10))
	}
	p.mu.Unlock()
	if due {
		c.stopProcess()
	}
}

// stopProcess ends the process, and frees its slot only after that.
func (c *pooledConn) stopProcess() {
	c.stopping.Do(func() {
		c.timer.Stop()
		c.Connection.Close()
		c.pool.release(c)
	})
}

func (c *pooledConn) Close() {
	c.closing.Do(func() { close(c.closed) })
	c.pool.mu.Lock()
	c.stopped = true
	c.pool.mu.Unlock()
	c.stopProcess()
}

const (
	// taskTimeout is how long a task keeps its server running if no client asks about it.
	taskTimeout = time.Hour
	// maxObligations bounds the tasks, and the subscriptions, that are remembered for one server.
	maxObligations = 1024
)

// obligations are what a client still expects from a server that has answered all its requests.
type obligations struct {
	tasks     map[string]time.Time // when each was last started or polled
	resources map[string]bool
	listens   int // the open subscriptions/listen requests that name resources
}

func (o *obligations) record(request, answer jsonrpc.Message, now time.Time) {
	if answer.Raw == nil || answer.Failed {
		return
	}
	switch request.Method {
	case mcp.Subscribe:
		o.resources = withEntry(o.resources, string(request.Body.Get("uri")), true)
	case mcp.Unsubscribe:
		delete(o.resources, string(request.Body.Get("uri")))
	case mcp.CallTool:
		if id := answer.Body.Get("task").Get("taskId"); id != nil {
			o.tasks = withEntry(o.tasks, string(id), now)
		} else if answer.Body.Get("resultType").Is("task") {
			o.tasks = withEntry(o.tasks, string(answer.Body.Get("taskId")), now)
		}
	case mcp.GetTask, mcp.TaskResult, mcp.CancelTask:
		id := string(request.Body.Get("taskId"))
		// A legacy task's output is fetched only after it has ended.
		ended := mcp.VersionOf(request) != "" && slices.ContainsFunc([]string{"completed", "failed", "cancelled"}, answer.Body.Get("status").Is)
		if ended || request.Method != mcp.GetTask {
			delete(o.tasks, id)
		} else if _, known := o.tasks[id]; known {
			o.tasks[id] = now
		}
	}
}

func (o *obligations) hasTasks(now time.Time) bool {
	maps.DeleteFunc(o.tasks, func(_ string, polled time.Time) bool { return now.Sub(polled) >= taskTimeout })
	return len(o.tasks) > 0
}

func (o *obligations) subscribed() bool { return len(o.resources)+o.listens > 0 }

func withEntry[V any](set map[string]V, key string, value V) map[string]V {
	if set == nil {
		set = map[string]V{}
	}
	if len(set) < maxObligations {
		set[key] = value
	}
	return set
}
