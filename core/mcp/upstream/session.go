package upstream

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxServerRequests bounds a server's requests that wait for the client.
	maxServerRequests = 256
	// maxResponses bounds our own answers to a server that are waiting to be written.
	maxResponses = 4 * maxServerRequests

	tooManyServerRequests = "too many of the server's requests are waiting for the client"
)

// session is one connection to the server. It is reference-counted: the link has
// one reference while the session is current, and each request has one.
type session struct {
	link   *Link
	client clientInfo // what the server was told about the client
	ctx    context.Context
	cancel context.CancelCauseFunc
	refs   atomic.Int64

	// The server may send messages before conn and server are set.
	dialled chan struct{} // closed once conn is set
	conn    ports.Connection
	server  atomic.Pointer[serverHandshake]

	initialized atomic.Bool  // notifications/initialized has been sent
	listed      atomic.Bool  // the server has answered a request for its tools
	responding  atomic.Int64 // the answers to the server that are being written

	// Each pairing of eras has its own way to carry the server's requests and notifications.
	serverRequests mcp.Inflight[string, context.CancelCauseFunc] // legacy server, legacy client
	rounds         rounds                                        // legacy server, modern client
	watches        watches                                       // modern server, legacy client
}

// dial connects to the server and runs the handshake. The caller must release the session.
func (l *Link) dial(ctx context.Context, n negotiation, handshake func(context.Context, *session) (serverHandshake, error)) (*session, error) {
	s := &session{link: l, client: n.client, dialled: make(chan struct{})}
	s.rounds.session = s
	s.server.Store(new(serverHandshake))
	conn, err := l.config.Dial(ctx, func(m jsonrpc.Message) { s.receive(m, nil, nil) })
	if err != nil {
		return nil, mcp.Unreachable(err)
	}
	s.conn = conn
	if signingIn, ok := conn.(ports.SignInReporter); ok {
		l.signingIn.Store(&signingIn)
	}
	s.ctx, s.cancel = context.WithCancelCause(l.ctx)
	s.acquire()
	close(s.dialled)
	l.wg.Add(1)
	context.AfterFunc(s.ctx, func() {
		defer l.wg.Done()
		conn.Close()
		s.rounds.abortAll()
	})

	answered := l.reportIfOverdue(ctx, "", handshakeOverdueAfter)
	server, err := handshake(ctx, s)
	answered()
	if err != nil {
		s.release()
		return nil, err
	}
	s.server.Store(&server)
	return s, nil
}

func (s *session) acquire() { s.refs.Add(1) }

func (s *session) release() {
	if s.refs.Add(-1) == 0 {
		s.cancel(mcp.ErrClosed)
	}
}

func (s *session) era() era { return s.server.Load().era }

// serves reports whether c can be sent on this session. A legacy session's capabilities are
// fixed, so a modern request that declares more needs a new one.
func (s *session) serves(c *call) bool {
	return !c.modern || s.era() == modernEra || !s.client.lacks(c.capabilities())
}

// send passes a request on, translating it if the eras differ.
func (s *session) send(c *call, done Done) {
	server, request := s.server.Load(), c.request
	if request.Method == mcp.Initialize || request.Method == mcp.Discover {
		done = s.link.declaringToolChanges(done)
	}
	switch {
	case request.Method == mcp.Initialize:
		s.link.rememberClient(c)
		if server.era == modernEra {
			s.watchForLegacyClient()
		}
		done(server.answerClient(request), nil)
	case request.Method == mcp.Discover && bytes.Equal(request.Raw, server.request.Raw):
		done(server.answer, nil)
	case s.link.fallback.promised(request.Method, server):
		done(mcp.EmptyAnswer(request), nil)
	case c.modern && server.era == legacyEra:
		s.sendToLegacy(c, done)
	case !c.modern && server.era == modernEra:
		s.sendToModern(c, done)
	case c.modern && request.Method == mcp.Listen && s.listensOnlyToLink(request):
		go s.link.serveListen(c, s.grant, done)
	case c.modern:
		s.sendFirst(c.ctx, c, request, nil, done)
	default:
		s.sendFirst(c.ctx, c, request, nil, s.link.settings.recordOnSuccess(request, done))
	}
}

// sendFirst sends the first round of a client's request. Only this round can fail as unsent:
// once a later one is due, the request may have run in part.
func (s *session) sendFirst(ctx context.Context, c *call, request jsonrpc.Message, from *roundTrip, done Done) {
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

// agreedOn reports whether a request has the version that the handshake settled on.
func (s *session) agreedOn(request jsonrpc.Message) bool {
	server := s.server.Load()
	return server.era == legacyEra || mcp.VersionOf(request) == server.version
}

// fetch sends a request of Toolgate's own on this session and waits for its result.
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

// receive handles a request or notification from the server. C and from are the call on whose
// stream it came, if that is known.
func (s *session) receive(m jsonrpc.Message, c *call, from *roundTrip) {
	<-s.dialled
	if m.Method == mcp.ToolsChanged {
		s.link.config.ToolsChanged()
	}
	modernServer, modernClient := s.era() == modernEra, s.link.modernClient.Load()
	switch {
	case modernServer && m.Kind == jsonrpc.Request:
		s.refuse(m, "a server of this protocol version sends no requests")
	case modernServer && modernClient:
		s.link.notifyClient(c, m)
	case modernServer:
		s.receiveFromModern(m, c)
	case modernClient:
		s.receiveFromLegacy(m, from)
	case m.Kind == jsonrpc.Request:
		s.forwardRequest(m, c)
	case m.Method == mcp.Cancelled:
		s.cancelRequest(m)
	default:
		s.link.notifyClient(c, m)
	}
}

// respond answers a server's request. It writes in a goroutine, because the server may not
// read until we have read more of its output. Answers to a server that never reads are dropped.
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

// IsUnsent reports whether a request failed because its session was lost, and certainly did
// not run. The caller may send it again, but the server's tools may have changed by then.
func IsUnsent(err error) bool {
	if err == nil {
		return false
	}
	_, is := errors.AsType[unsent](err)
	return is
}

// forwardRequest passes a legacy server's request to a legacy client. The answer
// goes to this session, never to a later one that may use the same id.
func (s *session) forwardRequest(request jsonrpc.Message, c *call) {
	ctx, cancel := context.WithCancelCause(s.ctx)
	key := request.ID.Key()
	if s.serverRequests.Len() >= maxServerRequests || !s.serverRequests.Add(key, &cancel) {
		cancel(nil)
		s.refuse(request, tooManyServerRequests)
		return
	}
	s.link.clientOf(c).Ask(ctx, request, func(answer jsonrpc.Message, err error) {
		defer cancel(nil)
		if err != nil {
			answer = jsonrpc.NewFailure(request.ID, err)
		}
		if s.serverRequests.Remove(key, &cancel) && ctx.Err() == nil {
			s.respond(answer)
		}
	})
}

// cancelRequest handles a legacy server's cancellation of a request that it sent.
func (s *session) cancelRequest(cancellation jsonrpc.Message) {
	key, cause := mcp.ParseCancellation(cancellation)
	if cancel := s.serverRequests.Take(key); cancel != nil {
		(*cancel)(cause)
	}
}
