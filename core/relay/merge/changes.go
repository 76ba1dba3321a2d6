package merge

import (
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// The roster is read every pollInterval for a client that can be told of changes,
// and less often among so many views that their readings would be under pollSpacing apart.
const pollInterval, pollSpacing = time.Second, 10 * time.Millisecond

// changes is what it takes to tell clients that a list has changed. The view's mutex guards it.
type changes struct {
	asked      [len(mcp.Lists)]bool
	unreviewed bool // rules or pins may show other items
	upheaval   bool // servers have come, gone or been set up anew
	polling    bool
	listeners  []*listener
	overdue    []string // the notifications that no listener was there for
}

// expectChanges notes that a client holds a list.
func (v *Merger) expectChanges(k kind) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := &v.changes
	c.asked[k] = true
	c.overdue = slices.DeleteFunc(c.overdue, func(change string) bool { return change == k.list().Changed })
	v.poll()
}

// poll keeps no goroutine between its readings. The caller holds v.mu.
func (v *Merger) poll() {
	c := &v.changes
	if c.polling || v.initialize.Raw == nil && len(c.listeners) == 0 {
		return
	}
	c.polling = true
	crowd := v.config.Pollers.Add(1)
	time.AfterFunc(max(pollInterval, time.Duration(crowd)*pollSpacing), func() {
		v.config.Pollers.Add(-1)
		v.mu.Lock()
		defer v.mu.Unlock()
		v.spawn(func() {
			_, _ = v.review() // the client hears of a fault with its next request
			v.mu.Lock()
			defer v.mu.Unlock()
			c.polling = false
			v.poll()
		})
	})
}

// review announces what has changed with the roster, and returns the visible members.
func (v *Merger) review() ([]*member, error) {
	members, err := v.current()
	if err != nil {
		return nil, err
	}
	members = v.visible(members)
	v.mu.Lock()
	c := v.changes
	v.changes.unreviewed, v.changes.upheaval = false, false
	v.mu.Unlock()

	if !c.unreviewed {
		return members, nil
	}
	for _, m := range members {
		m.retake(func(_ kind, s *shelf) bool { return s.refused() })
	}
	var due []string
	for k := range kind(len(mcp.Lists)) {
		if !c.asked[k] {
			continue
		}
		changed := c.upheaval
		for _, m := range members {
			changed = m.hasChanged(k) || changed
		}
		if changed {
			due = append(due, k.list().Changed)
		}
	}
	for _, change := range slices.Compact(due) {
		v.announce(change)
	}
	return members, nil
}

func (m *member) review(k kind) {
	v := m.view
	v.mu.Lock()
	asked := v.changes.asked[k] && !m.dismissed
	v.mu.Unlock()
	if asked && m.hasChanged(k) {
		v.announce(k.list().Changed)
	}
}

func (m *member) hasChanged(k kind) bool {
	_, changed, _ := m.show(k)
	return changed && (k != tools || !m.view.agent().ToolSearch) // the search's own tools stay the same
}

func (v *Merger) announce(change string) {
	n := jsonrpc.NewNotification(change, nil)
	v.mu.Lock()
	c, legacy := &v.changes, v.initialize.Raw != nil
	listeners := slices.DeleteFunc(slices.Clone(c.listeners), func(l *listener) bool { return !l.wants(change) })
	if !legacy && len(listeners) == 0 && !slices.Contains(c.overdue, change) {
		c.overdue = append(c.overdue, change)
	}
	v.mu.Unlock()
	if legacy {
		v.client.Notify(n)
	}
	for _, l := range listeners {
		l.tell(n)
	}
}
