package merge

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/idle"
	"github.com/toolgate/toolgate/core/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/rawjson"
)

// retakePause slows a server that announces changes without end.
const retakePause = 100 * time.Millisecond

var errLate = errors.New("it has not answered yet, and is announced when it does")

// kind is a place in [mcp.Lists].
type kind int

const (
	tools kind = iota
	prompts
	resources
	templates
)

func (k kind) list() mcp.List { return mcp.Lists[k] }

// key is the member that names an item.
func (k kind) key() string { return [...]string{"name", "name", "uri", "uriTemplate"}[k] }

// shelf holds one of a server's lists. The view's mutex guards it.
type shelf struct {
	like      jsonrpc.Message // the request that last asked for it
	inventory *gate.Inventory
	names     map[string]string // real ones, by the aliases that have a digest
	taken     time.Time
	cause     error // why there is no inventory

	taking   chan struct{} // closed when the take under way is over
	begun    time.Time
	outdated bool   // the server has changed since the latest take began
	owed     bool   // nobody waits for that take, so a change is to be announced
	told     uint64 // the fingerprint of what clients know
}

// refresh starts a take unless the shelf will do, and returns what is worth waiting for, if anything.
func (m *member) refresh(k kind, like jsonrpc.Message, maxAge time.Duration) (taking <-chan struct{}, until time.Time) {
	v, s := m.view, &m.shelves[k]
	v.mu.Lock()
	defer v.mu.Unlock()
	s.like = gate.RequestLike(like, k.list().Method, nil)
	held := s.inventory != nil && !s.outdated
	if s.cause != nil || held && (idle.Asleep(m.conn) || v.config.Now().Sub(s.taken) < maxAge) {
		return nil, until
	}
	m.startTake(k)
	if s.inventory != nil {
		return s.taking, s.begun.Add(v.config.Patience / 4)
	}
	begun := s.begun // one wait for all its lists
	for other := range m.shelves {
		if o := &m.shelves[other]; o.taking != nil && o.begun.Before(begun) {
			begun = o.begun
		}
	}
	return s.taking, begun.Add(v.config.Patience)
}

// awaitTake lists the server for a request that cannot do without, however long that takes.
func (m *member) awaitTake(r gate.Request, k kind) error {
	v, s := m.view, &m.shelves[k]
	v.mu.Lock()
	s.like, s.owed = gate.RequestLike(r.Message, k.list().Method, nil), true
	m.startTake(k)
	taking := s.taking
	v.mu.Unlock()
	select {
	case <-taking:
	case <-r.Context.Done():
		return context.Cause(r.Context)
	case <-v.life.Done():
		return errClosed
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return s.cause
}

// startTake is for a caller that holds the view's mutex.
func (m *member) startTake(k kind) {
	v, s := m.view, &m.shelves[k]
	if like := s.like; s.taking == nil && !m.dismissed && v.spawn(func() { m.stock(k, like) }) {
		s.taking, s.begun, s.outdated = make(chan struct{}), v.config.Now(), false
	}
}

// stock takes a list and puts it on its shelf.
func (m *member) stock(k kind, like jsonrpc.Message) {
	v, s := m.view, &m.shelves[k]
	inventory, err := m.take(k, like)
	names := m.digested(inventory)

	v.mu.Lock()
	s.inventory, s.names, s.cause, s.taken = inventory, names, err, v.config.Now()
	taking, owed, again := s.taking, s.owed, s.outdated
	s.taking, s.owed = nil, false
	switch failing := slices.ContainsFunc(m.shelves[:], func(s shelf) bool { return s.cause != nil }); {
	case !failing:
		m.retry.reset()
	case !m.retry.busy && !m.dismissed:
		m.retry.plan(v, func() { m.retake(func(_ kind, s *shelf) bool { return s.cause != nil }) })
	}
	v.mu.Unlock()

	if owed {
		m.review(k)
	}
	close(taking)
	if again && v.pause(v.life, nil, retakePause) {
		m.retake(func(other kind, s *shelf) bool { return other == k && s.outdated })
	}
}

func (m *member) take(k kind, like jsonrpc.Message) (*gate.Inventory, error) {
	g, hello, err := m.open(like)
	if err != nil {
		return nil, err
	}
	<-hello.done
	if hello.err != nil || k != tools && hello.capabilities.Get(k.list().Capability) == nil { // some have tools and do not say so
		return nil, hello.err
	}
	m.attend(g)
	inventory, err := g.Take(m.view.life, k.list(), like)
	if err == nil && hello.standIn { // now the server can speak for itself
		m.view.mu.Lock()
		m.greeting = nil
		m.view.mu.Unlock()
		_, _, _ = m.open(like)
	}
	return inventory, err
}

// retake lists the chosen shelves again, among those that were ever asked for, and has changes announced.
func (m *member) retake(chosen func(kind, *shelf) bool) {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	for k := range kind(len(m.shelves)) {
		if s := &m.shelves[k]; s.like.Raw != nil && !m.shut && chosen(k, s) {
			s.outdated, s.owed = true, true
			m.startTake(k)
		}
	}
}

func (m *member) digested(inventory *gate.Inventory) (names map[string]string) {
	if inventory == nil {
		return nil
	}
	for _, name := range inventory.Names() {
		if a := alias(m.prefix, name); a != m.prefix+name {
			if names == nil {
				names = map[string]string{}
			}
			names[a] = cmp.Or(names[a], name)
		}
	}
	return names
}

func (m *member) realName(k kind, alias string) (name string, known bool) {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	name, known = m.shelves[k].names[alias]
	return name, known
}

// show returns the items that the client may see now, under their merged names,
// and whether clients knew others. If there are none, it may say why.
func (m *member) show(k kind) (items []rawjson.Value, changed bool, cause error) {
	v, s := m.view, &m.shelves[k]
	v.mu.Lock()
	g, inventory, names, cause := m.gate, s.inventory, s.names, s.cause
	if inventory == nil && cause == nil && s.taking != nil && s.taken.IsZero() {
		cause = errLate
	}
	v.mu.Unlock()
	if inventory != nil {
		items, cause = g.Show(inventory)
		items = m.rename(k, items, names)
	}

	var fingerprint uint64
	for _, item := range items {
		sum := fnv.New64a()
		sum.Write(item)
		fingerprint += sum.Sum64()
	}
	v.mu.Lock()
	changed, s.told = s.told != fingerprint, fingerprint
	news := cause != nil && cause.Error() != m.reported && !m.dismissed
	if news {
		m.reported = cause.Error()
	} else if len(items) > 0 && k == tools {
		m.reported = ""
	}
	v.mu.Unlock()
	if news {
		v.config.Missing(m.name, cause)
	}
	return items, changed, cause
}

// rename leaves out an item whose name is repeated, or could be read in two ways.
func (m *member) rename(k kind, items []rawjson.Value, names map[string]string) (renamed []rawjson.Value) {
	seen := map[string]bool{}
	for _, item := range items {
		members := item.Object()
		written := members.Get(k.key())
		name, _ := written.Text()
		if name == "" || seen[name] || members.Exact(k.key()) != nil {
			continue
		}
		seen[name] = true
		if a := alias(m.prefix, name); k >= resources {
			renamed = append(renamed, members.With(k.key(), m.markURI(written)).Value())
		} else if cmp.Or(names[a], name) == name {
			renamed = append(renamed, members.With(k.key(), rawjson.String(a)).Value())
		}
	}
	return renamed
}
