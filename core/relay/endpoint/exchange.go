package endpoint

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// maxRequests bounds what one agent has unanswered.
	maxRequests = 1024
	// maxBytes bounds one agent's large requests and answers that are under way.
	maxBytes = 4 * jsonrpc.MaxSize
	// SmallBody is the size up to which a message is not charged for, so that a cancellation always gets through.
	SmallBody = 64 << 10
	// maxUnread is how far a client may fall behind before its stream is cut.
	maxUnread = 16 << 20
)

var (
	errTooMany = fmt.Errorf("this agent has %d requests unanswered: %w", maxRequests, ErrBusy)
	errUnread  = fmt.Errorf("the request ran, but its answer was dropped: this agent has %d MiB of requests and unread answers under way", maxBytes>>20)
	errTooMuch = fmt.Errorf("this agent has %d MiB of requests and unread answers under way: %w", maxBytes>>20, ErrBusy)
)

// Exchange is one HTTP request and what goes out in its response. Its methods
// are for the one goroutine that writes that.
type Exchange struct {
	// ID is the request's, once that is known and unless there are several.
	ID jsonrpc.ID
	// Session is the id of the session that an initialize is opening.
	Session string
	// Modern, Batch and Awaited say what was posted. Awaited is set if anything in it calls for an answer.
	Modern, Batch, HasRequest bool

	hub     *Hub
	route   Route
	streams bool // the client takes more than answers
	session *session
	sole    call // spares the usual request an allocation
	ready   chan struct{}
	left    chan struct{}

	mu       sync.Mutex
	outbox   []jsonrpc.Message
	unread   int  // bytes in the outbox, answers aside
	expected int  // answers, and one more while a body is being taken apart or a session's stream is open
	flowing  bool // answers no longer wait for each other
	closed   bool
	payer    *tenant
	charged  int64
}

// NewExchange starts an exchange, which the caller must Close. Unless the client takes streams, it gets only answers.
func (h *Hub) NewExchange(r Route, streams bool) *Exchange {
	return &Exchange{hub: h, route: r, streams: streams, ready: make(chan struct{}, 1)}
}

// Reserve counts bytes of the request's body against its agent, until it is answered.
func (x *Exchange) Reserve(bytes int64) error {
	if x.payer == nil {
		x.hub.mu.Lock()
		defer x.hub.mu.Unlock()
		x.payer = x.hub.tenant(x.route.Caller.Agent)
	}
	return x.charge(bytes)
}

func (x *Exchange) charge(bytes int64) error {
	if x.payer.bytes.Add(bytes) > maxBytes {
		x.payer.bytes.Add(-bytes)
		return errTooMuch
	}
	x.charged += bytes
	return nil
}

// Ready signals that [Exchange.Next] has news.
func (x *Exchange) Ready() <-chan struct{} { return x.ready }

// Next returns what is to go out next, and whether that is the last of it.
func (x *Exchange) Next() (messages []jsonrpc.Message, last bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	messages, x.outbox, x.unread, x.flowing = x.outbox, nil, 0, true
	return messages, x.expected == 0 || x.closed
}

// Close says that the response is over. That cancels a modern request; a legacy one goes on if it has been sent.
func (x *Exchange) Close() {
	x.mu.Lock()
	x.closed, x.outbox = true, nil
	unanswered := x.expected > 0
	if !unanswered {
		x.refund()
	}
	x.mu.Unlock()
	if s := x.session; s != nil {
		if unanswered {
			s.abandon(x)
		}
		x.hub.leave(s)
	}
}

// expect announces one call of settle.
func (x *Exchange) expect() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.expected++
}

// settle takes the answer to one request, if that gets one.
func (x *Exchange) settle(answer ...jsonrpc.Message) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.expected--
	for _, m := range answer {
		x.queue(x.affordable(m))
	}
	if x.expected == 0 && x.closed {
		x.refund()
	}
	if x.expected == 0 || x.flowing {
		x.signal()
	}
}

// affordable drops an answer that there is no room for: to make its server wait would hold up other clients.
func (x *Exchange) affordable(answer jsonrpc.Message) jsonrpc.Message {
	if len(answer.Raw) > SmallBody && !x.closed {
		x.payer = cmp.Or(x.payer, x.session.tenant)
		if x.charge(int64(len(answer.Raw))) != nil {
			return jsonrpc.NewFailure(answer.ID, errUnread)
		}
	}
	return answer
}

// send passes on a notification or a question, and reports whether the client can get it here.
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

func (x *Exchange) refund() {
	if x.charged > 0 {
		x.payer.bytes.Add(-x.charged)
		x.charged = 0
	}
}
