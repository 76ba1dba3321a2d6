package merge

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// qualifiedFilters are the fields of a subscriptions/listen filter that hold qualified names.
var qualifiedFilters = [...]struct {
	field, prefix string
	qualify       func(*backend, rawjson.Value) rawjson.Value
}{{"resourceSubscriptions", scheme, (*backend).qualifyURI}, {"taskIds", "", (*backend).qualify}}

// backendListen is a subscriptions/listen that the merger has sent to one server.
type backendListen struct {
	listener       *mcp.Listener // gets its notifications; nil if it is for the server's list changes
	cancel         context.CancelFunc
	onAcknowledged func(granted rawjson.Value)
}

// listen serves a client's subscriptions/listen. If a server ends its share of it,
// the whole request ends cleanly, so that the client listens again.
func (m *Merger) listen(backends []*backend, r gate.Request) error {
	ctx, end := context.WithCancel(r.Context)
	defer end()
	defer context.AfterFunc(m.ctx, end)()

	filter := r.Message.Body.Get("notifications")
	l := &mcp.Listener{
		Request: r.Message, Send: cmp.Or(r.Stream, m.client).Notify, End: end,
		Lists: mcp.ListFilter(func(list mcp.List) bool { return filter.Get(list.Filter).IsTrue() }),
	}
	if l.Lists != nil {
		m.listeners.Add(l)
		defer m.listeners.Remove(l)
		m.startWatching(backends, l.Lists)
	}
	l.Acknowledge(m.subscribe(ctx, backends, l))

	<-ctx.Done()
	r.Done(mcp.EndOfListen(r.Message.ID))
	return nil
}

// startWatching begins to look for changes of the lists in a filter.
func (m *Merger) startWatching(backends []*backend, filter rawjson.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for k, list := range mcp.Lists { // the client may have got its list from another gateway
		m.changes.asked[k] = m.changes.asked[k] || filter.Get(list.Filter) != nil
	}
	m.poll()
	for _, b := range backends {
		m.spawn(b.watchIfRunning)
	}
}

// subscribe listens to each server for its own resources and tasks in l's filter.
// It returns the part of the filter that is granted within the list timeout.
func (m *Merger) subscribe(ctx context.Context, backends []*backend, l *mcp.Listener) rawjson.Object {
	type grant struct {
		backend *backend
		filter  rawjson.Value
	}
	filters := splitFilter(backends, l.Request.Body.Get("notifications"))
	grants := make(chan grant, len(filters))
	waiting, cancel := context.WithTimeout(ctx, m.config.ListTimeout)
	defer cancel()
	for b, filter := range filters {
		var reported atomic.Bool
		report := func(granted rawjson.Value) {
			if !reported.Swap(true) {
				grants <- grant{b, granted}
			}
		}
		request := b.newListen(ctx, &backendListen{listener: l, onAcknowledged: report}, l.Request, filter, func() {
			if reported.Load() {
				l.End()
			}
			report(nil) // if it ends unacknowledged, the server has refused and nothing is granted
		})
		if err := b.enqueue(request); err != nil {
			m.fail(request, err)
		}
	}

	granted := l.Lists
	for range filters {
		select {
		case g := <-grants:
			for _, f := range qualifiedFilters {
				names := granted.Get(f.field).Elements()
				for _, name := range g.filter.Get(f.field).Elements() {
					names = append(names, f.qualify(g.backend, name))
				}
				if len(names) > 0 {
					granted = granted.With(f.field, rawjson.Array(names...))
				}
			}
		case <-waiting.Done():
		}
	}
	return granted
}

// splitFilter returns each server's share of a filter's resources and tasks, under their real names.
func splitFilter(backends []*backend, filter rawjson.Value) map[*backend]rawjson.Object {
	filters := map[*backend]rawjson.Object{}
	for _, f := range qualifiedFilters {
		names := map[*backend][]rawjson.Value{}
		for _, qualified := range filter.Get(f.field).Elements() {
			if b, original := unqualify(backends, f.prefix, qualified); b != nil {
				names[b] = append(names[b], rawjson.String(original))
			}
		}
		for b, own := range names {
			filters[b] = filters[b].With(f.field, rawjson.Array(own...))
		}
	}
	return filters
}

// newListen makes the request for a backendListen, and keeps that in the backend's table until the request ends.
func (b *backend) newListen(ctx context.Context, listen *backendListen, like jsonrpc.Message, filter rawjson.Object, onEnd func()) gate.Request {
	request := gate.NewRequestLike(like, mcp.Listen, rawjson.Object{}.With("notifications", filter.Value()))
	ctx, listen.cancel = context.WithCancel(ctx)
	b.listens.Add(request.ID.Key(), listen)
	return gate.Request{Context: ctx, Message: request, Done: func(jsonrpc.Message) {
		listen.cancel()
		b.listens.Remove(request.ID.Key(), listen)
		onEnd()
	}}
}

func (b *backend) watchIfRunning() {
	if g := b.runningGate(); g != nil {
		b.watchLists(g)
	}
}

// watchLists listens for the server's list changes, with one request for all modern clients.
func (b *backend) watchLists(g *gate.Gate) {
	m := b.merger
	m.mu.Lock()
	listeners := m.listeners.All()
	if b.watch.busy || len(listeners) == 0 {
		m.mu.Unlock()
		return
	}
	b.watch.busy = true
	m.mu.Unlock()

	listen := &backendListen{onAcknowledged: func(granted rawjson.Value) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(granted.Object()) > 0 {
			b.watch.failures = 0
		}
	}}
	g.Admit(b.newListen(m.ctx, listen, listeners[0].Request, mcp.ListFilter(func(mcp.List) bool { return true }), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if !b.removed {
			b.watch.schedule(m, b.watchIfRunning)
		}
	}))
}
