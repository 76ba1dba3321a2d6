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

var (
	errIDInUse = invalid("this id belongs to a request that has not been answered")
	errEnded   = ServerError{errors.New("the session ended just now; the request has not run, so send it again")}
)

// call is a request until it is answered.
type call struct {
	exchange *Exchange
	method   string
	id       jsonrpc.ID    // the client's
	token    rawjson.Value // the client's, for progress
	logs     bool          // a log message without an owner may go here
	cancel   context.CancelCauseFunc
	observe  func(answer jsonrpc.Message)

	idKey, tokenKey string // in the session's tables, or empty
	number          uint64
}

// admit makes c of a request and hands that to the target.
func (s *session) admit(c *call, x *Exchange, request jsonrpc.Message, meta rawjson.Object) error {
	c.exchange, c.method, c.id, c.token = x, request.Method, request.ID, meta.Get("progressToken")
	if x.Modern {
		request, c.logs = c.disguise(request, meta), meta.Get(mcp.MetaLogLevel) != nil
	} else {
		c.idKey, c.tokenKey, c.logs = request.ID.Key(), jsonrpc.ID(c.token).Key(), true
		if x.left == nil {
			x.left = make(chan struct{})
		}
	}
	ctx, cancel := context.WithCancelCause(s.caller)
	c.cancel = cancel
	if err := s.add(c); err != nil {
		return err
	}
	s.target.Admit(gate.Request{Context: ctx, Cancel: cancel, Message: request, Done: c.answer, Stream: c, Disconnected: x.left})
	return nil
}

// disguise replaces what the server will refer to, since other clients of the session may have chosen the same.
func (c *call) disguise(request jsonrpc.Message, meta rawjson.Object) jsonrpc.Message {
	if c.token != nil {
		own := jsonrpc.NewID()
		request, c.tokenKey = mcp.WithMeta(request, meta.With("progressToken", rawjson.Value(own))), own.Key()
	}
	if c.method == mcp.Listen {
		request = request.WithID(jsonrpc.NewID())
		c.idKey = request.ID.Key()
	}
	return request
}

func (s *session) add(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.over:
		return errEnded
	case s.byID[c.idKey] != nil:
		return errIDInUse
	case s.tenant.requests.Add(1) > maxRequests:
		s.tenant.requests.Add(-1)
		return errTooMany
	}
	s.count++
	s.calls[c], c.number = struct{}{}, s.count
	if c.idKey != "" {
		s.byID[c.idKey] = c
	}
	if c.tokenKey != "" {
		s.byToken[c.tokenKey] = c
	}
	c.exchange.expect()
	s.flush(c.exchange)
	return nil
}

// claim reports true to the one caller who is to settle c.
func (c *call) claim() bool {
	s := c.exchange.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, open := s.calls[c]; !open {
		return false
	}
	delete(s.calls, c)
	delete(s.byID, c.idKey)
	if s.byToken[c.tokenKey] == c {
		delete(s.byToken, c.tokenKey)
	}
	s.tenant.requests.Add(-1)
	return true
}

func (c *call) answer(m jsonrpc.Message) {
	if !c.claim() {
		return
	}
	if c.method == mcp.Listen {
		m = c.onSubscription(m).WithID(c.id)
	}
	if c.exchange.Modern && gate.RefusedAsUnknown(m) { // for which this era prescribes the code
		m = m.With("code", rawjson.Int(jsonrpc.CodeUnknownMethod))
	}
	if c.observe != nil {
		c.observe(m)
	}
	c.exchange.settle(m)
}

// end answers in the server's place, and cancels the request there.
func (c *call) end(answer jsonrpc.Message, cause error) {
	c.answer(answer)
	c.cancel(cause)
}

// withdraw cancels a request that is to get no answer.
func (c *call) withdraw(cause error) {
	if c.claim() {
		c.cancel(cause)
		c.exchange.settle()
	}
}

// onSubscription gives a subscription's message the id that the client knows.
func (c *call) onSubscription(m jsonrpc.Message) jsonrpc.Message {
	if meta := mcp.Meta(m); meta.Get(mcp.MetaSubscription) != nil {
		return mcp.WithMeta(m, meta.With(mcp.MetaSubscription, rawjson.Value(c.id)))
	}
	return m
}

// Notify takes a notification that came on this request's stream.
func (c *call) Notify(m jsonrpc.Message) { c.exchange.session.notify(m, c) }

// Ask takes a question that came on this request's stream.
func (c *call) Ask(ctx context.Context, question jsonrpc.Message, done upstream.Done) {
	c.exchange.session.ask(ctx, question, done, c)
}
