package upstream

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
)

// listenBackoff spaces the attempts to reopen a subscriptions/listen.
var listenBackoff = retry.Backoff{First: time.Second, Max: 30 * time.Second}

// resumableListen is a modern client's subscriptions/listen that the link sends
// again if it breaks off, since few clients do that themselves. The link's mutex guards it.
type resumableListen struct {
	call         *call
	acknowledged bool
	// catchUp tells the client that everything in its filter may have changed during
	// a gap. If it is nil, the listen is not resumed and the client gets the error.
	catchUp  []jsonrpc.Message
	failures int // since the last acknowledgement
}

// makeResumable lets c survive the loss of its stream or its session. It still ends when the server ends it.
func (l *Link) makeResumable(c *call) {
	r, key, done := &resumableListen{call: c}, c.request.ID.Key(), c.done
	l.resumable.Take(key) // a cancelled listen with this id may not have ended yet
	l.resumable.Add(key, r)
	c.done = func(answer jsonrpc.Message, err error) {
		l.mu.Lock()
		again := err != nil && r.catchUp != nil && c.ctx.Err() == nil && l.ctx.Err() == nil
		if again {
			r.failures++
			delay := listenBackoff.Delay(r.failures)
			l.wg.Go(func() { l.resumeListen(c, delay) })
		}
		l.mu.Unlock()
		if !again {
			l.resumable.Remove(key, r)
			done(answer, err)
		}
	}
}

// resumeListen sends c again once there is a session. It opens none itself,
// because only a request that the gate has just judged may start a server.
func (l *Link) resumeListen(c *call, delay time.Duration) {
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.ctx, func() { cancel(mcp.ErrClosed) })()
	for ; retry.Sleep(ctx, delay); delay = listenBackoff.First {
		l.mu.Lock()
		if s := l.current; s != nil {
			s.acquire()
			l.mu.Unlock()
			l.dispatch(s, c)
			return
		}
		l.mu.Unlock()
	}
	c.done(jsonrpc.Message{}, context.Cause(ctx))
}

// AnnounceToolsChanged tells the client that its list of tools is out of date, for a reason
// of Toolgate's own. A modern client that is not listening is told once it does.
func (l *Link) AnnounceToolsChanged() {
	told := false
	for _, r := range l.resumable.All() {
		l.mu.Lock()
		at := slices.IndexFunc(r.catchUp, func(m jsonrpc.Message) bool { return m.Method == mcp.ToolsChanged })
		changes := r.catchUp
		l.mu.Unlock()
		if at >= 0 {
			l.notifyClient(r.call, changes[at])
			told = true
		}
	}
	if !told {
		l.listeners.AddPending(mcp.ToolsChanged)
		l.NotifyListChanges()
	}
}

// toolsFilter is the part of a listen's filter that asks for changes to the tools.
var toolsFilter = mcp.FilterOf(mcp.ToolsChanged)

// declaringToolChanges adds tools.listChanged to the answer to a handshake, if the link announces such changes itself.
func (l *Link) declaringToolChanges(done Done) Done {
	return func(answer jsonrpc.Message, err error) {
		if server := mcp.ParseServerInfo(answer); l.config.AnnouncesTools && server.Offers("tools") && !server.Offers("tools", "listChanged") {
			tools := server.Capabilities.Get("tools").Object().With("listChanged", rawjson.Value("true"))
			answer = answer.With("capabilities", server.Capabilities.With("tools", tools.Value()).Value())
		}
		done(answer, err)
	}
}

// listensOnlyToLink reports whether a listen asks only for changes to lists of which the server announces
// none. The server might refuse it, so the link serves it.
func (s *session) listensOnlyToLink(listen jsonrpc.Message) bool {
	wanted := listen.Body.Get("notifications").Object()
	return s.link.config.AnnouncesTools && wanted.Get(toolsFilter).IsTrue() && !slices.ContainsFunc(wanted, func(part rawjson.Member) bool {
		at := slices.IndexFunc(mcp.Lists[:], func(list mcp.List) bool { return part.Is(list.Filter) })
		return at < 0 || s.server.Load().Offers(mcp.Lists[at].Capability, "listChanged")
	})
}

// onAcknowledged returns what the client gets for a listen's acknowledgement. The
// first is passed on. That of a resumed listen is replaced by the catch-up notifications.
func (l *Link) onAcknowledged(m jsonrpc.Message) []jsonrpc.Message {
	id := mcp.SubscriptionOf(m)
	r := l.resumable.Get(id.Key())
	if r == nil {
		return []jsonrpc.Message{m}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.failures = 0; r.acknowledged {
		return r.catchUp
	}
	granted := m.Body.Get("notifications").Object()
	if l.config.AnnouncesTools && r.call.request.Body.Get("notifications").Get(toolsFilter).IsTrue() && !granted.Get(toolsFilter).IsTrue() {
		granted = granted.With(toolsFilter, rawjson.Value("true"))
		m = m.With("notifications", granted.Value())
	}
	r.acknowledged, r.catchUp = true, catchUpFor(id, granted)
	return []jsonrpc.Message{m}
}

// catchUpFor returns a change notification for everything in a filter. It returns
// nil if the filter has a part, such as tasks, for which there is no such notification.
func catchUpFor(id jsonrpc.ID, filter rawjson.Object) (changes []jsonrpc.Message) {
	for _, part := range filter {
		at := slices.IndexFunc(mcp.Lists[:], func(list mcp.List) bool { return part.Is(list.Filter) })
		switch {
		case at >= 0 && part.Value.IsTrue():
			changes = append(changes, mcp.WithSubscription(jsonrpc.NewNotification(mcp.Lists[at].Changed, nil), id))
		case part.Is("resourceSubscriptions"):
			for _, uri := range part.Value.Elements() {
				changes = append(changes, mcp.WithSubscription(jsonrpc.NewNotification(mcp.ResourceUpdated, rawjson.Object{}.With("uri", uri)), id))
			}
		case at < 0:
			return nil
		}
	}
	return changes
}
