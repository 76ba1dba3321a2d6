// Package upstream keeps a client in session with one server, whatever era
// either of them speaks.
//
// A [Link] dials on the first request, finds out the server's era, and sets up
// a lost session again unseen. Between peers of one era, messages pass
// untouched; between eras they are translated, except for tasks, whose two
// designs do not map onto each other. A request that may have run is never
// sent again.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

// defaultStartTimeout leaves room for a first npx download.
const defaultStartTimeout = 2 * time.Minute

var errClosed = errors.New("the connection to the server was closed")

// Done receives a request's response, or the reason why there is none.
type Done = func(jsonrpc.Message, error)

// Client is where the server's own messages go. Its methods may block.
type Client interface {
	Notify(m jsonrpc.Message)
	// Ask calls done exactly once. When ctx ends, the request is withdrawn.
	Ask(ctx context.Context, request jsonrpc.Message, done Done)
}

// Config says what a [Link] joins.
type Config struct {
	Dial   func(ctx context.Context, receive func(jsonrpc.Message)) (ports.Connection, error)
	Client Client
	// ToolsChanged is called when earlier listings may no longer hold.
	ToolsChanged func()
	// StartTimeout bounds the handshake. Zero means two minutes.
	StartTimeout time.Duration
}

// Link is one client's lasting connection to one server. It is safe for concurrent use.
type Link struct {
	config    Config
	life      context.Context
	end       context.CancelCauseFunc
	work      sync.WaitGroup
	listeners listeners
	interests interests
	standIn   standIn

	modernClient atomic.Bool                          // the era of the client's latest request
	signing      atomic.Pointer[ports.SignInReporter] // the latest connection, if it is one

	mu      sync.Mutex
	hello   hello
	era     era // the server's, as last found
	current *session
	opening *opening         // set instead of current while a session is being set up
	kept    map[string]*kept // by the key of the request's id
}

type era uint8

const (
	unknownEra era = iota
	legacyEra
	modernEra
)

// call is a request on its way.
type call struct {
	ctx     context.Context
	request jsonrpc.Message
	stream  Client // for what belongs to this request, if it has a stream of its own
	done    Done
	envelope
	own bool // Toolgate's, so only the server's real answer will do
}

// New starts nothing. The caller must Close the link.
func New(config Config) *Link {
	config.StartTimeout = cmp.Or(config.StartTimeout, defaultStartTimeout)
	l := &Link{config: config}
	l.life, l.end = context.WithCancelCause(context.Background())
	return l
}

// Call sends a client's request, which need not follow a handshake, and calls
// done exactly once. It blocks only for back-pressure. Ending ctx cancels.
// After an [IsUnsent] error, the next call gets a new session. Stream, unless it is
// nil, takes the client's place for what is known to belong to this request.
func (l *Link) Call(ctx context.Context, request jsonrpc.Message, stream Client, done Done) {
	c := &call{ctx: ctx, request: request, stream: stream, done: done, envelope: envelopeOf(request)}
	l.modernClient.Store(c.modern)
	if request.Method == mcp.Listen {
		l.keep(c)
	}
	l.route(c)
}

// Fetch sends a request of Toolgate's own and waits for its result. An error
// response comes back as a [*jsonrpc.Error].
func (l *Link) Fetch(ctx context.Context, request jsonrpc.Message) (jsonrpc.Message, error) {
	send := func(done Done) {
		l.route(&call{ctx: ctx, request: request, done: done, envelope: envelopeOf(request), own: true})
	}
	answer, err := await(send)
	if IsUnsent(err) {
		return await(send)
	}
	return answer, err
}

// Instructions returns those that the server gave for the present session, if any.
func (l *Link) Instructions() (text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		text, _ = l.current.greeting.Load().answer.Body.Get("instructions").Text()
	}
	return text
}

// Notify sends a client's notification. With no session it concerns nobody and is dropped.
func (l *Link) Notify(m jsonrpc.Message) {
	l.mu.Lock()
	s := l.current
	if l.opening != nil {
		l.opening.holdNotification(m)
	}
	l.mu.Unlock()
	if s != nil {
		s.notify(m)
	}
}

// Reset gives later requests a new session. The present one ends once its
// requests are answered.
func (l *Link) Reset() {
	l.mu.Lock()
	s := l.current
	l.current, l.opening = nil, nil
	l.mu.Unlock()
	if s != nil {
		s.release()
	}
	l.config.ToolsChanged()
}

// Close ends every session, failing what still waits, and returns when they are gone.
func (l *Link) Close() {
	l.mu.Lock()
	l.end(errClosed)
	l.current, l.opening = nil, nil
	l.mu.Unlock()
	l.work.Wait()
}

func (l *Link) route(c *call) {
	l.mu.Lock()
	s := l.current
	switch {
	case s != nil && s.serves(c):
		s.hold()
		l.mu.Unlock()
		l.dispatch(s, c)
	case s != nil:
		l.mu.Unlock()
		l.retire(s)
		l.route(c)
	case l.life.Err() != nil:
		l.mu.Unlock()
		c.done(jsonrpc.Message{}, errClosed)
	default:
		o := l.enqueue(c)
		l.mu.Unlock()
		l.standInFor(o)
	}
}

// dispatch sends c on a session that the caller holds for it.
func (l *Link) dispatch(s *session, c *call) {
	lasting := c.request.Method == mcp.Listen // and so must not keep a retired session alive
	if lasting {
		s.release()
	}
	s.send(c, func(answer jsonrpc.Message, err error) {
		if IsUnsent(err) {
			l.retire(s)
		}
		if !lasting {
			s.release()
		}
		c.done(answer, err)
	})
}

// retire is Reset, unless s has been replaced already.
func (l *Link) retire(s *session) {
	l.mu.Lock()
	wasCurrent, wasOpening := l.current == s, l.opening != nil && l.opening.session == s
	if wasCurrent || wasOpening {
		l.current, l.opening = nil, nil
	}
	l.mu.Unlock()
	if wasCurrent {
		s.release()
	}
	if wasCurrent || wasOpening {
		l.config.ToolsChanged()
	}
}

// clientOf returns who gets what belongs to c, which is nil for what belongs to no request.
func (l *Link) clientOf(c *call) Client {
	if c != nil && c.stream != nil {
		return c.stream
	}
	return l.config.Client
}

// tell passes a notification to the client.
func (l *Link) tell(c *call, m jsonrpc.Message) {
	if m.Method != mcp.Acknowledged {
		l.clientOf(c).Notify(m)
		return
	}
	for _, n := range l.acknowledged(m) {
		l.clientOf(c).Notify(n)
	}
	l.announceTo(c, m)
}

// await turns a call that reports to a Done into one that waits.
func await(start func(Done)) (answer jsonrpc.Message, err error) {
	finished := make(chan struct{})
	start(func(m jsonrpc.Message, failure error) {
		answer, err = m, cmp.Or(failure, m.Err())
		close(finished)
	})
	<-finished
	return answer, err
}
