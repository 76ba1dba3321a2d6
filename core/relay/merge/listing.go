package merge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
)

const (
	// maxSearchAge is how old a cached list may be if it is only searched. A list that goes to
	// the client is fetched again.
	maxSearchAge = time.Minute
	// maxListing keeps a listing, with room for its envelope, within one message.
	maxListing = jsonrpc.MaxSize - 1<<20
	// metaMissing is the key in a listing's _meta that says why each missing server is missing.
	metaMissing = "toolgate/missing"
)

var errTooLarge = fmt.Errorf("with it, the listing would be larger than %d MiB", maxListing>>20)

// serverItems is one server's part of a listing.
type serverItems struct {
	backend *backend
	items   []rawjson.Value
	cause   error // why it is missing
}

// list answers with all pages of all servers as one page.
func (m *Merger) list(r gate.Request) error {
	k := listKind(slices.IndexFunc(mcp.Lists[:], func(list mcp.List) bool { return list.Method == r.Message.Method }))
	if cursor := r.Message.Body.Get("cursor"); !cursor.IsNull() && !cursor.Is("") {
		return invalid("this listing has one page, and so no cursor")
	}
	backends, err := m.checkServers()
	if err != nil {
		return err
	}
	m.expectChanges(k)
	if k == tools && m.agent().ToolSearch {
		r.Done(mcp.Answer(r.Message, rawjson.Object{}.With("tools", searchTools(backends))))
		return nil
	}
	results, err := m.gather(r, k, 0)
	if err != nil {
		return err
	}
	var items []rawjson.Value
	room := maxListing
	for i, part := range results {
		if size := len(rawjson.Array(part.items...)); size > room {
			results[i].cause = errTooLarge
			m.config.OnMissing(part.backend.name, errTooLarge)
		} else {
			items, room = append(items, part.items...), room-size
		}
	}
	result := rawjson.Object{}.With(k.list().Field, rawjson.Array(items...))
	if missing := m.missingAmong(results); missing != nil {
		result = result.With("_meta", rawjson.Object{}.With(metaMissing, missing).Value())
	}
	r.Done(mcp.Answer(r.Message, result))
	return nil
}

// gather lists all the servers concurrently, and goes on without those that take too long. A
// cached list that is younger than maxAge is not fetched again.
func (m *Merger) gather(r gate.Request, k listKind, maxAge time.Duration) ([]serverItems, error) {
	backends, err := m.checkServers()
	if err != nil {
		return nil, err
	}
	fetches, deadlines := make([]<-chan struct{}, len(backends)), make([]time.Time, len(backends))
	for i, b := range backends {
		fetches[i], deadlines[i] = b.refresh(k, r.Message, maxAge)
	}
	for i, b := range backends {
		if fetches[i] != nil && retry.Wait(r.Context, deadlines[i].Sub(m.config.Now()), fetches[i]) {
			m.mu.Lock()
			if cache := &b.caches[k]; cache.fetching == fetches[i] { // it is still running, and nobody waits for it now
				cache.announce = true
			}
			m.mu.Unlock()
		}
	}
	if r.Context.Err() != nil {
		return nil, context.Cause(r.Context)
	}
	results := make([]serverItems, len(backends))
	for i, b := range backends {
		results[i].backend = b
		results[i].items, _, results[i].cause = b.visibleItems(k)
	}
	return results, nil
}

// missingAmong says why each missing server is missing, or returns nil if none is.
func (m *Merger) missingAmong(results []serverItems) rawjson.Value {
	var missing rawjson.Object
	for _, part := range results {
		if part.cause != nil {
			missing = missing.With(part.backend.name, rawjson.String(problem.Describe(part.cause, m.config.Wording)))
		}
	}
	if missing == nil {
		return nil
	}
	return missing.Value()
}

// listTasks asks only the servers that are running, since a server with an unfinished task is never stopped.
func (m *Merger) listTasks(backends []*backend, r gate.Request) error {
	ctx, cancel := context.WithTimeout(r.Context, m.config.ListTimeout)
	defer cancel()
	backends = slices.DeleteFunc(slices.Clone(backends), func(b *backend) bool { return b.runningGate() == nil })
	found := make(chan []rawjson.Value, len(backends))
	for _, b := range backends {
		go func() { found <- b.tasks(ctx, r.Message) }()
	}
	var tasks []rawjson.Value
	for range backends {
		tasks = append(tasks, <-found...)
	}
	r.Done(mcp.Answer(r.Message, rawjson.Object{}.With("tasks", rawjson.Array(tasks...))))
	return nil
}

func (b *backend) tasks(ctx context.Context, like jsonrpc.Message) (tasks []rawjson.Value) {
	_ = mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) { // most servers do not support tasks, and answer with an error
		answers := make(chan jsonrpc.Message, 1)
		page := gate.Request{Context: ctx, Message: gate.NewRequestLike(like, mcp.ListTasks, params), Done: func(a jsonrpc.Message) { answers <- a }}
		if err := b.forward(page); err != nil {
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
