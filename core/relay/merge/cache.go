package merge

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
)

// refetchDelay spaces the fetches from a server that announces changes without end.
const refetchDelay = 100 * time.Millisecond

// listKind is an index into [mcp.Lists].
type listKind int

const (
	tools listKind = iota
	prompts
	resources
	templates
)

func (k listKind) list() mcp.List { return mcp.Lists[k] }

// key returns the field that identifies an item of the list.
func (k listKind) key() string { return [...]string{"name", "name", "uri", "uriTemplate"}[k] }

// listCache holds the last copy of one of a server's lists. It outlives the
// server's sessions, so that a listing need not start a server that the pool has
// stopped. Calls are never judged by it: the gate has its own cache of the live
// tools for that. The merger's mutex guards it.
type listCache struct {
	like      *jsonrpc.Message // the request that last asked for the list; nil if none has
	list      *gate.ServerList
	names     map[string]string // the real names of the aliases that have a digest
	offered   []string          // the real names in the last list that could be fetched
	fetchedAt time.Time
	cause     error // why the last fetch failed

	fetching    chan struct{} // set during a fetch, and closed when that ends
	fetchStart  time.Time
	stale       bool   // the list has changed since the last fetch began
	announce    bool   // no request is waiting for this fetch, so clients are notified if the list has changed
	fingerprint uint64 // a hash of the items that clients know
}

// refusedByGate reports whether the gate refused the last fetch, as it does for a paused
// agent. Trying that again costs the server nothing, so it needs no back-off.
func (cache *listCache) refusedByGate() bool {
	failure, is := errors.AsType[*jsonrpc.Error](cache.cause)
	return is && failure.Code == mcp.CodeRefused
}

// refresh starts a fetch unless the cached list will do. If there is a fetch to wait for, it
// returns its channel and how long a listing should wait for it.
func (b *backend) refresh(k listKind, like jsonrpc.Message, maxAge time.Duration) (fetching <-chan struct{}, until time.Time) {
	m, cache := b.merger, &b.caches[k]
	m.mu.Lock()
	defer m.mu.Unlock()
	cache.like = new(gate.NewRequestLike(like, k.list().Method, nil))
	fresh := cache.list != nil && !cache.stale && cache.fetching == nil
	if cache.cause != nil && !cache.refusedByGate() || fresh && (upstream.IsStopped(b.conn) || m.config.Now().Sub(cache.fetchedAt) < maxAge) {
		return nil, until
	}
	b.startFetch(k)
	if cache.list != nil {
		return cache.fetching, cache.fetchStart.Add(m.config.ListTimeout / 4)
	}
	fetchStart := cache.fetchStart // a slow server gets one timeout for all its lists
	for i := range b.caches {
		if other := &b.caches[i]; other.fetching != nil && other.fetchStart.Before(fetchStart) {
			fetchStart = other.fetchStart
		}
	}
	return cache.fetching, fetchStart.Add(m.config.ListTimeout)
}

