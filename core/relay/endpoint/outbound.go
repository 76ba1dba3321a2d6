package endpoint

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
)

// While a legacy session has no stream, it keeps at most this many messages, each of at most this size.
const maxBacklog, maxBacklogSize = 32, 64 << 10

// Notify receives a notification that came on no request's stream.
func (s *session) Notify(m jsonrpc.Message) { s.notify(m, nil) }

// Ask receives a server's request that came on no request's stream.
func (s *session) Ask(ctx context.Context, request jsonrpc.Message, done upstream.Done) {
	s.ask(ctx, request, done, nil)
}

// notify sends a notification on the right stream. From is the call on whose stream the server sent it, or nil.
func (s *session) notify(m jsonrpc.Message, from *call) {
	if s.modern() {
		s.notifyModern(m, from)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case from == nil && m.Method == mcp.Progress:
		from = s.byToken.Get(jsonrpc.ID(m.Body.Get("progressToken")).Key())
	case from == nil && m.Method == mcp.LogMessage:
		from = s.latest()
	}
	s.send(m, from)
}

// notifyModern sends a notification on the stream of the request that it belongs to, and drops
// it if there is none.
func (s *session) notifyModern(m jsonrpc.Message, to *call) {
	subscription := mcp.SubscriptionOf(m)
	s.mu.Lock()
	switch {
	case m.Method == mcp.Progress:
		to = s.byToken.Get(jsonrpc.ID(m.Body.Get("progressToken")).Key())
	case m.Method == mcp.Cancelled:
		to = s.calls.Get(callKey{id: jsonrpc.ID(m.Body.Get("requestId")).Key()})
	case subscription != nil:
		to = s.calls.Get(callKey{id: subscription.Key()})
	case to == nil && m.Method == mcp.LogMessage:
		to = s.latest()
	}
	s.mu.Unlock()
	switch {
	case to == nil:
	case m.Method == mcp.Progress:
		to.exchange.send(m.With("progressToken", to.token))
	case m.Method == mcp.Cancelled: // this is how a server on stdio ends a subscription
		to.end(mcp.EndOfListen(to.id), context.Canceled)
	default:
		to.exchange.send(to.withClientID(m))
	}
}

// latest returns the newest call that can carry a server's message. It is the best guess if
// the server's transport does not say which call the message belongs to.
func (s *session) latest() (latest *call) {
	for _, c := range s.calls.All() {
		if c.logs && c.exchange.streams && (latest == nil || c.number > latest.number) {
			latest = c
		}
	}
	return latest
}

// send tries the call's stream, then the session's stream, then the backlog. The caller holds s.mu.
func (s *session) send(m jsonrpc.Message, with *call) bool {
	if with != nil && with.exchange.send(m) || s.stream != nil && s.stream.send(m) {
		return true
	}
	if s.closed || len(m.Raw) > maxBacklogSize || len(s.backlog) >= maxBacklog || m.Method == mcp.Progress || m.Method == mcp.LogMessage {
		return false
	}
	if !slices.ContainsFunc(s.backlog, func(kept jsonrpc.Message) bool { return string(kept.Raw) == string(m.Raw) }) {
		s.backlog = append(s.backlog, m)
	}
	return true
}

// flush moves the backlog to a stream. A request's stream takes only the server's requests,
// since the server is waiting for those. The caller holds s.mu.
func (s *session) flush(x *Exchange) {
	s.backlog = slices.DeleteFunc(s.backlog, func(m jsonrpc.Message) bool {
		return (x == s.stream || m.Kind == jsonrpc.Request) && x.send(m)
	})
}

// attach makes x the session's stream. An earlier stream is ended, since its client has most likely lost it.
func (s *session) attach(x *Exchange) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errEnded
	}
	if s.stream != nil {
		s.stream.complete()
	}
	s.stream = x
	x.expect()
	s.flush(x)
	return nil
}

func (s *session) detach(x *Exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if x != nil && s.stream == x {
		s.stream = nil
		x.complete()
	}
}

// serverRequest is a server's request that the client has not answered.
type serverRequest struct {
	id   jsonrpc.ID // the id that the client sees
	done upstream.Done
}

// ask sends a server's request to the client. It uses an id that no other gateway uses, since
// a load balancer may send the answer to one of them.
func (s *session) ask(ctx context.Context, request jsonrpc.Message, done upstream.Done, from *call) {
	id := jsonrpc.NewID()
	s.mu.Lock()
	if from == nil {
		from = s.latest()
	}
	if s.closed || s.modern() || !s.send(request.WithID(id), from) {
		s.mu.Unlock()
		done(jsonrpc.Message{}, errCannotAsk)
		return
	}
	defer s.mu.Unlock()
	stop := context.AfterFunc(ctx, func() {
		if s.answered(id, jsonrpc.Message{}, context.Cause(ctx)) {
			s.notify(mcp.NewCancellation(id, context.Cause(ctx)), from)
		}
	})
	s.serverRequests.Add(id.Key(), &serverRequest{id: id, done: func(answer jsonrpc.Message, err error) {
		if stop(); err == nil {
			answer = answer.WithID(request.ID)
		}
		done(answer, err)
	}})
}

// answered ends a server's request, and reports whether it was still open.
func (s *session) answered(id jsonrpc.ID, answer jsonrpc.Message, err error) bool {
	key := id.Key()
	s.mu.Lock()
	request := s.serverRequests.Take(key)
	s.backlog = slices.DeleteFunc(s.backlog, func(m jsonrpc.Message) bool { return m.ID != nil && m.ID.Key() == key })
	s.mu.Unlock()
	if request != nil {
		request.done(answer, err)
	}
	return request != nil
}
