package pgstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/retry"
)

const (
	channel = "toolgate"

	beatInterval = 250 * time.Millisecond
	// beatWait is under maxSilence, so a leader stops before another can start.
	beatWait = maxSilence - 4*beatInterval
)

// session is a process's lasting connection. Each beat is one round trip that
// brings in the notifications, and takes and releases the named locks.
type session struct {
	pool *pool

	mu      sync.Mutex
	stop    context.CancelFunc // nil until it is first needed
	done    chan struct{}
	hurry   context.CancelFunc // ends the pause between two beats
	news    chan struct{}      // closed and replaced after each beat and each failure
	err     error              // why the last try to connect failed
	heard   time.Time          // when the last beat that was answered began; zero without a connection
	doubted time.Time          // when somebody first found that too long ago

	revisions
	claims map[int64]*claim
	// reopens is when locks may be taken again, after the connection was lost.
	reopens time.Time
}

func newSession(pool *pool) *session {
	return &session{
		pool: pool, news: make(chan struct{}), hurry: func() {}, claims: map[int64]*claim{},
		revisions: revisions{own: rand.Text(), tables: map[string]uint64{}, slots: map[string]*[1 << 16]uint32{}},
	}
}

// wake asks for a beat now. Like await and announce, it needs s.mu.
func (s *session) wake() {
	if s.stop == nil {
		var ctx context.Context
		ctx, s.stop = context.WithCancel(context.Background())
		s.done = make(chan struct{})
		go s.run(ctx)
	}
	s.hurry()
}

// await lets go of s.mu until there is news or ctx ends.
func (s *session) await(ctx context.Context) error {
	news := s.news
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-news:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *session) announce() {
	close(s.news)
	s.news = make(chan struct{})
}

func (s *session) close() {
	s.mu.Lock()
	stop, done := s.stop, s.done
	s.stop = func() {}
	s.mu.Unlock()
	if done != nil {
		stop()
		<-done
	}
	s.lose(errClosed)
}

func (s *session) run(ctx context.Context) {
	defer close(s.done)
	for again := false; ctx.Err() == nil; again = true {
		began := time.Now()
		c, err := s.connect(ctx)
		if err == nil {
			err = s.keep(ctx, c, again)
			c.close()
			if time.Since(began) > beatInterval {
				err = nil // it worked for a while, so callers may wait for one more try
			}
		}
		s.lose(err)
		s.pool.reset()
		retry.Sleep(ctx, time.Until(began.Add(beatInterval)))
	}
}

func (s *session) connect(ctx context.Context) (*conn, error) {
	c, err := s.pool.connect(ctx, s.notified)
	if err == nil {
		_, err = c.run(ctx, beatWait, sql(`listen `+channel), sql(fmt.Sprint(`set idle_session_timeout = `, maxSilence.Milliseconds())))
	}
	return c, err
}

// keep beats until the connection fails.
func (s *session) keep(ctx context.Context, c *conn, again bool) error {
	s.mu.Lock()
	s.connections++
	if again {
		s.reopens = time.Now().Add(reclaimWait)
	}
	s.mu.Unlock()
	for held := map[int64]*claim{}; ; {
		pause, hurry := context.WithTimeout(ctx, beatInterval)
		err := s.beat(ctx, c, held, hurry)
		for err == nil && pause.Err() == nil {
			if failure := c.WaitForNotification(pause); failure != nil && c.IsClosed() {
				err = explain(failure)
			}
		}
		if hurry(); err != nil {
			return err
		}
	}
}

func (s *session) beat(ctx context.Context, c *conn, held map[int64]*claim, hurry context.CancelFunc) error {
	s.mu.Lock()
	began := time.Now()
	s.hurry = hurry
	tried, statements := s.reconcile(held, began)
	s.mu.Unlock()

	results, err := c.run(ctx, beatWait, append(statements, sql(`select`))...)
	if err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, claim := range tried {
		if results[len(statements)-len(tried)+i].yes() {
			held[claim.key], claim.granted = claim, true
		}
	}
	s.heard, s.doubted, s.err = began, time.Time{}, nil
	s.announce()
	return nil
}

// lose notes that there is no connection, and with it no lock.
func (s *session) lose(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard, s.err = time.Time{}, err
	for _, claim := range s.claims {
		if claim.granted && claim.depose != nil {
			claim.depose(errDeposed)
		}
	}
	s.announce()
}
