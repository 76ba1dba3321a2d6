package merge

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
)

// markedFilters are the members of a listen's filter that hold marked names, with what opens and makes those.
var markedFilters = [...]struct {
	name, opening string
	mark          func(*member, rawjson.Value) rawjson.Value
}{{"resourceSubscriptions", scheme, (*member).markURI}, {"taskIds", "", (*member).mark}}

// listener is a modern client's subscriptions/listen.
type listener struct {
	request jsonrpc.Message
	client  upstream.Client
	lists   rawjson.Object // the list changes that it wants

	mu           sync.Mutex
	acknowledged bool
	early        []jsonrpc.Message // what came before that
}

// part is a subscriptions/listen of ours to one server.
type part struct {
	listener *listener // nil if it is for the server's list changes
	end      context.CancelFunc
	answered func(granted rawjson.Value)
}

func (l *listener) wants(change string) bool { return l.lists.Get(mcp.FilterOf(change)) != nil }

// tell sends nothing before the acknowledgement.
func (l *listener) tell(n jsonrpc.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.acknowledged && n.Method != mcp.Acknowledged {
		l.early = append(l.early[:min(len(l.early), maxQueued)], n)
		return
	}
	for _, n := range append([]jsonrpc.Message{n}, l.early...) {
		l.client.Notify(mcp.WithMeta(n, mcp.Meta(n).With(mcp.MetaSubscription, rawjson.Value(l.request.ID))))
	}
	l.acknowledged, l.early = true, nil
}

// listen serves one subscriptions/listen. It ends cleanly once a server ends its part, so that the client listens again.
func (v *Merger) listen(members []*member, r gate.Request) error {
	ctx, end := context.WithCancel(r.Context)
	defer end()
	defer context.AfterFunc(v.life, end)()

	l := &listener{request: r.Message, client: cmp.Or(r.Stream, v.client)}
	filter := r.Message.Body.Get("notifications")
	for _, list := range mcp.Lists {
		if filter.Get(list.Filter).IsTrue() {
			l.lists = l.lists.With(list.Filter, rawjson.Value("true"))
		}
	}
	defer v.enrol(members, l)()
	granted := v.subscribe(ctx, members, l, end)
	l.tell(jsonrpc.NewNotification(mcp.Acknowledged, rawjson.Object{}.With("notifications", granted.Value())))

	<-ctx.Done()
	r.Done(mcp.EndOfListen(r.Message.ID))
	return nil
}

// enrol has l told of list changes until leave is called.
func (v *Merger) enrol(members []*member, l *listener) (leave func()) {
	if l.lists == nil {
		return func() {}
	}
	c := &v.changes
	v.mu.Lock()
	defer v.mu.Unlock()
	c.overdue = slices.DeleteFunc(c.overdue, func(change string) bool {
		if l.wants(change) {
			l.early = append(l.early, jsonrpc.NewNotification(change, nil))
		}
		return l.wants(change)
	})
	for k, list := range mcp.Lists { // it may have its list from another gateway
		c.asked[k] = c.asked[k] || l.wants(list.Changed)
	}
	c.listeners = append(c.listeners, l)
	v.poll()
	for _, m := range members {
		v.spawn(m.watchIfAwake)
	}
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		c.listeners = slices.DeleteFunc(c.listeners, func(other *listener) bool { return other == l })
	}
}

// subscribe asks each server for its own resources and tasks, and returns all that is granted in time.
func (v *Merger) subscribe(ctx context.Context, members []*member, l *listener, end func()) rawjson.Object {
	type grant struct {
		member *member
		filter rawjson.Value
	}
	filters := filtersByMember(members, l.request.Body.Get("notifications"))
	grants := make(chan grant, len(filters))
	patience, cancel := context.WithTimeout(ctx, v.config.ListTimeout)
	defer cancel()
	for m, filter := range filters {
		var once sync.Once
		answered := func(granted rawjson.Value) { once.Do(func() { grants <- grant{m, granted} }) }
		request := m.newPart(ctx, &part{listener: l, answered: answered}, l.request, filter, func() {
			refused := false
			if once.Do(func() { refused = true; grants <- grant{m, nil} }); !refused {
				end()
			}
		})
		if err := m.enqueue(request); err != nil {
			fail(request, err)
		}
	}

	granted := l.lists
	for range filters {
		select {
		case g := <-grants:
			for _, f := range markedFilters {
				names := granted.Get(f.name).Elements()
				for _, name := range g.filter.Get(f.name).Elements() {
					names = append(names, f.mark(g.member, name))
				}
				if len(names) > 0 {
					granted = granted.With(f.name, rawjson.Array(names...))
				}
			}
		case <-patience.Done():
		}
	}
	return granted
}

func filtersByMember(members []*member, filter rawjson.Value) map[*member]rawjson.Object {
	filters := map[*member]rawjson.Object{}
	for _, f := range markedFilters {
		names := map[*member][]rawjson.Value{}
		for _, marked := range filter.Get(f.name).Elements() {
			if m, original := unmark(members, f.opening, marked); m != nil {
				names[m] = append(names[m], rawjson.String(original))
			}
		}
		for m, own := range names {
			filters[m] = filters[m].With(f.name, rawjson.Array(own...))
		}
	}
	return filters
}

// newPart returns the request for p, whose notifications can be told apart until it has ended.
func (m *member) newPart(ctx context.Context, p *part, like jsonrpc.Message, filter rawjson.Object, ended func()) gate.Request {
	request := gate.NewRequestLike(like, mcp.Listen, rawjson.Object{}.With("notifications", filter.Value()))
	ctx, p.end = context.WithCancel(ctx)
	v := m.view
	v.mu.Lock()
	defer v.mu.Unlock()
	if m.parts == nil {
		m.parts = map[string]*part{}
	}
	m.parts[request.ID.Key()] = p
	return gate.Request{Context: ctx, Message: request, Done: func(jsonrpc.Message) {
		p.end()
		v.mu.Lock()
		delete(m.parts, request.ID.Key())
		v.mu.Unlock()
		ended()
	}}
}

func (m *member) watchIfAwake() {
	if g := m.awake(); g != nil {
		m.watchLists(g)
	}
}

// watchLists listens for the server's list changes, once for all modern clients.
func (m *member) watchLists(g *gate.Gate) {
	v := m.view
	v.mu.Lock()
	if m.watch.busy || len(v.changes.listeners) == 0 {
		v.mu.Unlock()
		return
	}
	like := v.changes.listeners[0].request
	m.watch.busy = true
	v.mu.Unlock()

	var filter rawjson.Object
	for _, list := range mcp.Lists {
		filter = filter.With(list.Filter, rawjson.Value("true"))
	}
	p := &part{answered: func(granted rawjson.Value) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if len(granted.Object()) > 0 {
			m.watch.pause = 0
		}
	}}
	g.Admit(m.newPart(v.life, p, like, filter, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if !m.dismissed {
			m.watch.plan(v, m.watchIfAwake)
		}
	}))
}
