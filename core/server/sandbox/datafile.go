package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

const (
	// cancelledCallTimeout is how long a server may go on with a cancelled request before it is stopped.
	cancelledCallTimeout = 10 * time.Second
	// commitTimeout is how long Close waits for the last request's changes to be saved.
	commitTimeout = 3 * time.Second
)

// dataMethods are the requests for which a server reads or writes its data.
var dataMethods = []string{mcp.CallTool, mcp.ReadResource, mcp.GetPrompt}

// SerializeCalls wraps the connection to a server that keeps all its data in one file.
// Requests that use the data reach the server one at a time and in order, and
// never while another connection, in any process, has one under way.
//
// A cancelled request is answered at once, but the server is not told: it would
// then send no answer, so there would be no way to know when it had finished writing.
func SerializeCalls(conn ports.Connection, file ports.DataFile, locks ports.Locks) ports.Connection {
	c := &serialConnection{Connection: conn, file: file, locks: locks, last: make(chan struct{}), closeServer: sync.OnceFunc(conn.Close)}
	c.open, c.markClosed = context.WithCancel(context.Background())
	close(c.last)
	return c
}

type serialConnection struct {
	ports.Connection
	file        ports.DataFile
	locks       ports.Locks
	open        context.Context // ends with Close
	markClosed  func()
	closeServer func()

	mu   sync.Mutex
	last chan struct{} // closed once the latest request has finished
}

func (c *serialConnection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	if !slices.Contains(dataMethods, request.Method) {
		c.Connection.Call(ctx, request, reply)
		return
	}
	previous, finished := c.enqueue()
	unanswered := context.AfterFunc(ctx, func() { reply.Done(jsonrpc.Message{}, context.Cause(ctx)) })
	go func() {
		<-previous
		response, err := c.callLocked(ctx, request, reply.Related)
		close(finished) // before the reply, which may block
		if unanswered() {
			reply.Done(response, err)
		}
	}()
}

func (c *serialConnection) enqueue() (previous, finished chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous, c.last = c.last, make(chan struct{})
	return previous, c.last
}

func (c *serialConnection) callLocked(ctx context.Context, request jsonrpc.Message, related func(jsonrpc.Message)) (jsonrpc.Message, error) {
	unlock, err := c.lock(ctx)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	defer unlock()
	commit, err := c.file.Begin()
	if err != nil {
		return jsonrpc.Message{}, fmt.Errorf("the call was not made, since the server's data cannot be read: %w", err)
	}
	response, err := c.callAndWait(ctx, request, related)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	if err := commit(); err != nil {
		return jsonrpc.Message{}, fmt.Errorf("what the call changed was not saved: %w", err)
	}
	return response, nil
}

// lock waits for the file's lock until the request is cancelled or the connection is closed.
func (c *serialConnection) lock(ctx context.Context) (unlock func(), err error) {
	if c.open.Err() == nil {
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.open, cancel)()
		if unlock, err = c.locks.Lock(waiting, c.file.Lock()); err == nil && ctx.Err() == nil {
			return unlock, nil
		} else if err == nil {
			unlock()
		}
	}
	if c.open.Err() != nil {
		return nil, fmt.Errorf("%w: the connection to the server was closed", mcp.ErrSessionLost)
	}
	return nil, fmt.Errorf("wait for the server's data file: %w", errors.Join(err, ctx.Err()))
}

// callAndWait returns only when the server can no longer write for this request.
func (c *serialConnection) callAndWait(ctx context.Context, request jsonrpc.Message, related func(jsonrpc.Message)) (response jsonrpc.Message, err error) {
	answered := make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		select {
		case <-answered:
		case <-time.After(cancelledCallTimeout):
			c.closeServer() // which fails the request
		}
	})()
	c.Connection.Call(context.WithoutCancel(ctx), request, jsonrpc.Reply{Related: related, Done: func(m jsonrpc.Message, failure error) {
		response, err = m, failure
		close(answered)
	}})
	<-answered
	return response, err
}

func (c *serialConnection) Close() {
	c.markClosed()
	c.closeServer()
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	select {
	case <-last:
	case <-time.After(commitTimeout):
	}
}
