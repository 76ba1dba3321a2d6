package endpoint

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
)

var errEnded = ServerError{errors.New("the session ended just now; the request has not run, so send it again")}

// call is a client's request that has not been answered.
type call struct {
	exchange *Exchange
	method   string
	id       jsonrpc.ID    // the id that the client chose
	token    rawjson.Value // the progress token that the client chose
	logs     bool          // it may get log messages that name no request
	cancel   context.CancelCauseFunc
	observe  func(answer jsonrpc.Message)

	key      callKey
	tokenKey string // its key in the session's byToken, or empty
	number   uint64 // its position among the session's calls
}

// callKey finds a call by the id that the server sees. A modern call that is not a
// subscriptions/listen has its number instead, since several clients may use the same id.
type callKey struct {
	id     string
	number uint64
}

// admit fills in c for a request and passes the request to the target.
func (s *session) admit(c *call, x *Exchange, request jsonrpc.Message, meta rawjson.Object) error {
	c.exchange, c.method, c.id, c.token = x, request.Method, request.ID, meta.Get("progressToken")
	if x.Modern {
		request, c.logs = c.rewriteIDs(request, meta), meta.Get(mcp.MetaLogLevel) != nil
	} else {
		c.key.id, c.tokenKey, c.logs = request.ID.Key(), jsonrpc.ID(c.token).Key(), true
		if x.disconnected == nil {
			x.disconnected = make(chan struct{})
		}
	}
	ctx, cancel := context.WithCancelCause(s.caller)
	c.cancel = cancel
	if err := s.add(c); err != nil {
		return err
	}
	s.target.Admit(gate.Request{Context: ctx, Cancel: cancel, Message: request, Done: c.answer, Stream: c, Disconnected: x.disconnected})
	return nil
}

// rewriteIDs replaces the ids that the server's notifications will refer to, since other
// clients of the session may have chosen the same ones.
func (c *call) rewriteIDs(request jsonrpc.Message, meta rawjson.Object) jsonrpc.Message {
	if c.token != nil {
		own := jsonrpc.NewID()
		request, c.tokenKey = mcp.WithMeta(request, meta.With("progressToken", rawjson.Value(own))), own.Key()
	}
	if c.method == mcp.Listen {
		request = request.WithID(jsonrpc.NewID())
		c.key.id = request.ID.Key()
	}
	return request
}

func (s *session) add(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	if c.number = s.count; c.key.id == "" {
		c.key.number = c.number
	}
	switch {
	case s.closed:
		return errEnded
	case !s.calls.Add(c.key, c):
		return mcp.ErrIDInUse
	case s.tenant.requests.Add(1) > maxRequests:
		c.remove()
		return errTooMany
	}
	if c.tokenKey != "" {
		s.byToken.Take(c.tokenKey) // if a client repeats a token, its latest call gets the progress
		s.byToken.Add(c.tokenKey, c)
	}
	c.exchange.expect()
	s.flush(c.exchange)
	return nil
}

// remove takes c out of its session. It reports true to only one caller, who must then complete c.
func (c *call) remove() bool {
	s := c.exchange.session
	if !s.calls.Remove(c.key, c) {
		return false
	}
	if c.tokenKey != "" {
		s.byToken.Remove(c.tokenKey, c)
	}
	s.tenant.requests.Add(-1)
	return true
}

func (c *call) answer(m jsonrpc.Message) {
	if !c.remove() {
		return
	}
	if c.method == mcp.Listen {
		m = c.withClientID(m).WithID(c.id)
	}
	if c.exchange.Modern && gate.RefusedAsUnknown(m) { // the modern era prescribes the code for an unknown method
		m = m.With("code", rawjson.Int(jsonrpc.CodeUnknownMethod))
	}
	if c.observe != nil {
		c.observe(m)
	}
	c.exchange.complete(m)
}

// end answers in the server's place, and cancels the request there.
func (c *call) end(answer jsonrpc.Message, cause error) {
	c.answer(answer)
	c.cancel(cause)
}

// cancelSilently cancels a request and gives it no answer.
func (c *call) cancelSilently(cause error) {
	if c.remove() {
		c.cancel(cause)
		c.exchange.complete()
	}
}

// withClientID gives a subscription's message the subscription id that the client knows.
func (c *call) withClientID(m jsonrpc.Message) jsonrpc.Message {
	if mcp.SubscriptionOf(m) != nil {
		return mcp.WithSubscription(m, c.id)
	}
	return m
}

// Notify receives a notification that came on this request's stream.
func (c *call) Notify(m jsonrpc.Message) { c.exchange.session.notify(m, c) }

// Ask receives a server's request that came on this request's stream.
func (c *call) Ask(ctx context.Context, request jsonrpc.Message, done upstream.Done) {
	c.exchange.session.ask(ctx, request, done, c)
}
