package upstream

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

// maxResponses bounds our own answers to a server that are waiting to be written.
const maxResponses = 4 * maxQuestions

// session is one connection after its handshake. It ends when the last hold on
// it is released: the link has one while it is current, and each request has one.
type session struct {
	link  *Link
	hello hello
	life  context.Context
	end   context.CancelCauseFunc
	holds atomic.Int64

	// The server may speak before these are set.
	dialled  chan struct{}
	conn     ports.Connection
	greeting atomic.Pointer[greeting]

	initialized atomic.Bool
	responding  atomic.Int64
	questions   questions // legacy server, legacy client
	rounds      rounds    // legacy server, modern client
	watches     watches   // modern server, legacy client
	watching    sync.Once
}

func (l *Link) dial(ctx context.Context, h handshake, greet func(context.Context, *session) (greeting, error)) (*session, error) {
	s := &session{link: l, hello: h.hello, dialled: make(chan struct{})}
	s.rounds.session = s
	s.greeting.Store(new(greeting))
	conn, err := l.config.Dial(ctx, func(m jsonrpc.Message) { s.receive(m, nil, nil) })
	if err != nil {
		return nil, unreachable{err}
	}
	s.conn = conn
	if signing, ok := conn.(ports.SignInReporter); ok {
		l.signing.Store(&signing)
	}
	s.life, s.end = context.WithCancelCause(l.life)
	s.hold()
	close(s.dialled)
	l.work.Add(1)
	context.AfterFunc(s.life, func() {
		defer l.work.Done()
		conn.Close()
		s.rounds.abandon()
	})

	g, err := greet(ctx, s)
	if err != nil {
		s.release()
		return nil, err
	}
	s.greeting.Store(&g)
	return s, nil
}

func (s *session) hold() { s.holds.Add(1) }

func (s *session) release() {
	if s.holds.Add(-1) == 0 {
		s.end(errClosed)
	}
}

func (s *session) era() era { return s.greeting.Load().era }

// serves reports false for a modern request that declares more than its legacy
// server was told, since a legacy session's capabilities are fixed.
func (s *session) serves(c *call) bool {
	return !c.modern || s.era() == modernEra || !s.hello.lacks(c.capabilities())
}

// send passes a request on or translates it.
func (s *session) send(c *call, done Done) {
	g, request := s.greeting.Load(), c.request
	switch {
	case request.Method == mcp.Initialize:
		s.link.introduce(c)
		if g.era == modernEra {
			s.watchForLegacyClient()
		}
		done(g.answerInitialize(request), nil)
	case request.Method == mcp.Discover && bytes.Equal(request.Raw, g.request.Raw):
		done(g.answer, nil)
	case s.link.standIn.promised(request.Method, g):
		done(mcp.EmptyAnswer(request), nil)
	case c.modern && g.era == legacyEra:
		s.sendToLegacy(c, done)
	case !c.modern && g.era == modernEra:
		s.sendToModern(c, done)
	case c.modern:
		s.sendFirst(c.ctx, c, request, nil, done)
	default:
		s.sendFirst(c.ctx, c, request, nil, s.link.interests.note(request, done))
	}
}

// sendFirst sends the first message of a client's request: the only one whose
// loss with the session lets that request be started again.
func (s *session) sendFirst(ctx context.Context, c *call, request jsonrpc.Message, from *flight, done Done) {
	reply := jsonrpc.Reply{Done: func(answer jsonrpc.Message, err error) {
		switch {
		case err != nil && errors.Is(err, mcp.ErrSessionLost):
			err = unsent{err}
		case answer.Code() == mcp.CodeUnsupportedVersion && s.agreedOn(request):
			err = unsent{answer.Err()} // the server has been replaced by one of another era
		}
		done(answer, err)
	}}
	if from != nil || c.stream != nil {
		reply.Related = func(m jsonrpc.Message) { s.receive(m, c, from) }
	}
	s.conn.Call(ctx, request, reply)
}

func (s *session) agreedOn(request jsonrpc.Message) bool {
	g := s.greeting.Load()
	return g.era == legacyEra || mcp.VersionOf(request) == g.version
}

// fetch sends a request of the session's own and waits.
func (s *session) fetch(ctx context.Context, request jsonrpc.Message) (jsonrpc.Message, error) {
	return await(func(done Done) { s.conn.Call(ctx, request, jsonrpc.Reply{Done: done}) })
}

// notify passes on a client's notification, unless the server's era has no use for it.
func (s *session) notify(m jsonrpc.Message) {
	switch {
	case s.era() == modernEra && !s.link.modernClient.Load():
	case m.Method == mcp.Initialized && s.initialized.Swap(true):
	default:
		s.conn.Send(m)
	}
}

// receive takes a request or notification from the server. C and from are the
// call and the flight on whose stream it came, if that is known.
func (s *session) receive(m jsonrpc.Message, c *call, from *flight) {
	<-s.dialled
	if m.Method == mcp.ToolsChanged {
		s.link.config.ToolsChanged()
	}
	modernServer, modernClient := s.era() == modernEra, s.link.modernClient.Load()
	switch {
	case modernServer && m.Kind == jsonrpc.Request:
		s.refuse(m, "a server of this protocol version sends no requests")
	case modernServer && modernClient:
		s.link.tell(c, m)
	case modernServer:
		s.receiveFromModern(m, c)
	case modernClient:
		s.receiveFromLegacy(m, from)
	case m.Kind == jsonrpc.Request:
		s.ask(m, c)
	case m.Method == mcp.Cancelled:
		s.questions.withdraw(m)
	default:
		s.link.tell(c, m)
	}
}

// respond answers a server's request without holding up the goroutine that reads
// the server, which may not read until we do. One that never reads goes unanswered.
func (s *session) respond(answer jsonrpc.Message) {
	if s.responding.Add(1) > maxResponses {
		s.responding.Add(-1)
		return
	}
	go func() {
		defer s.responding.Add(-1)
		s.conn.Send(answer)
	}()
}

func (s *session) refuse(request jsonrpc.Message, reason string) {
	s.respond(jsonrpc.NewFailure(request.ID, &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: reason}))
}

// unsent marks the failure of a client's request that certainly did not run.
type unsent struct{ error }

func (e unsent) Unwrap() error { return e.error }

// IsUnsent reports whether a request failed with its session and certainly did not
// run. The caller may send it again, to a server whose tools may be others by then.
func IsUnsent(err error) bool {
	if err == nil {
		return false
	}
	_, is := errors.AsType[unsent](err)
	return is
}

// unreachable is an [mcp.ErrUnreachable] with its cause's text.
type unreachable struct{ error }

func (e unreachable) Unwrap() []error { return []error{e.error, mcp.ErrUnreachable} }
