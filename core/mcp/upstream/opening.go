package upstream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// maxQueued bounds the notifications that wait for a session. Whoever calls
// the link bounds the requests.
const maxQueued = 1024

// opening is a session being set up, with the messages that wait for it in
// their order. The link's mutex guards it.
type opening struct {
	queue    []*queued
	session  *session // once the handshake is done
	lateness lateness
}

type queued struct {
	call         *call // nil for a notification
	notification jsonrpc.Message
	stop         func() bool // ends the watch for the call's cancellation
}

// enqueue makes c wait for a session, and starts one if need be. The caller holds l.mu.
func (l *Link) enqueue(c *call) *opening {
	if l.opening == nil {
		o, hello := new(opening), l.hello.after(c)
		modernFirst := l.era == modernEra || l.era == unknownEra && c.modern
		l.opening, l.hello = o, hello
		l.work.Go(func() { l.open(o, handshake{hello: hello, opener: c.request, modernFirst: modernFirst}) })
	}
	o, q := l.opening, &queued{call: c}
	o.queue = append(o.queue, q)
	q.stop = context.AfterFunc(c.ctx, func() {
		for range l.take(o, func(other *queued) bool { return other == q }) {
			c.done(jsonrpc.Message{}, context.Cause(c.ctx))
		}
	})
	return o
}

func (o *opening) holdNotification(m jsonrpc.Message) {
	if len(o.queue) < maxQueued {
		o.queue = append(o.queue, &queued{notification: m, stop: func() bool { return false }})
	}
}

// take removes the chosen messages from the queue. It holds l.mu for chosen.
func (l *Link) take(o *opening, chosen func(*queued) bool) (taken []*queued) {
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

func (l *Link) open(o *opening, h handshake) {
	timeout := l.config.StartTimeout
	ctx, cancel := l.withPatience(l.life, timeout, fmt.Errorf("the server did not answer the handshake within %v", timeout))
	defer cancel()
	defer time.AfterFunc(greetingPatience, func() { l.runLate(o, greetingLate) }).Stop()
	defer time.AfterFunc(listingPatience, func() { l.runLate(o, listingLate) }).Stop()

	s, err := l.negotiate(ctx, h)
	if err != nil {
		l.giveUp(o, err)
		return
	}
	s.resume(ctx, h)
	l.NotifyListChanges()
	l.drain(o, s)
}

func (l *Link) giveUp(o *opening, err error) {
	l.mu.Lock()
	if l.opening == o {
		l.opening, l.era = nil, unknownEra
	}
	l.mu.Unlock()
	for _, q := range l.take(o, func(*queued) bool { return true }) {
		if q.call != nil {
			q.call.done(jsonrpc.Message{}, err)
		}
	}
	l.standIn.discredit()
	l.NotifyListChanges() // a client that holds an empty list asks again, and learns the cause
}

// drain sends what waited, and makes s current only once the queue is empty, so
// that nothing overtakes.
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
			s.hold()
			l.dispatch(s, q.call)
		}
	}
}

// resume brings a new session to where the client believes that it stands.
func (s *session) resume(ctx context.Context, h handshake) {
	if s.era() == modernEra {
		s.link.listeners.endAll()
		if h.hello.greeted() {
			s.watchForLegacyClient()
		}
		return
	}
	if h.opener.Method != mcp.Initialize { // else the client's own is on its way
		s.notify(jsonrpc.NewNotification(mcp.Initialized, nil))
	}
	if s.link.listeners.any() {
		s.conn.Listen()
	}
	for _, request := range s.link.interests.requests() {
		_, _ = s.fetch(ctx, request) // the client was answered long ago, so there is nobody to tell
	}
}
