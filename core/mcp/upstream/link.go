// Package upstream keeps a client in session with one server, whichever era of the protocol
// each of them speaks.
//
// A [Link] dials on the first request, detects the server's era, and replaces a lost session
// without the client noticing. Between peers of the same era, messages pass unchanged. Between
// eras they are translated, except for tasks, whose two designs are incompatible. A request
// that may have run is never sent again.
//
// A [Pool] stops local servers that are idle, and limits how many run at once.
package upstream

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// defaultStartTimeout leaves room for a first npx download.
const defaultStartTimeout = 2 * time.Minute

// Config names the two ends of a [Link].
type Config struct {
	Dial   func(ctx context.Context, receive func(jsonrpc.Message)) (ports.Connection, error)
	Client Client
	// ToolsChanged is called when the server's tools may differ from those that it listed earlier.
	ToolsChanged func()
	// OnOutcome, if set, learns whether the server works, before the caller does. The method is that of
	// a request, or empty for the opening of a session. The error is nil if the server answered a
	// request, even with an error of its own, unless that is [ErrNotListed]. It must not block.
	OnOutcome func(method string, err error)
	// AnnouncesTools tells the client that the tools may change even if the server does not say so,
	// since a client ignores [Link.AnnounceToolsChanged] otherwise.
	AnnouncesTools bool
	// StartTimeout bounds the handshake. Zero means two minutes.
	StartTimeout time.Duration
}

// Link is one client's connection to one server, across any number of sessions.
// It is safe for concurrent use.
type Link struct {
	config   Config
	ctx      context.Context // ends with Close
	cancel   context.CancelCauseFunc
	wg       sync.WaitGroup
	settings clientSettings
	fallback fallback
	// listeners are a modern client's subscriptions/listen requests that the link
	// serves from a legacy server's notifications.
	listeners mcp.Listeners
	resumable mcp.Inflight[string, resumableListen]

	modernClient atomic.Bool                          // the era of the client's latest request
	signingIn    atomic.Pointer[ports.SignInReporter] // the latest connection, if it can wait for a sign-in

	mu      sync.Mutex
	client  clientInfo
	era     era // the server's era, as last detected
	current *session
	opening *opening // set instead of current while a session is being opened
}

type era uint8

const (
	unknownEra era = iota
	legacyEra
	modernEra
)

// call is a request on its way to the server.
type call struct {
	ctx     context.Context
	request jsonrpc.Message
	stream  Client // gets the server's messages about this request, if it has a stream of its own
	done    Done
	envelope
	internal bool // Toolgate made the request, so a fallback answer is of no use
}

// New returns a link that has not dialled yet. The caller must Close it.
func New(config Config) *Link {
	config.StartTimeout = cmp.Or(config.StartTimeout, defaultStartTimeout)
	if config.OnOutcome == nil {
		config.OnOutcome = func(string, error) {}
	}
	l := &Link{config: config}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	return l
}

// Call sends a client's request, with or without an earlier handshake, and calls done exactly
// once. It blocks only for back-pressure. Ending ctx cancels the request. After an error for
// which [IsUnsent] is true, the next call gets a new session. If stream is not nil, it gets
// the server's messages that are known to belong to this request.
func (l *Link) Call(ctx context.Context, request jsonrpc.Message, stream Client, done Done) {
	c := &call{ctx: ctx, request: request, stream: stream, done: done, envelope: envelopeOf(request)}
	l.modernClient.Store(c.modern)
	if request.Method == mcp.Listen {
		l.makeResumable(c)
	}
	l.route(c)
}

// Fetch sends a request of Toolgate's own and waits for its result. An error
// response comes back as a [*jsonrpc.Error].
func (l *Link) Fetch(ctx context.Context, request jsonrpc.Message) (jsonrpc.Message, error) {
	send := func(done Done) {
		l.route(&call{ctx: ctx, request: request, done: done, envelope: envelopeOf(request), internal: true})
	}
	answer, err := await(send)
	if IsUnsent(err) {
		return await(send)
	}
	return answer, err
}

// Instructions returns the instructions that the server gave for the current session, if any.
func (l *Link) Instructions() (text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.current
	if s == nil && l.opening != nil { // The first answer can arrive before its session has become the current one.
		s = l.opening.session
	}
	if s != nil {
		text, _ = s.server.Load().Instructions.Text()
	}
	return text
}

