package endpoint

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// maxRequests bounds one agent's unanswered requests.
	maxRequests = 1024
	// maxBytes bounds the memory of one agent's large requests and unread answers.
	maxBytes = 4 * jsonrpc.MaxSize
	// SmallBody is the size up to which a message does not count against maxBytes, so that a
	// cancellation always gets through.
	SmallBody = 64 << 10
	// maxUnread is how many bytes a client may leave unread before its stream is closed.
	maxUnread = 16 << 20
)

var (
	errTooMany = fmt.Errorf("this agent has %d requests unanswered: %w", maxRequests, ErrBusy)
	errUnread  = fmt.Errorf("the request ran, but its answer was dropped: this agent has %d MiB of requests and unread answers under way", maxBytes>>20)
	errTooMuch = fmt.Errorf("this agent has %d MiB of requests and unread answers under way: %w", maxBytes>>20, ErrBusy)
)

// Exchange is one HTTP request and the messages for its response. Its methods are for the one
// goroutine that writes the response.
type Exchange struct {
	// ID is the request's id once it is known. It is nil for a batch.
	ID jsonrpc.ID
	// Session is the id of the session that an initialize is opening.
	Session string
	// Modern, Batch and HasRequest describe what was posted. HasRequest is set if anything in
	// it needs an answer.
	Modern, Batch, HasRequest bool

	hub          *Hub
	route        Route
	streams      bool // the client accepts an event stream, and so more than answers
	session      *session
	single       call // the call of a request that is not in a batch, which saves an allocation
	ready        chan struct{}
	disconnected chan struct{}

	mu     sync.Mutex
	outbox []jsonrpc.Message
	unread int // bytes in the outbox, not counting answers
	// expected counts the answers still due. It is one higher while a body is being parsed,
	// and while this is a session's stream.
	expected int
	begun    bool // the response has begun, so each answer is sent as it comes
	closed   bool
	tenant   *tenant
	reserved int64
}

// NewExchange starts an exchange, which the caller must Close. If streams is false, the client
// gets only answers.
func (h *Hub) NewExchange(r Route, streams bool) *Exchange {
	return &Exchange{hub: h, route: r, streams: streams, ready: make(chan struct{}, 1)}
}

// Reserve counts bytes of the request's body against its agent's limit until the request is answered.
func (x *Exchange) Reserve(bytes int64) error {
	if x.tenant == nil {
		x.hub.mu.Lock()
		defer x.hub.mu.Unlock()
		x.tenant = x.hub.tenant(x.route.Caller.Agent)
	}
	return x.reserve(bytes)
}

func (x *Exchange) reserve(bytes int64) error {
	if x.tenant.bytes.Add(bytes) > maxBytes {
		x.tenant.bytes.Add(-bytes)
		return errTooMuch
	}
	x.reserved += bytes
	return nil
}

// Ready signals that [Exchange.Next] has something new.
func (x *Exchange) Ready() <-chan struct{} { return x.ready }

// Next returns the messages to write next, and whether they are the last.
func (x *Exchange) Next() (messages []jsonrpc.Message, last bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	messages, x.outbox, x.unread, x.begun = x.outbox, nil, 0, true
	return messages, x.expected == 0 || x.closed
}

// Close says that the HTTP response is over. That cancels a modern request, while a legacy one
// continues if it has been sent.
func (x *Exchange) Close() {
	x.mu.Lock()
	x.closed, x.outbox = true, nil
	unanswered := x.expected > 0
	if !unanswered {
		x.unreserve()
	}
	x.mu.Unlock()
	if s := x.session; s != nil {
		if unanswered {
			s.onDisconnect(x)
		}
		x.hub.release(s)
	}
}

// expect announces one more call of complete.
func (x *Exchange) expect() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.expected++
}

// complete ends one request, with its answer if it gets one.
func (x *Exchange) complete(answer ...jsonrpc.Message) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.expected--
	for _, m := range answer {
		x.queue(x.withinLimit(m))
	}
	if x.expected == 0 && x.closed {
		x.unreserve()
	}
	if x.expected == 0 || x.begun {
		x.signal()
	}
}

// withinLimit replaces an answer that would exceed maxBytes with an error. Making its server
// wait instead would hold up other clients.
func (x *Exchange) withinLimit(answer jsonrpc.Message) jsonrpc.Message {
	if len(answer.Raw) > SmallBody && !x.closed {
		x.tenant = cmp.Or(x.tenant, x.session.tenant)
		if x.reserve(int64(len(answer.Raw))) != nil {
			return jsonrpc.NewFailure(answer.ID, errUnread)
		}
	}
	return answer
}

// send queues a notification or a server's request, and reports whether the client can receive
// it on this exchange.
func (x *Exchange) send(m jsonrpc.Message) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.streams || x.expected == 0 || x.closed {
		return false
	}
	if x.unread > maxUnread {
		x.closed, x.outbox = true, nil
	}
	x.unread += len(m.Raw)
	x.queue(m)
	x.signal()
	return !x.closed
}

func (x *Exchange) queue(m jsonrpc.Message) {
	if !x.closed {
		x.outbox = append(x.outbox, m)
	}
}

func (x *Exchange) signal() {
	select {
	case x.ready <- struct{}{}:
	default:
	}
}

func (x *Exchange) unreserve() {
	if x.reserved > 0 {
		x.tenant.bytes.Add(-x.reserved)
		x.reserved = 0
	}
}
