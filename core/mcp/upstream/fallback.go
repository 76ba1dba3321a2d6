package upstream

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Clients give up on a server that is slow to start: older ones on its handshake
// after 10 s, current ones on its first listing after 30 s. Shortly before each
// limit the link sends a fallback answer, and it announces the real lists later.
const (
	handshakeFallbackDelay = 8 * time.Second
	listFallbackDelay      = 25 * time.Second
)

// fallbackCapabilities are declared for a server whose own are not known yet.
const fallbackCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true}}`

// fallback remembers what the link has answered in a server's place.
type fallback struct {
	answeredHandshake atomic.Bool
	// startFailed stops empty lists from being sent, since they would hide the next failure.
	startFailed atomic.Bool
}

// promised reports whether a fallback handshake offered a list that the server turns out not to have.
func (f *fallback) promised(method string, server *serverHandshake) bool {
	list, isList := mcp.ListOf(method)
	return isList && !server.Offers(list.Capability) && f.answeredHandshake.Load()
}

// onFallbackDelay is called when a session is still not open after one of the fallback delays.
func (l *Link) onFallbackDelay(o *opening, waited time.Duration) {
	l.mu.Lock()
	o.waited = waited
	l.mu.Unlock()
	l.answerOverdue(o)
}

// answerOverdue sends fallback answers to the queued requests that cannot wait any longer.
func (l *Link) answerOverdue(o *opening) {
	overdue := func(q *queued) bool {
		return q.call != nil && !q.call.internal && o.session == nil && l.claimFallback(q.call.request.Method, o.waited)
	}
	for _, q := range l.dequeue(o, overdue) {
		switch request := q.call.request; request.Method {
		case mcp.Initialize, mcp.Discover:
			q.call.done(l.fallbackHandshake(q.call), nil)
		default:
			q.call.done(mcp.EmptyAnswer(request), nil)
		}
	}
}

// claimFallback reports whether a request is due a fallback answer. If it is, the
// list change that will correct the answer becomes pending.
func (l *Link) claimFallback(method string, waited time.Duration) bool {
	list, isList := mcp.ListOf(method)
	switch {
	case waited >= handshakeFallbackDelay && (method == mcp.Initialize || method == mcp.Discover):
		l.fallback.answeredHandshake.Store(true)
		l.listeners.AddPending(mcp.ToolsChanged)
	case waited >= listFallbackDelay && isList && l.fallback.answeredHandshake.Load() && !l.fallback.startFailed.Load():
		l.listeners.AddPending(list.Changed)
	default:
		return waited >= handshakeFallbackDelay && method == mcp.Ping
	}
	return true
}

// AnswerHandshake answers an initialize or a server/discover without contacting the
// server. Call [Link.NotifyListChanges] once the server may be contacted again.
func (l *Link) AnswerHandshake(request jsonrpc.Message) jsonrpc.Message {
	c := &call{request: request, envelope: envelopeOf(request)}
	l.modernClient.Store(c.modern)
	l.fallback.answeredHandshake.Store(true)
	for _, list := range mcp.Lists {
		l.listeners.AddPending(list.Changed)
	}
	return l.fallbackHandshake(c)
}

// AnswerListen serves a subscriptions/listen without contacting the server, so that a modern client
// hears of [Link.AnnounceToolsChanged]. It is otherwise like [Link.Call].
func (l *Link) AnswerListen(ctx context.Context, request jsonrpc.Message, stream Client, done Done) {
	c := &call{ctx: ctx, request: request, stream: stream, done: done, envelope: envelopeOf(request)}
	l.modernClient.Store(c.modern)
	l.makeResumable(c)
	wanted := request.Body.Get("notifications").Object()
	grant := func(_ context.Context, listener *mcp.Listener) rawjson.Object {
		listener.Lists = mcp.ListFilter(func(list mcp.List) bool { return wanted.Get(list.Filter).IsTrue() })
		return listener.Lists
	}
	l.mu.Lock()
	open := l.ctx.Err() == nil
	if open {
		l.wg.Go(func() { l.serveListen(c, grant, c.done) })
	}
	l.mu.Unlock()
	if !open {
		c.done(jsonrpc.Message{}, mcp.ErrClosed)
	}
}

func (l *Link) fallbackHandshake(c *call) jsonrpc.Message {
	if c.request.Method == mcp.Initialize {
		l.rememberClient(c)
	}
	return mcp.ServerInfo{Capabilities: rawjson.Value(fallbackCapabilities).Object()}.Answer(c.request)
}

// NotifyListChanges tells a legacy client that the lists which got a fallback
// answer have changed. A modern client is told when it next listens.
func (l *Link) NotifyListChanges() {
	if !l.modernClient.Load() {
		for _, change := range l.listeners.TakePending(anyChange) {
			l.notifyClient(nil, change)
		}
	}
}

func anyChange(string) bool { return true }