// awaitFetch fetches a list for a request that cannot do without it, and waits however long that takes.
func (b *backend) awaitFetch(r gate.Request, k listKind) error {
	m, cache := b.merger, &b.caches[k]
	m.mu.Lock()
	cache.like, cache.announce = new(gate.NewRequestLike(r.Message, k.list().Method, nil)), true
	b.startFetch(k)
	fetching := cache.fetching
	m.mu.Unlock()
	select {
	case <-fetching:
	case <-r.Context.Done():
		return context.Cause(r.Context)
	case <-m.ctx.Done():
		return mcp.ErrClosed
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return cache.cause
}

// startFetch starts a fetch unless one is running. The caller holds the merger's mutex.
func (b *backend) startFetch(k listKind) {
	m, cache := b.merger, &b.caches[k]
	if like := *cache.like; cache.fetching == nil && !b.removed && m.spawn(func() { b.runFetch(k, like) }) {
		cache.fetching, cache.fetchStart, cache.stale = make(chan struct{}), m.config.Now(), false
	}
}

// runFetch fetches a list and stores the outcome in its cache.
func (b *backend) runFetch(k listKind, like jsonrpc.Message) {
	m, cache := b.merger, &b.caches[k]
	list, err := b.fetch(k, like)
	names := b.digestAliases(list)

	m.mu.Lock()
	cache.list, cache.names, cache.cause, cache.fetchedAt = list, names, err, m.config.Now()
	if list != nil && k == tools {
		cache.offered = list.Names()
	}
	fetching, announce, again := cache.fetching, cache.announce, cache.stale
	cache.fetching, cache.announce = nil, false
	b.scheduleRetry()
	m.mu.Unlock()

	if announce {
		b.announceIfChanged(k)
	}
	close(fetching)
	if again && retry.Sleep(m.ctx, refetchDelay) {
		b.refetch(func(other listKind, cache *listCache) bool { return other == k && cache.stale })
	}
}

// scheduleRetry schedules another try while any list has failed. The caller holds the merger's mutex.
func (b *backend) scheduleRetry() {
	switch failing := slices.ContainsFunc(b.caches[:], func(cache listCache) bool { return cache.cause != nil }); {
	case !failing:
		b.listRetry.reset()
	case !b.listRetry.busy && !b.removed:
		b.listRetry.schedule(b.merger, b.retryFailed)
	}
}

// retryFailed fetches the failed lists again. It does not start a stopped server for any list
// other than the tools.
func (b *backend) retryFailed() {
	b.refetch(func(k listKind, cache *listCache) bool {
		stopped := k != tools && b.handshake != nil && upstream.IsStopped(b.conn)
		if cache.cause != nil && stopped {
			b.scheduleRetry()
		}
		return cache.cause != nil && !stopped
	})
}

func (b *backend) fetch(k listKind, like jsonrpc.Message) (*gate.ServerList, error) {
	g, h, err := b.open(like)
	if err != nil {
		return nil, err
	}
	<-h.done
	if h.err != nil || k != tools && h.Capabilities.Get(k.list().Capability) == nil { // some servers have tools without declaring them
		return nil, h.err
	}
	b.sendSettings(g)
	list, err := g.List(b.merger.ctx, k.list(), like)
	if err == nil && h.fallback { // the server is up now, so its real handshake can be had
		b.merger.mu.Lock()
		b.handshake = nil
		b.merger.mu.Unlock()
		_, _, _ = b.open(like)
	}
	return list, err
}

// refetch fetches the chosen lists again, if they have ever been asked for. Clients are
// notified of those that have changed.
func (b *backend) refetch(chosen func(listKind, *listCache) bool) {
	b.merger.mu.Lock()
	defer b.merger.mu.Unlock()
	for k := range listKind(len(b.caches)) {
		if cache := &b.caches[k]; cache.like != nil && !b.hidden && chosen(k, cache) {
			cache.stale, cache.announce = true, true
			b.startFetch(k)
		}
	}
}

var errNoAnswerYet = errors.New("it has not answered yet; a list change is announced when it does")

// digestAliases maps the aliases that have a digest to their real names.
func (b *backend) digestAliases(list *gate.ServerList) (names map[string]string) {
	if list == nil {
		return nil
	}
	for _, name := range list.Names() {
		if a := alias(b.prefix, name); a != b.prefix+name {
			if names == nil {
				names = map[string]string{}
			}
			names[a] = cmp.Or(names[a], name)
		}
	}
	return names
}

func (b *backend) realName(k listKind, alias string) (name string, known bool) {
	b.merger.mu.Lock()
	defer b.merger.mu.Unlock()
	name, known = b.caches[k].names[alias]
	return name, known
}

// visibleItems returns the cached items that the client may see now, under their merged names,
// and whether they differ from what clients knew. If there are none, cause may say why.
func (b *backend) visibleItems(k listKind) (items []rawjson.Value, changed bool, cause error) {
	m, cache := b.merger, &b.caches[k]
	m.mu.Lock()
	g, list, names, cause := b.gate, cache.list, cache.names, cache.cause
	if list == nil && cause == nil && cache.fetching != nil && cache.fetchedAt.IsZero() {
		cause = errNoAnswerYet
	}
	m.mu.Unlock()
	if list != nil {
		items, cause = g.Visible(b.merger.ctx, list)
		items = b.rename(k, items, names)
	}

	var fingerprint uint64
	for _, item := range items {
		sum := fnv.New64a()
		sum.Write(item)
		fingerprint += sum.Sum64()
	}
	m.mu.Lock()
	changed, cache.fingerprint = cache.fingerprint != fingerprint, fingerprint
	isNew := cause != nil && cause.Error() != b.reported && !b.removed
	if isNew {
		b.reported = cause.Error()
	} else if len(items) > 0 && k == tools {
		b.reported = ""
	}
	m.mu.Unlock()
	if isNew {
		m.config.OnMissing(b.name, cause)
	}
	return items, changed, cause
}

// rename gives items their merged names. It leaves out an item whose name is repeated or could
// be read in two ways.
func (b *backend) rename(k listKind, items []rawjson.Value, names map[string]string) (renamed []rawjson.Value) {
	seen := map[string]bool{}
	for _, item := range items {
		fields := item.Object()
		written := fields.Get(k.key())
		name, _ := written.Text()
		if name == "" || seen[name] || fields.CheckUnambiguous(k.key()) != nil {
			continue
		}
		seen[name] = true
		if a := alias(b.prefix, name); k >= resources {
			renamed = append(renamed, fields.With(k.key(), b.qualifyURI(written)).Value())
		} else if cmp.Or(names[a], name) == name {
			renamed = append(renamed, fields.With(k.key(), rawjson.String(a)).With("_meta", b.qualifyPages(fields.Get("_meta"))).Value())
		}
	}
	return renamed
}
