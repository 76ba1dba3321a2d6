package bridge

import (
	"context"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

// Wrap wraps a connection that has the server as its [ports.Credentials].
func (s *Server) Wrap(inner ports.Connection) ports.Connection {
	c := &connection{Connection: inner, server: s}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

type connection struct {
	ports.Connection
	server *Server

	life    context.Context
	end     context.CancelFunc
	pinging sync.Once
}

func (c *connection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	s, done := c.server, reply.Done
	if err := s.ignored.check(request); err != nil {
		done(jsonrpc.NewFailure(request.ID, err), nil)
		return
	}
	if method := request.Method; method != mcp.Ping && method != mcp.Listen { // nobody sits waiting for those
		s.waiting.Add(1)
		reply.Done = func(answer jsonrpc.Message, err error) {
			s.waiting.Add(-1)
			if err == nil && method == mcp.ListTools {
				answer = s.ignored.hide(answer)
			}
			done(answer, err)
		}
	}
	c.Connection.Call(ctx, request, reply)
}

func (c *connection) Send(m jsonrpc.Message) {
	if c.server.ignored.check(m) != nil { // some servers run a request that lacks an id
		return
	}
	c.Connection.Send(m)
	if m.Method == mcp.Initialized && c.server.config.PingInterval > 0 {
		c.pinging.Do(func() { go c.keepAlive(c.server.config.PingInterval) })
	}
}

// keepAlive ends with the connection. An answer matters to nobody.
func (c *connection) keepAlive(period time.Duration) {
	for ticks := time.Tick(period); ; {
		select {
		case <-c.life.Done():
			return
		case <-ticks:
		}
		ctx, done := context.WithTimeout(context.Background(), period)
		c.Connection.Call(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Ping, nil), jsonrpc.Reply{Done: func(jsonrpc.Message, error) { done() }})
	}
}

// AnswersAll implements [ports.AnswerGuarantor].
func (c *connection) AnswersAll() bool {
	inner, ok := c.Connection.(ports.AnswerGuarantor)
	return ok && inner.AnswersAll()
}

// SignIns implements [ports.SignInReporter].
func (c *connection) SignIns() (ended int, underWay bool) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if t := &c.server.tries; t.current != nil {
		return t.begun - 1, true
	}
	return c.server.tries.begun, false
}

func (c *connection) Close() {
	c.end()
	c.Connection.Close()
}
