package merge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// recent is how old a list may be that is only searched. One that is shown is taken anew.
	recent = time.Minute
	// maxListing keeps a listing, with room for its envelope, within one message.
	maxListing = jsonrpc.MaxSize - 1<<20
	// metaMissing holds, in a listing's _meta, why each absent server is absent.
	metaMissing = "toolgate/missing"
)

var errTooLarge = fmt.Errorf("with it, the listing would be larger than %d MiB", maxListing>>20)

// stock is one server's part of a listing.
type stock struct {
	member *member
	items  []rawjson.Value
	cause  error // why it is missing
}

// list answers with all pages of all servers as one page.
func (v *Merger) list(r gate.Request) error {
	k := kind(slices.IndexFunc(mcp.Lists[:], func(list mcp.List) bool { return list.Method == r.Message.Method }))
	if cursor := r.Message.Body.Get("cursor"); !cursor.IsNull() && !cursor.Is("") {
		return invalid("this listing has one page, and so no cursor")
	}
	members, err := v.review()
	if err != nil {
		return err
	}
	v.expectChanges(k)
	if k == tools && v.agent().ToolSearch {
		r.Done(mcp.Answer(r.Message, rawjson.Object{}.With("tools", searchTools(members))))
		return nil
	}
	stocks, err := v.gather(r, k, 0)
	if err != nil {
		return err
	}
	var items []rawjson.Value
	room := maxListing
	for i, s := range stocks {
		if size := len(rawjson.Array(s.items...)); size > room {
			stocks[i].cause = errTooLarge
			v.config.OnMissing(s.member.name, errTooLarge)
		} else {
			items, room = append(items, s.items...), room-size
		}
	}
	result := rawjson.Object{}.With(k.list().Field, rawjson.Array(items...))
	if missing := missingAmong(stocks); missing != nil {
		result = result.With("_meta", rawjson.Object{}.With(metaMissing, missing).Value())
	}
	r.Done(mcp.Answer(r.Message, result))
	return nil
}

// gather lists all servers side by side, and goes on without those that take too long.
func (v *Merger) gather(r gate.Request, k kind, maxAge time.Duration) ([]stock, error) {
	members, err := v.review()
	if err != nil {
		return nil, err
	}
	takings, deadlines := make([]<-chan struct{}, len(members)), make([]time.Time, len(members))
	for i, m := range members {
		takings[i], deadlines[i] = m.refresh(k, r.Message, maxAge)
	}
	for i, m := range members {
		if takings[i] != nil && v.pause(r.Context, takings[i], deadlines[i].Sub(v.config.Now())) {
			v.mu.Lock()
			m.shelves[k].owed = m.shelves[k].taking != nil
			v.mu.Unlock()
		}
	}
	if r.Context.Err() != nil {
		return nil, context.Cause(r.Context)
	}
	stocks := make([]stock, len(members))
	for i, m := range members {
		stocks[i].member = m
		stocks[i].items, _, stocks[i].cause = m.show(k)
	}
	return stocks, nil
}

// pause reports whether the time ran out before anything else happened.
func (v *Merger) pause(ctx context.Context, event <-chan struct{}, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-event:
	case <-ctx.Done():
	case <-v.life.Done():
	}
	return false
}

func missingAmong(stocks []stock) rawjson.Value {
	var missing rawjson.Object
	for _, s := range stocks {
		if s.cause != nil {
			missing = missing.With(s.member.name, rawjson.String(s.cause.Error()))
		}
	}
	if missing == nil {
		return nil
	}
	return missing.Value()
}

// listTasks asks the servers that run: one with an unfinished task is not stopped.
func (v *Merger) listTasks(members []*member, r gate.Request) error {
	ctx, cancel := context.WithTimeout(r.Context, v.config.ListTimeout)
	defer cancel()
	members = slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.awake() == nil })
	found := make(chan []rawjson.Value, len(members))
	for _, m := range members {
		go func() { found <- m.tasks(ctx, r.Message) }()
	}
	var tasks []rawjson.Value
	for range members {
		tasks = append(tasks, <-found...)
	}
	r.Done(mcp.Answer(r.Message, rawjson.Object{}.With("tasks", rawjson.Array(tasks...))))
	return nil
}

func (m *member) tasks(ctx context.Context, like jsonrpc.Message) (tasks []rawjson.Value) {
	_ = mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) { // most servers have no tasks, and say so with an error
		answers := make(chan jsonrpc.Message, 1)
		page := gate.Request{Context: ctx, Message: gate.NewRequestLike(like, mcp.ListTasks, params), Done: func(a jsonrpc.Message) { answers <- a }}
		if err := m.forward(page); err != nil {
			return nil, err
		}
		select {
		case answer := <-answers:
			tasks = append(tasks, answer.Body.Get("tasks").Elements()...)
			return answer.Body, answer.Err()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	return tasks
}
