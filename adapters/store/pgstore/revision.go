package pgstore

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// freshFor is how long after a heartbeat the revisions in memory count as current.
	freshFor = time.Second
	// staleGrace is how long callers then wait for a late heartbeat before they fail.
	staleGrace = 500 * time.Millisecond
)

// change identifies the partition of a table that was written to. Partitions are hashed into a
// fixed number of slots, so neither notifications nor memory grow with the keys.
type change struct {
	table string
	slot  uint16
}

// anySlot marks a change that may be to any partition of its table.
const anySlot = 0

// changeOf returns the change for a [ports.Partition].
func changeOf(part string) change {
	table, owner, _ := strings.Cut(part, "/")
	if owner == "" {
		return change{table, anySlot}
	}
	sum := uint32(2166136261) // FNV-1a, without the allocation that hash/fnv would cost each call
	for i := range len(owner) {
		sum = (sum ^ uint32(owner[i])) * 16777619
	}
	return change{table, uint16(sum ^ sum>>16)}
}

// revisions counts the changes that this process has noticed.
type revisions struct {
	// own tags this process's notifications, so that its updates, which are counted when they
	// commit, are not counted again.
	own    string
	all    uint64
	tables map[string]uint64
	// slots counts changes by slot, only for tables whose partitions somebody has asked about.
	slots map[string]*[1 << 16]uint32
	// connections counts as a change to every table, because notifications may be missed between
	// two connections.
	connections uint64
}

func (r *revisions) count(c change) {
	r.all++
	r.tables[c.table]++
	if slots := r.slots[c.table]; slots != nil {
		slots[c.slot]++
	}
}

func (r *revisions) of(c change) uint64 {
	if c.slot == anySlot {
		return r.tables[c.table]
	}
	slots := r.slots[c.table]
	if slots == nil {
		slots = new([1 << 16]uint32)
		r.slots[c.table] = slots
	}
	return uint64(slots[c.slot]) + uint64(slots[anySlot])
}

// Revision implements [ports.Store] from memory. If the last answered heartbeat is more than a
// second old, it waits up to half a second for the next, and fails without one.
func (s *Store) Revision(parts ...string) (revision uint64, err error) {
	n := s.session
	n.mu.Lock()
	defer n.mu.Unlock()
	if now := time.Now(); now.Sub(n.lastHeartbeat) > freshFor {
		if n.staleSince.IsZero() {
			n.staleSince = now
		}
		deadline := n.staleSince.Add(staleGrace)
		if n.connections == 0 {
			deadline = n.staleSince.Add(roundTripTimeout)
		}
		ctx, cancel := context.WithDeadlineCause(context.Background(), deadline, errNoAnswer)
		defer cancel()
		if err := n.awaitHeartbeat(ctx, now.Add(-freshFor)); err != nil {
			return 0, err
		}
	}
	if len(parts) == 0 {
		return n.connections + n.all, nil
	}
	for _, part := range parts {
		revision += n.of(changeOf(part))
	}
	return n.connections + revision, nil
}

// CatchUp returns once [Store.Revision] shows every update that any process had
// finished when it was called. Concurrent callers share a round trip.
func (s *Store) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, freshFor+staleGrace, errNoAnswer)
	defer cancel()
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	return s.session.awaitHeartbeat(ctx, time.Now())
}

// awaitHeartbeat waits for the answer to a heartbeat that was sent after the given time. The
// caller holds s.mu.
func (s *session) awaitHeartbeat(ctx context.Context, after time.Time) error {
	for s.requestHeartbeat(); !s.lastHeartbeat.After(after); {
		if s.err != nil {
			return s.err
		}
		if err := s.waitForChange(ctx); err != nil {
			return err
		}
	}
	return nil
}

// payload is the text of a change's notification. The notification for a released lock has none.
func (c change) payload(author string) string {
	return author + " " + strconv.Itoa(int(c.slot)) + " " + c.table
}

func (s *session) onNotification(_ *pgconn.PgConn, n *pgconn.Notification) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch author, rest, changed := strings.Cut(n.Payload, " "); {
	case !changed && s.waiting():
		s.endPause()
	case changed && author != s.own:
		number, table, _ := strings.Cut(rest, " ")
		slot, _ := strconv.ParseUint(number, 10, 16)
		s.count(change{table, uint16(slot)})
	}
}

func (s *session) author() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.own
}

// countOwnUpdate counts this process's update at once. If its commit failed it may still take
// effect, so the tag is replaced and its notifications count too.
func (s *session) countOwnUpdate(written map[change]bool, committed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !committed {
		s.own = rand.Text()
	}
	for c, effective := range written {
		if effective || !committed {
			s.count(c)
		}
	}
}
