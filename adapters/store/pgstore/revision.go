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
	// trustFor is how long after a beat a process believes what it remembers.
	trustFor = time.Second
	// doubtFor is how long callers then wait for a late beat, before they are refused.
	doubtFor = 500 * time.Millisecond
)

// change says which of a table's parts was written to. Parts share slots, so that
// neither a notification nor the memory for them grows with the keys.
type change struct {
	table string
	slot  uint16
}

// anySlot is that of a change that may be to any part.
const anySlot = 0

// changeOf takes a [ports.Partition].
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
	// own marks the notifications of updates that were counted when they committed.
	own    string
	all    uint64
	tables map[string]uint64
	// slots has the tables whose parts somebody has asked about.
	slots map[string]*[1 << 16]uint32
	// connections counts for every table, since notifications may have been missed.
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

// Revision implements [ports.Store] from memory. It fails once the database has
// not been heard for a second and a half, and trusts nothing after the first second.
func (s *Store) Revision(parts ...string) (revision uint64, err error) {
	n := s.session
	n.mu.Lock()
	defer n.mu.Unlock()
	if now := time.Now(); now.Sub(n.heard) > trustFor {
		if n.doubted.IsZero() {
			n.doubted = now
		}
		deadline := n.doubted.Add(doubtFor)
		if n.connections == 0 {
			deadline = n.doubted.Add(answerWait)
		}
		ctx, cancel := context.WithDeadlineCause(context.Background(), deadline, errSilent)
		defer cancel()
		if err := n.hear(ctx, now.Add(-trustFor)); err != nil {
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
	ctx, cancel := context.WithTimeoutCause(ctx, trustFor+doubtFor, errSilent)
	defer cancel()
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	return s.session.hear(ctx, time.Now())
}

// hear waits for the answer to a beat that began after a moment. It needs s.mu.
func (s *session) hear(ctx context.Context, after time.Time) error {
	for s.wake(); !s.heard.After(after); {
		if s.err != nil {
			return s.err
		}
		if err := s.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// notice is a change's notification. That of a lock's release is empty.
func (c change) notice(author string) string {
	return author + " " + strconv.Itoa(int(c.slot)) + " " + c.table
}

func (s *session) notified(_ *pgconn.PgConn, n *pgconn.Notification) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch author, rest, changed := strings.Cut(n.Payload, " "); {
	case !changed && s.waiting():
		s.hurry()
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

// wrote counts this process's own update at once. One whose commit failed may
// have taken effect, or may yet, so its notifications must count too.
func (s *session) wrote(written map[change]bool, committed bool) {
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
