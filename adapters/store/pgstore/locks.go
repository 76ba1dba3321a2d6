package pgstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"github.com/toolgate/toolgate/ports"
)

// reclaimWait is how long a process that has connected again takes no new lock,
// so that after the database's restart each holder gets its own back first.
const reclaimWait = 2 * time.Second

// claim is this process's wish for an advisory lock. All are held by the one
// session, so neither a holder nor a waiter occupies a connection.
type claim struct {
	key     int64
	granted bool
	// depose ends a leader's work. A claim without it is taken again if it is lost.
	depose context.CancelCauseFunc
}

func lockKey(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return asBigint(sum[:])
}

// Lock implements [ports.Locks]. It fails while the database cannot be reached.
func (s *Store) Lock(ctx context.Context, name string) (unlock func(), err error) {
	return s.session.take(ctx, &claim{key: lockKey(name)})
}

// termKey is the context key for the lock that only one term of one leader ever holds.
type termKey struct{}

// Lead implements [ports.Locks]. It waits on while the database cannot be reached.
func (s *Store) Lead(ctx context.Context, name string, work func(context.Context) error) error {
	ctx, depose := context.WithCancelCause(ctx)
	defer depose(nil)
	term := lockKey(rand.Text())
	for _, key := range []int64{lockKey(name), term} {
		unlock, err := s.session.take(ctx, &claim{key: key, depose: depose})
		if err != nil {
			return err
		}
		defer unlock()
	}
	// An update that the last leader had under way ends before this one reads.
	if err := s.Update(ctx, func(ports.Tx) error { return nil }); err != nil {
		return err
	}
	err := work(context.WithValue(ctx, termKey{}, term))
	if cause := context.Cause(ctx); errors.Is(cause, errDeposed) {
		return cause
	}
	return err
}

// fence fails a leader's transaction if its term's lock is free for the taking.
func fence(ctx context.Context) []statement {
	term, leading := ctx.Value(termKey{}).(int64)
	if !leading {
		return nil
	}
	return []statement{sql(`select toolgate.deposed() where pg_try_advisory_xact_lock_shared($1)`, bigint(term))}
}

func (s *session) take(ctx context.Context, c *claim) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for err = context.Cause(ctx); err == nil && !c.granted; {
		if s.claims[c.key] == nil { // the database would grant one session the same lock twice
			s.claims[c.key] = c
			s.wake()
		}
		if err = s.err; err == nil || c.depose != nil && !errors.Is(err, errClosed) {
			err = s.await(ctx)
		}
	}
	if err != nil {
		s.drop(c)
		return nil, err
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drop(c)
	}), nil
}

func (s *session) drop(c *claim) {
	if s.claims[c.key] == c {
		delete(s.claims, c.key)
		s.wake()
		s.announce()
	}
}

func (s *session) waiting() bool {
	for _, c := range s.claims {
		if !c.granted {
			return true
		}
	}
	return false
}

// reconcile returns the statements that make the locks held those claimed. The
// last of them try for the claims returned.
func (s *session) reconcile(held map[int64]*claim, now time.Time) (tried []*claim, statements []statement) {
	for key, c := range held {
		if s.claims[key] != c {
			delete(held, key)
			statements = append(statements, sql(`select pg_advisory_unlock($1), pg_notify('`+channel+`', '')`, bigint(key)))
		}
	}
	for key, c := range s.claims {
		fresh, reclaimed := !c.granted && now.After(s.reopens), c.granted && c.depose == nil
		if held[key] == nil && (fresh || reclaimed) {
			tried = append(tried, c)
			statements = append(statements, sql(`select pg_try_advisory_lock($1)`, bigint(key)))
		}
	}
	return tried, statements
}
