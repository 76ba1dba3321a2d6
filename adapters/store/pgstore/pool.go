package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	maxReaders = 8

	connectWait = 5 * time.Second
	// maxSilence is how long the database lets a silent process keep a lock.
	maxSilence = 5 * time.Second
	// lockWait is how long the database lets a statement wait for a lock.
	lockWait = 15 * time.Second
	// answerWait is how long a round trip may take.
	answerWait = lockWait + time.Second
)

// turns bounds the connections that one kind of work has. Reading, writing and
// auditing each have their own, so none can wait for a connection that another,
// which waits for it, holds.
type turns chan struct{}

// pool keeps the connections that are not in use.
type pool struct {
	config   *pgconn.Config
	unusable error // why there is no config
	options  Options
	// keepsSessions is set once [pool.checkPooler] has passed, until the database is lost.
	keepsSessions atomic.Bool

	mu     sync.Mutex
	idle   []*conn
	closed bool
}

// use lends work a connection on which the first statements have run. They are
// tried again if an idle connection turns out to be dead, so they must be safe to repeat.
func (p *pool) use(ctx context.Context, kind turns, first []statement, work func(*conn, []rows) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case kind <- struct{}{}:
		defer func() { <-kind }()
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(answerWait):
		return errBusy
	}
	for {
		c, reused, err := p.get(ctx)
		if err != nil {
			return err
		}
		results, err := c.run(ctx, answerWait, first...)
		if err == nil {
			defer p.put(c)
			return work(c, results)
		}
		if !reused || ctx.Err() != nil || errors.Is(err, errBusy) || errors.Is(err, errSilent) {
			return err
		}
	}
}

func (p *pool) get(ctx context.Context) (c *conn, reused bool, err error) {
	p.mu.Lock()
	closed := p.closed
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	switch {
	case closed:
		return nil, false, errClosed
	case c != nil:
		return c, true, nil
	}
	c, err = p.connect(ctx, nil)
	return c, false, err
}

// put rolls back whatever was left open.
func (p *pool) put(c *conn) {
	if !c.IsClosed() && c.TxStatus() != 'I' {
		_, _ = c.run(context.Background(), maxSilence, sql(`rollback`)) // closing does it too
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.IsClosed() || c.bare || p.closed {
		c.close()
	} else {
		p.idle = append(p.idle, c)
	}
}

// drain drops the idle connections, which may lead to a machine that is gone.
func (p *pool) drain() {
	p.keepsSessions.Store(false)
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, c := range idle {
		c.close()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.drain()
}

func (p *pool) connect(ctx context.Context, notified pgconn.NotificationHandler) (*conn, error) {
	if p.unusable != nil {
		return nil, fmt.Errorf("%w. It is TOOLGATE_STORE_URL, or else url under [store] in config.toml", p.unusable)
	}
	config := p.config.Copy()
	config.OnNotification = notified
	opened, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), explain(err))
	}
	c := &conn{PgConn: opened, prepared: map[string]string{}}
	if err = p.checkPooler(ctx, opened); err == nil {
		err = c.enter(ctx, p.options)
	}
	if err != nil {
		c.close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return c, nil
}
