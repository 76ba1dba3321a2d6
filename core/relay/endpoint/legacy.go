package endpoint

import (
	"context"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// initialize opens a new session, whatever id the request came with.
func (x *Exchange) initialize(ctx context.Context, request jsonrpc.Message) (err error) {
	x.route.Session = x.hub.newTicket(x.route, request)
	if x.session, _, err = x.hub.open(ctx, x.route); err != nil {
		return err
	}
	x.Session = x.route.Session
	x.sole.observe = x.greeted
	if err = x.session.admit(&x.sole, x, request, nil); err != nil {
		x.greeted(jsonrpc.NewFailure(request.ID, err))
	}
	return err
}

// greeted takes the answer to the handshake, and lets the session's requests through.
func (x *Exchange) greeted(answer jsonrpc.Message) {
	s := x.session
	s.version, _ = answer.Body.Get("protocolVersion").Text()
	if s.failure = answer.Err(); s.failure != nil {
		x.hub.end(s, s.failure)
	}
	close(s.greeted)
}

// join finds the route's session. If this gateway does not have it open, it
// repeats the handshake in the id, or else leaves x.session nil.
func (x *Exchange) join(ctx context.Context, headers Headers, reopen bool) (err error) {
	if x.route.Session == "" {
		return errNeedsSession
	}
	if x.session, err = x.hub.find(x.route); x.session == nil && err == nil {
		err = x.reopen(ctx, reopen)
	}
	s := x.session
	if err != nil || s == nil {
		return err
	}
	select {
	case <-s.greeted:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.failure != nil {
		return ServerError{s.failure}
	}
	if version := headers.Get(versionHeader); version != "" && version != s.version && !mcp.IsLegacyVersion(version) {
		return invalid("the header " + versionHeader + " names another version than this session's")
	}
	return nil
}

// ServerError is the error for a sound request whose server is out of reach. It is that request's answer.
type ServerError struct{ error }

func (f ServerError) Unwrap() error { return f.error }

func (x *Exchange) reopen(ctx context.Context, needed bool) (err error) {
	params, issued := x.hub.readTicket(x.route)
	if !issued || !params.IsObject() {
		return ErrNoSession
	}
	if !needed {
		return nil
	}
	var fresh bool
	if x.session, fresh, err = x.hub.open(ctx, x.route); fresh {
		request := jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Initialize, params.Object())
		x.session.target.Admit(gate.Request{Context: x.session.caller, Message: request, Done: x.greeted})
	}
	return err
}

// receive takes a message of a legacy session. C is for it, if it is a request.
func (x *Exchange) receive(c *call, m jsonrpc.Message, meta rawjson.Object) error {
	switch s := x.session; {
	case m.Kind == jsonrpc.Request:
		s.confirm()
		return s.admit(c, x, m, meta)
	case m.Kind == jsonrpc.Response:
		if s == nil || !s.answered(m.ID, m, nil) {
			return errNotAsked
		}
	case s == nil: // nothing is under way here that it could concern
	case m.Method == mcp.Cancelled:
		s.cancel(m)
	case m.Method == mcp.Initialized:
		s.confirm()
	default:
		s.target.Notify(s.caller, m)
	}
	return nil
}

// confirm ends the handshake, since the client's own word may have gone to another gateway.
func (s *session) confirm() {
	s.confirming.Do(func() { s.target.Notify(s.caller, jsonrpc.NewNotification(mcp.Initialized, nil)) })
}

func (s *session) cancel(notification jsonrpc.Message) {
	s.mu.Lock()
	c := s.byID[jsonrpc.ID(notification.Body.Get("requestId")).Key()]
	s.mu.Unlock()
	if c != nil {
		c.withdraw(&mcp.Cancellation{Reason: notification.Body.Get("reason")})
	}
}

// Listen makes the exchange the stream for what belongs to no request of a legacy session.
func (x *Exchange) Listen(ctx context.Context, headers Headers) error {
	if err := x.join(ctx, headers, true); err != nil {
		return err
	}
	x.session.confirm()
	return x.session.attach(x)
}
