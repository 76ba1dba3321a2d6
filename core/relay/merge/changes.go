package merge

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// For a client that can be told of changes, the agent's servers are read every pollInterval.
// With many mergers the interval grows, so that all their readings are on average pollSpacing apart.
const pollInterval, pollSpacing = time.Second, 10 * time.Millisecond

// changes is the state needed to tell clients that a list has changed. The merger's mutex guards it.
type changes struct {
	asked          [len(mcp.Lists)]bool // the lists that a client has or listens for
	dirty          bool                 // the servers, rules or pins have changed since the lists were last compared
	serversChanged bool                 // a server has been added, removed or reconfigured
	polling        bool
}

// expectChanges notes that a client is about to get a list, and so must be told when it changes later.
func (m *Merger) expectChanges(k listKind) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes.asked[k] = true
	m.listeners.TakePending(func(change string) bool { return change == k.list().Changed })
	m.poll()
}

// poll schedules the next check for changes, if there is a client to tell. It uses a timer so
// that an idle merger needs no goroutine. The caller holds m.mu.
func (m *Merger) poll() {
	c := &m.changes
	if c.polling || m.initialize.Raw == nil && len(m.listeners.All()) == 0 {
		return
	}
	c.polling = true
	pollers := m.config.Pollers.Add(1)
	time.AfterFunc(max(pollInterval, time.Duration(pollers)*pollSpacing), func() {
		m.config.Pollers.Add(-1)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.spawn(func() {
			_, _ = m.checkServers() // the client gets any error with its next request
			m.mu.Lock()
			defer m.mu.Unlock()
			c.polling = false
			m.poll()
		})
	})
}

// checkServers reads the agent's servers, announces the lists that have changed with them, and
// returns the backends that are not hidden.
func (m *Merger) checkServers() ([]*backend, error) {
	backends, err := m.currentBackends()
	if err != nil {
		return nil, err
	}
	backends = m.visible(backends)
	m.mu.Lock()
	c := m.changes
	m.changes.dirty, m.changes.serversChanged = false, false
	m.mu.Unlock()

	if !c.dirty {
		return backends, nil
	}
	for _, b := range backends {
		b.refetch(func(_ listKind, cache *listCache) bool { return cache.refusedByGate() })
	}
	var due []string
	for k := range listKind(len(mcp.Lists)) {
		if !c.asked[k] {
			continue
		}
		changed := c.serversChanged
		for _, b := range backends {
			changed = b.hasChanged(k) || changed
		}
		if changed {
			due = append(due, k.list().Changed)
		}
	}
	for _, change := range slices.Compact(due) {
		m.announce(change)
	}
	return backends, nil
}

// announceIfChanged tells clients that a list has changed, if the backend's part of it has.
func (b *backend) announceIfChanged(k listKind) {
	m := b.merger
	m.mu.Lock()
	asked := m.changes.asked[k] && !b.removed
	m.mu.Unlock()
	if asked && b.hasChanged(k) {
		m.announce(k.list().Changed)
	}
}

func (b *backend) hasChanged(k listKind) bool {
	_, changed, _ := b.visibleItems(k)
	return changed && (k != tools || !b.merger.agent().ToolSearch) // with tool search, the listed tools are always the same two
}

// announce sends the notification of a list change. A modern client that is not listening gets it once it does.
func (m *Merger) announce(change string) {
	m.mu.Lock()
	legacy := m.initialize.Raw != nil
	m.mu.Unlock()
	if legacy {
		m.client.Notify(jsonrpc.NewNotification(change, nil))
	}
	m.listeners.AddPending(change)
	m.listeners.Flush()
}
