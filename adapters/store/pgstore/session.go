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

	heartbeatInterval = 250 * time.Millisecond
	// heartbeatTimeout is shorter than idleLimit, so a leader stops before another can start.
	heartbeatTimeout = idleLimit - 4*heartbeatInterval
)

// session is a process's long-lived connection. Each heartbeat is one round trip, which also
// receives notifications and takes and releases the named locks.
type session struct {
	pool *pool

	mu            sync.Mutex
	stop          context.CancelFunc // nil until it is first needed
	done          chan struct{}
	endPause      context.CancelFunc // ends the pause between two heartbeats
	changed       chan struct{}      // closed and replaced after each heartbeat and each failure
	err           error              // why the last attempt to connect failed
	lastHeartbeat time.Time          // when the last answered heartbeat was sent; zero without a connection
	staleSince    time.Time          // when a caller first found lastHeartbeat too old

	revisions
	requests map[int64]*lockRequest
	// locksResume is when locks may be taken again, after the connection was lost.
	locksResume time.Time
}

func newSession(pool *pool) *session {
	return &session{
		pool: pool, changed: make(chan struct{}), endPause: func() {}, requests: map[int64]*lockRequest{},
		revisions: revisions{own: rand.Text(), tables: map[string]uint64{}, slots: map[string]*[1 << 16]uint32{}},
	}
}

// requestHeartbeat starts the session if necessary, and has it send a heartbeat now. The caller
// holds s.mu, as for waitForChange and broadcast.
func (s *session) requestHeartbeat() {
	if s.stop == nil {
		var ctx context.Context
		ctx, s.stop = context.WithCancel(context.Background())
		s.done = make(chan struct{})
		go s.run(ctx)
	}
	s.endPause()
}

// waitForChange releases s.mu until the next broadcast, or until ctx ends.
func (s *session) waitForChange(ctx context.Context) error {
	changed := s.changed
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *session) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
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
	s.disconnected(errClosed)
}

func (s *session) run(ctx context.Context) {
	defer close(s.done)
	for again := false; ctx.Err() == nil; again = true {
		began := time.Now()
		c, err := s.connect(ctx)
		if err == nil {
			err = s.runHeartbeats(ctx, c, again)
			c.close()
			if time.Since(began) > heartbeatInterval {
				err = nil // the connection worked for a while, so callers wait for one more attempt
			}
		}
		s.disconnected(err)
		s.pool.reset()
		retry.Sleep(ctx, time.Until(began.Add(heartbeatInterval)))
	}
}

func (s *session) connect(ctx context.Context) (*conn, error) {
	c, err := s.pool.connect(ctx, s.onNotification)
	if err == nil {
		_, err = c.run(ctx, heartbeatTimeout, sql(`listen `+channel), sql(fmt.Sprint(`set idle_session_timeout = `, idleLimit.Milliseconds())))
	}
	return c, err
}

// runHeartbeats sends heartbeats until the connection fails.
func (s *session) runHeartbeats(ctx context.Context, c *conn, again bool) error {
	s.mu.Lock()
	s.connections++
	if again {
		s.locksResume = time.Now().Add(reclaimPeriod)
	}
	s.mu.Unlock()
	for held := map[int64]*lockRequest{}; ; {
		pause, endPause := context.WithTimeout(ctx, heartbeatInterval)
		err := s.heartbeat(ctx, c, held, endPause)
		for err == nil && pause.Err() == nil {
			if failure := c.WaitForNotification(pause); failure != nil && c.IsClosed() {
				err = translate(failure)
			}
		}
		if endPause(); err != nil {
			return err
		}
	}
}

func (s *session) heartbeat(ctx context.Context, c *conn, held map[int64]*lockRequest, endPause context.CancelFunc) error {
	s.mu.Lock()
	began := time.Now()
	s.endPause = endPause
	tried, statements := s.reconcile(held, began)
	s.mu.Unlock()

	results, err := c.run(ctx, heartbeatTimeout, append(statements, sql(`select`))...)
	if err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, request := range tried {
		if results[len(statements)-len(tried)+i].isTrue() {
			held[request.key], request.granted = request, true
		}
	}
	s.lastHeartbeat, s.staleSince, s.err = began, time.Time{}, nil
	s.broadcast()
	return nil
}

// disconnected records that the connection is lost, and every lock with it.
func (s *session) disconnected(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastHeartbeat, s.err = time.Time{}, err
	for _, request := range s.requests {
		if request.granted && request.stopLeader != nil {
			request.stopLeader(errLostLeadership)
		}
	}
	s.broadcast()
}
