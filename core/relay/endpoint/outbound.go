package endpoint

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
)

// A legacy session keeps this many messages, each of at most this size, for a stream that is not open yet.
const maxBacklog, maxBacklogged = 32, 64 << 10

// Notify takes a notification that came on no request's stream.
func (s *session) Notify(m jsonrpc.Message) { s.notify(m, nil) }

// Ask takes a question that came on no request's stream.
func (s *session) Ask(ctx context.Context, question jsonrpc.Message, done upstream.Done) {
	s.ask(ctx, question, done, nil)
}

// notify finds a notification its stream. From is the call on whose stream it came, or nil.
func (s *session) notify(m jsonrpc.Message, from *call) {
	if s.modern() {
		s.notifyModern(m, from)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case from == nil && m.Method == mcp.Progress:
		from = s.byToken[jsonrpc.ID(m.Body.Get("progressToken")).Key()]
	case from == nil && m.Method == mcp.LogMessage:
		from = s.latest()
	}
	s.send(m, from)
}

// notifyModern drops what has no request to go with.
func (s *session) notifyModern(m jsonrpc.Message, to *call) {
	subscription := jsonrpc.ID(mcp.Meta(m).Get(mcp.MetaSubscription))
	s.mu.Lock()
	switch {
	case m.Method == mcp.Progress:
		to = s.byToken[jsonrpc.ID(m.Body.Get("progressToken")).Key()]
	case m.Method == mcp.Cancelled:
		to = s.byID[jsonrpc.ID(m.Body.Get("requestId")).Key()]
	case subscription != nil:
		to = s.byID[subscription.Key()]
	case to == nil && m.Method == mcp.LogMessage:
		to = s.latest()
	}
	s.mu.Unlock()
	switch {
	case to == nil:
	case m.Method == mcp.Progress:
		to.exchange.send(m.With("progressToken", to.token))
	case m.Method == mcp.Cancelled: // how a server on stdio ends a subscription
		to.end(mcp.EndOfListen(to.id), context.Canceled)
	default:
		to.exchange.send(to.onSubscription(m))
	}
}

// latest returns the call that a message most likely belongs to, where the
// server's transport does not say. It needs s.mu.
func (s *session) latest() (latest *call) {
	for c := range s.calls {
		if c.logs && c.exchange.streams && (latest == nil || c.number > latest.number) {
			latest = c
		}
	}
	return latest
}

// send tries a call's stream, then the session's, then the backlog. It needs s.mu.
func (s *session) send(m jsonrpc.Message, with *call) bool {
	if with != nil && with.exchange.send(m) || s.stream != nil && s.stream.send(m) {
		return true
	}
	if s.over || len(m.Raw) > maxBacklogged || len(s.backlog) >= maxBacklog || m.Method == mcp.Progress || m.Method == mcp.LogMessage {
		return false
	}
	if !slices.ContainsFunc(s.backlog, func(kept jsonrpc.Message) bool { return string(kept.Raw) == string(m.Raw) }) {
		s.backlog = append(s.backlog, m)
	}
	return true
}

// flush passes on the backlog. A request's stream takes only questions, which hold up the server. It needs s.mu.
func (s *session) flush(x *Exchange) {
	s.backlog = slices.DeleteFunc(s.backlog, func(m jsonrpc.Message) bool {
		return (x == s.stream || m.Kind == jsonrpc.Request) && x.send(m)
	})
}

// attach makes x the session's stream. An earlier one ends: its client has most likely lost it.
func (s *session) attach(x *Exchange) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return errEnded
	}
	if s.stream != nil {
		s.stream.settle()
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
		x.settle()
	}
}

// ask gives a question an id that no other gateway uses, since the answer may go astray to one.
func (s *session) ask(ctx context.Context, question jsonrpc.Message, done upstream.Done, from *call) {
	id := jsonrpc.NewID()
	s.mu.Lock()
	if from == nil {
		from = s.latest()
	}
	if s.over || s.modern() || !s.send(question.WithID(id), from) {
		s.mu.Unlock()
		done(jsonrpc.Message{}, errNobodyToAsk)
		return
	}
	defer s.mu.Unlock()
	stop := context.AfterFunc(ctx, func() {
		if s.answered(id, jsonrpc.Message{}, context.Cause(ctx)) {
			s.notify(mcp.NewCancellation(id, context.Cause(ctx)), from)
		}
	})
	s.questions[id.Key()] = func(answer jsonrpc.Message, err error) {
		if stop(); err == nil {
			answer = answer.WithID(question.ID)
		}
		done(answer, err)
	}
}

// answered ends a question, and reports whether it was open.
func (s *session) answered(id jsonrpc.ID, answer jsonrpc.Message, err error) bool {
	key := id.Key()
	s.mu.Lock()
	done := s.questions[key]
	delete(s.questions, key)
	s.backlog = slices.DeleteFunc(s.backlog, func(m jsonrpc.Message) bool { return m.ID != nil && m.ID.Key() == key })
	s.mu.Unlock()
	if done != nil {
		done(answer, err)
	}
	return done != nil
}