// Notify sends a client's notification. It is dropped if no session is open or being opened.
func (l *Link) Notify(m jsonrpc.Message) {
	l.mu.Lock()
	s := l.current
	if l.opening != nil {
		l.opening.queueNotification(m)
	}
	l.mu.Unlock()
	if s != nil {
		s.notify(m)
	}
}

// Reset makes later requests use a new session. The current one ends once its requests are answered.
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

// Close ends every session, fails the requests that are still waiting, and returns once the
// connections are closed.
func (l *Link) Close() {
	l.mu.Lock()
	l.cancel(mcp.ErrClosed)
	l.current, l.opening = nil, nil
	l.mu.Unlock()
	l.wg.Wait()
}

// route sends c on the current session, or queues it for a new one.
func (l *Link) route(c *call) {
	l.mu.Lock()
	s := l.current
	switch {
	case s != nil && s.serves(c):
		s.acquire()
		l.mu.Unlock()
		l.dispatch(s, c)
	case s != nil:
		l.mu.Unlock()
		l.retire(s)
		l.route(c)
	case l.ctx.Err() != nil:
		l.mu.Unlock()
		c.done(jsonrpc.Message{}, mcp.ErrClosed)
	default:
		o := l.enqueue(c)
		l.mu.Unlock()
		l.answerOverdue(o)
	}
}

// dispatch sends c on a session, and releases the reference that the caller acquired for it.
func (l *Link) dispatch(s *session, c *call) {
	// A subscription never ends by itself, so it must not keep a replaced session open.
	isListen := c.request.Method == mcp.Listen
	if isListen {
		s.release()
	}
	answered := func() {}
	if c.request.Method == mcp.ListTools {
		answered = l.reportIfOverdue(c.ctx, mcp.ListTools, listingOverdueAfter)
	}
	s.send(c, func(answer jsonrpc.Message, err error) {
		answered()
		if IsUnsent(err) {
			l.retire(s)
		}
		if !isListen {
			s.release()
		}
		l.reportCall(s, c, answer, err)
		c.done(answer, err)
	})
}

// retire is like [Link.Reset], but does nothing if s has already been replaced.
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

// clientOf returns the receiver of the server's messages about c. C is nil for a message that
// belongs to no request.
func (l *Link) clientOf(c *call) Client {
	if c != nil && c.stream != nil {
		return c.stream
	}
	return l.config.Client
}

// notifyClient passes a notification to the client. An acknowledgement is followed by the list
// changes that the client has missed.
func (l *Link) notifyClient(c *call, m jsonrpc.Message) {
	if m.Method != mcp.Acknowledged {
		l.clientOf(c).Notify(m)
		return
	}
	for _, n := range l.onAcknowledged(m) {
		l.clientOf(c).Notify(n)
	}
	granted := m.Body.Get("notifications").Object()
	for _, change := range l.listeners.TakePending(anyChange) {
		if granted.Get(mcp.FilterOf(change.Method)).IsTrue() {
			l.clientOf(c).Notify(mcp.WithMeta(change, mcp.Meta(m)))
		}
	}
}

// await runs start and waits for the outcome that it reports. An error response becomes an error.
func await(start func(Done)) (answer jsonrpc.Message, err error) {
	finished := make(chan struct{})
	start(func(m jsonrpc.Message, failure error) {
		answer, err = m, cmp.Or(failure, m.Err())
		close(finished)
	})
	<-finished
	return answer, err
}

// Probe connects to a server and lists its tools, since some servers check a token only then.
// Its error wraps the connection's, and may quote the server.
func Probe(ctx context.Context, dial func(context.Context, func(jsonrpc.Message)) (ports.Connection, error)) (instructions string, err error) {
	link := New(Config{Dial: dial, Client: NoClient{}, ToolsChanged: func() {}})
	defer link.Close()
	answer, err := link.Fetch(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, rawjson.Object{}))
	if answer.Code() == jsonrpc.CodeUnknownMethod { // a server with only prompts or resources
		err = nil
	}
	return link.Instructions(), err
}

// Done receives a request's response, or the reason why there is none.
type Done = func(jsonrpc.Message, error)
