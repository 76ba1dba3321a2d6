package pgstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/ports"
)

// reclaimPeriod is how long a process takes no new lock after it has reconnected. That lets the
// previous holders take their locks back after the database has restarted.
const reclaimPeriod = 2 * time.Second

// lockRequest is an advisory lock that this process holds or waits for. The one session holds all
// of them, so neither holding nor waiting occupies a connection.
type lockRequest struct {
	key     int64
	granted bool
	// stopLeader ends a leader's work when its lock is lost. Any other lock is taken again
	// instead.
	stopLeader context.CancelCauseFunc
}

func lockKey(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return asBigint(sum[:])
}

// Lock implements [ports.Locks]. It fails while the database cannot be reached.
func (s *Store) Lock(ctx context.Context, name string) (unlock func(), err error) {
	return s.session.acquire(ctx, &lockRequest{key: lockKey(name)})
}

// termKey is the context key for a second lock that a leader holds. Its name is random, so nobody
// else ever takes it, and it is free only if this leader's session was lost.
type termKey struct{}

// Lead implements [ports.Locks]. It keeps waiting while the database cannot be reached.
func (s *Store) Lead(ctx context.Context, name string, work func(context.Context) error) error {
	ctx, stopLeader := context.WithCancelCause(ctx)
	defer stopLeader(nil)
	term := lockKey(rand.Text())
	for _, key := range []int64{lockKey(name), term} {
		unlock, err := s.session.acquire(ctx, &lockRequest{key: key, stopLeader: stopLeader})
		if err != nil {
			return err
		}
		defer unlock()
	}
	// This empty update waits for any update that the previous leader still has under way.
	if err := s.Update(ctx, func(ports.Tx) error { return nil }); err != nil {
		return err
	}
	err := work(context.WithValue(ctx, termKey{}, term))
	if cause := context.Cause(ctx); errors.Is(cause, errLostLeadership) {
		return cause
	}
	return err
}

// fence returns a statement that fails a leader's transaction if it no longer holds its term's
// lock.
func fence(ctx context.Context) []statement {
	term, leading := ctx.Value(termKey{}).(int64)
	if !leading {
		return nil
	}
	return []statement{sql(`select toolgate.deposed() where pg_try_advisory_xact_lock_shared($1)`, bigint(term))}
}

func (s *session) acquire(ctx context.Context, c *lockRequest) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for err = context.Cause(ctx); err == nil && !c.granted; {
		if s.requests[c.key] == nil { // the database would grant one session the same lock twice
			s.requests[c.key] = c
			s.requestHeartbeat()
		}
		if err = s.err; err == nil || c.stopLeader != nil && !errors.Is(err, errClosed) {
			err = s.waitForChange(ctx)
		}
	}
	if err != nil {
		s.withdraw(c)
		return nil, err
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.withdraw(c)
	}), nil
}

func (s *session) withdraw(c *lockRequest) {
	if s.requests[c.key] == c {
		delete(s.requests, c.key)
		s.requestHeartbeat()
		s.broadcast()
	}
}

func (s *session) waiting() bool {
	for _, c := range s.requests {
		if !c.granted {
			return true
		}
	}
	return false
}

// reconcile returns the statements that release the locks which are no longer requested, followed
// by one for each request in tried, which tries to take its lock.
func (s *session) reconcile(held map[int64]*lockRequest, now time.Time) (tried []*lockRequest, statements []statement) {
	for key, c := range held {
		if s.requests[key] != c {
			delete(held, key)
			statements = append(statements, sql(`select pg_advisory_unlock($1), pg_notify('`+channel+`', '')`, bigint(key)))
		}
	}
	for key, c := range s.requests {
		fresh, reclaimed := !c.granted && now.After(s.locksResume), c.granted && c.stopLeader == nil
		if held[key] == nil && (fresh || reclaimed) {
			tried = append(tried, c)
			statements = append(statements, sql(`select pg_try_advisory_lock($1)`, bigint(key)))
		}
	}
	return tried, statements
}

// RunFolders lets every machine see which runs are alive: a run holds a lock for as long as it has
// its folder.
func (s *Store) RunFolders(local ports.RunFolders) ports.SharedRunFolders {
	return runFolders{local, s}
}

type runFolders struct {
	ports.RunFolders
	store *Store
}

type runFolder struct {
	ports.RunFolder
	unlock func()
}

func runLock(id string) string { return "run/" + id }

func (f runFolders) Create(ctx context.Context, id string) (ports.RunFolder, error) {
	unlock, err := f.store.Lock(ctx, runLock(id))
	if err != nil {
		return nil, err
	}
	folder, err := f.RunFolders.Create(ctx, id)
	if err != nil {
		unlock()
		return nil, err
	}
	return runFolder{folder, unlock}, nil
}

func (f runFolder) Remove() error {
	defer f.unlock()
	return f.RunFolder.Remove()
}

// Alive checks a free lock a second time, because its holder may be reconnecting.
func (f runFolders) Alive(ctx context.Context, ids []string) (alive []string, err error) {
	for _, pause := range []time.Duration{0, reclaimPeriod} {
		var probes []statement
		for _, id := range ids {
			probes = append(probes, sql(`select not pg_try_advisory_xact_lock_shared($1)`, bigint(lockKey(runLock(id)))))
		}
		retry.Sleep(ctx, pause)
		err = f.store.pool.withConn(ctx, f.store.pool.readers, probes, func(_ *conn, held []rows) error {
			for i, id := range ids {
				if held[i].isTrue() && !slices.Contains(alive, id) {
					alive = append(alive, id)
				}
			}
			return nil
		})
		if err != nil || len(alive) == len(ids) {
			break
		}
	}
	return alive, err
}
