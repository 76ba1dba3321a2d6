package upstream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// maxQueued bounds the notifications that wait for a session. The caller of the link bounds the requests.
const maxQueued = 1024

// opening is a session that is being opened, with the messages that wait for it in their
// order. The link's mutex guards it.
type opening struct {
	queue   []*queued
	session *session      // set once the handshake is done
	waited  time.Duration // the longest fallback delay that has passed
}

type queued struct {
	call         *call // nil for a notification
	notification jsonrpc.Message
	stop         func() bool // stops watching the call's context
}

// enqueue makes c wait for a session, and starts to open one if necessary. The caller holds l.mu.
func (l *Link) enqueue(c *call) *opening {
	if l.opening == nil {
		o, client := new(opening), l.client.updatedBy(c)
		modernFirst := l.era == modernEra || l.era == unknownEra && c.modern
		l.opening, l.client = o, client
		l.wg.Go(func() { l.open(o, negotiation{client: client, trigger: c.request, modernFirst: modernFirst}) })
	}
	o, q := l.opening, &queued{call: c}
	o.queue = append(o.queue, q)
	q.stop = context.AfterFunc(c.ctx, func() {
		for range l.dequeue(o, func(other *queued) bool { return other == q }) {
			c.done(jsonrpc.Message{}, context.Cause(c.ctx))
		}
	})
	return o
}

func (o *opening) queueNotification(m jsonrpc.Message) {
	if len(o.queue) < maxQueued {
		o.queue = append(o.queue, &queued{notification: m, stop: func() bool { return false }})
	}
}

// dequeue removes the chosen messages from the queue and returns them. It calls chosen with l.mu held.
func (l *Link) dequeue(o *opening, chosen func(*queued) bool) (taken []*queued) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o.queue = slices.DeleteFunc(o.queue, func(q *queued) bool {
		if !chosen(q) {
			return false
		}
		q.stop()
		taken = append(taken, q)
		return true
	})
	return taken
}

func (l *Link) open(o *opening, n negotiation) {
	timeout := l.config.StartTimeout
	ctx, cancel := l.withTimeout(l.ctx, timeout, fmt.Errorf("the server did not answer the handshake within %v", timeout))
	defer cancel()
	defer time.AfterFunc(handshakeFallbackDelay, func() { l.onFallbackDelay(o, handshakeFallbackDelay) }).Stop()
	defer time.AfterFunc(listFallbackDelay, func() { l.onFallbackDelay(o, listFallbackDelay) }).Stop()

	s, err := l.negotiate(ctx, n)
	l.reportOpening(n, err)
	if err != nil {
		l.failOpening(o, err)
		return
	}
	s.restore(ctx, n)
	l.NotifyListChanges()
	l.drain(o, s)
}

func (l *Link) failOpening(o *opening, err error) {
	l.mu.Lock()
	if l.opening == o {
		l.opening, l.era = nil, unknownEra
	}
	l.mu.Unlock()
	for _, q := range l.dequeue(o, func(*queued) bool { return true }) {
		if q.call != nil {
			q.call.done(jsonrpc.Message{}, err)
		}
	}
	l.fallback.startFailed.Store(true)
	l.NotifyListChanges() // a client that was given an empty list asks again, and then gets the error
}

// drain sends the queued messages. It makes s the current session only once the queue is
// empty, so that no later message can overtake them.
func (l *Link) drain(o *opening, s *session) {
	for {
		l.mu.Lock()
		waiting := o.queue
		o.queue, o.session = nil, s
		wanted := l.opening == o
		if wanted && len(waiting) == 0 {
			l.opening, l.current, l.era = nil, s, s.era()
		}
		l.mu.Unlock()

		if len(waiting) == 0 {
			if !wanted {
				s.release()
			}
			return
		}
		for _, q := range waiting {
			if q.stop(); q.call == nil {
				s.notify(q.notification)
				continue
			}
			s.acquire()
			l.dispatch(s, q.call)
		}
	}
}

// restore brings a new session to the state that the client believes it is in.
func (s *session) restore(ctx context.Context, n negotiation) {
	if s.era() == modernEra {
		for _, listener := range s.link.listeners.All() {
			listener.End() // the client then listens again, and this server serves that itself
		}
		if n.client.sentInitialize() {
			s.watchForLegacyClient()
		}
		return
	}
	if n.trigger.Method != mcp.Initialize { // otherwise the client sends the notification itself
		s.notify(jsonrpc.NewNotification(mcp.Initialized, nil))
	}
	if len(s.link.listeners.All()) > 0 {
		s.conn.Listen()
	}
	for _, request := range s.link.settings.requests() {
		_, _ = s.fetch(ctx, request) // the client's own request was answered long ago, so nobody can be told of a failure
	}
}
