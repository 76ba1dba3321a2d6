package pgstore

import (
	"context"
	"crypto/rand"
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

// revisions counts the changes that this process has noticed.
type revisions struct {
	// own marks the notifications of updates that were counted when they committed.
	own    string
	tables map[string]uint64
	all    uint64
	// connections counts for every table, since notifications may have been missed.
	connections uint64
}

func (r *revisions) count(table string) {
	r.tables[table]++
	r.all++
}

// Revision implements [ports.Store] from memory. It fails once the database has
// not been heard for a second and a half, and trusts nothing after the first second.
func (s *Store) Revision(tables ...string) (revision uint64, err error) {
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
	if len(tables) == 0 {
		return n.connections + n.all, nil
	}
	for _, table := range tables {
		revision += n.tables[table]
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

// notified takes "AUTHOR TABLE" for a change, and nothing for a lock's release.
func (s *session) notified(_ *pgconn.PgConn, n *pgconn.Notification) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch author, table, change := strings.Cut(n.Payload, " "); {
	case !change && s.waiting():
		s.hurry()
	case change && author != s.own:
		s.count(table)
	}
}

func (s *session) author() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.own
}

// wrote counts this process's own update at once. One whose commit failed may
// have taken effect, or may yet, so its notifications must count too.
func (s *session) wrote(tables map[string]bool, committed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !committed {
		s.own = rand.Text()
	}
	for table, changed := range tables {
		if changed || !committed {
			s.count(table)
		}
	}
}
