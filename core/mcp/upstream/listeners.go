package upstream

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// listeners are a modern client's subscriptions/listen requests, which the link
// serves itself from what a legacy server sends. They outlast a session.
type listeners struct {
	mu  sync.Mutex
	all []*listener
}

type listener struct {
	call    *call
	granted rawjson.Object
	uris    []string
	end     context.CancelFunc
}

// listen serves one subscriptions/listen until it is cancelled.
func (s *session) listen(c *call, done Done) {
	l := s.link
	ctx, end := context.WithCancel(c.ctx)
	defer end()
	defer context.AfterFunc(l.life, end)()

	s.conn.Listen()
	one := s.grant(ctx, c)
	one.end = end
	acknowledgement := jsonrpc.NewNotification(mcp.Acknowledged, rawjson.Object{}.With("notifications", one.granted.Value()))
	l.listeners.add(one, func() { l.tell(c, onSubscription(c.request.ID, acknowledgement)) })

	<-ctx.Done()
	l.unsubscribe(l.listeners.remove(one))
	done(mcp.EndOfListen(c.request.ID), context.Cause(c.ctx))
}

// grant narrows a filter to what the server offers, and subscribes to its resources.
func (s *session) grant(ctx context.Context, c *call) *listener {
	g, wanted := s.greeting.Load(), c.request.Body.Get("notifications").Object()
	one := &listener{call: c}
	for _, list := range mcp.Lists {
		if wanted.Get(list.Filter).IsTrue() && (g.offers(list.Capability, "listChanged") || s.link.standIn.hasGreeted()) {
			one.granted = one.granted.With(list.Filter, rawjson.Value("true"))
		}
	}
	if !g.offers("resources", "subscribe") {
		return one
	}
	var granted []rawjson.Value
	uris := wanted.Get("resourceSubscriptions").Elements()
	for _, quoted := range uris[:min(len(uris), maxSubscriptions)] {
		uri, _ := quoted.Text()
		if _, err := s.link.Fetch(ctx, resourceRequest(mcp.Subscribe, uri)); err == nil {
			one.uris, granted = append(one.uris, uri), append(granted, quoted)
		}
	}
	if granted != nil {
		one.granted = one.granted.With("resourceSubscriptions", rawjson.Array(granted...))
	}
	return one
}

// unsubscribe tells the present session, if there is one; a later one will not be told to subscribe.
func (l *Link) unsubscribe(uris []string) {
	l.mu.Lock()
	s := l.current
	l.mu.Unlock()
	for _, uri := range uris {
		request := resourceRequest(mcp.Unsubscribe, uri)
		l.interests.apply(request)
		if s != nil && s.era() == legacyEra {
			s.conn.Call(s.life, request, jsonrpc.Reply{Done: func(jsonrpc.Message, error) {}})
		}
	}
}

// add acknowledges under the lock, so that the acknowledgement comes first and
// nothing after it is missed.
func (ls *listeners) add(one *listener, acknowledge func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.all = append(ls.all, one)
	acknowledge()
}

// remove returns the resources that nobody listens for any more.
func (ls *listeners) remove(one *listener) (unwanted []string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.all = slices.DeleteFunc(ls.all, func(other *listener) bool { return other == one })
	for _, uri := range one.uris {
		if !slices.ContainsFunc(ls.all, func(other *listener) bool { return slices.Contains(other.uris, uri) }) {
			unwanted = append(unwanted, uri)
		}
	}
	return unwanted
}

func (ls *listeners) any() bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return len(ls.all) > 0
}

// endAll ends each cleanly, after which a client listens again.
func (ls *listeners) endAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, one := range ls.all {
		one.end()
	}
}

// wanting returns the subscriptions that a notification belongs on. An update
// may name a part of the resource that was subscribed to.
func (ls *listeners) wanting(m jsonrpc.Message) (calls []*call) {
	updated, isUpdate := m.Body.Get("uri").Text()
	covers := func(uri string) bool { return isUpdate && strings.HasPrefix(updated, uri) }
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, one := range ls.all {
		if one.granted.Get(mcp.FilterOf(m.Method)).IsTrue() || slices.ContainsFunc(one.uris, covers) {
			calls = append(calls, one.call)
		}
	}
	return calls
}

func onSubscription(id jsonrpc.ID, m jsonrpc.Message) jsonrpc.Message {
	return mcp.WithMeta(m, mcp.Meta(m).With(mcp.MetaSubscription, rawjson.Value(id)))
}
