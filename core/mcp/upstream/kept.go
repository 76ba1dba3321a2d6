package upstream

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// kept is a modern client's subscriptions/listen, which the link sends again if
// it breaks off, since few clients do. The link's mutex guards it.
type kept struct {
	acknowledged bool
	// missed makes up for a gap. Without it, the client has to learn of one.
	missed []jsonrpc.Message
	pause  time.Duration
}

// keep makes c outlast its stream and its session, though not a server's own end to it.
func (l *Link) keep(c *call) {
	k, key, done := new(kept), c.request.ID.Key(), c.done
	c.done = func(answer jsonrpc.Message, err error) {
		l.mu.Lock()
		again := err != nil && k.missed != nil && c.ctx.Err() == nil && l.life.Err() == nil
		if again {
			pause := k.pause
			k.pause = min(2*pause, lastRelisten)
			l.work.Go(func() { l.relisten(c, pause) })
		} else if l.kept[key] == k {
			delete(l.kept, key)
		}
		l.mu.Unlock()
		if !again {
			done(answer, err)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kept == nil {
		l.kept = map[string]*kept{}
	}
	l.kept[key] = k
}

// relisten waits for a session and starts none: only a request that has just been judged may.
func (l *Link) relisten(c *call, pause time.Duration) {
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.life, func() { cancel(errClosed) })()
	for ; !within(pause, ctx.Done()); pause = firstRelisten {
		l.mu.Lock()
		if s := l.current; s != nil {
			s.hold()
			l.mu.Unlock()
			l.dispatch(s, c)
			return
		}
		l.mu.Unlock()
	}
	c.done(jsonrpc.Message{}, context.Cause(ctx))
}

// acknowledged returns what the client is to get for an acknowledgement: the
// first itself, and for a later one all that it may have missed.
func (l *Link) acknowledged(m jsonrpc.Message) []jsonrpc.Message {
	id := jsonrpc.ID(mcp.Meta(m).Get(mcp.MetaSubscription))
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.kept[id.Key()]
	if k == nil {
		return []jsonrpc.Message{m}
	}
	if k.pause = firstRelisten; k.acknowledged {
		return k.missed
	}
	k.acknowledged, k.missed = true, changesUnder(id, m.Body.Get("notifications").Object())
	return []jsonrpc.Message{m}
}

// changesUnder says of all in a filter that it has changed. It returns nil if that cannot be said of some part.
func changesUnder(id jsonrpc.ID, filter rawjson.Object) (changes []jsonrpc.Message) {
	for _, part := range filter {
		at := slices.IndexFunc(mcp.Lists[:], func(list mcp.List) bool { return part.Is(list.Filter) })
		switch {
		case at >= 0 && part.Value.IsTrue():
			changes = append(changes, onSubscription(id, jsonrpc.NewNotification(mcp.Lists[at].Changed, nil)))
		case part.Is("resourceSubscriptions"):
			for _, uri := range part.Value.Elements() {
				changes = append(changes, onSubscription(id, jsonrpc.NewNotification(mcp.ResourceUpdated, rawjson.Object{}.With("uri", uri))))
			}
		case at < 0:
			return nil
		}
	}
	return changes
}
