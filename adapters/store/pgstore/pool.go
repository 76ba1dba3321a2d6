package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"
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

// quota limits the connections that one kind of work holds at a time. Reading,
// writing and auditing each have their own, because an update may append to the
// audit log and must never wait for a connection that other updates have taken.
type quota chan struct{}

// pool has the connections for transactions and the audit log.
type pool struct {
	conns                      *puddle.Pool[*conn]
	readers, writers, auditors quota

	config   *pgconn.Config
	unusable error // why there is no config
	options  Options
	// keepsSessions is set once [pool.checkPooler] has passed, until the database is lost.
	keepsSessions atomic.Bool
}

func newPool(url string, options Options) *pool {
	// A process has only one writer, so that if it freezes it delays the others only once.
	p := &pool{options: options, readers: make(quota, maxReaders), writers: make(quota, 1), auditors: make(quota, 1)}
	p.config, p.unusable = parse(url)
	p.conns, _ = puddle.NewPool(&puddle.Config[*conn]{ // fails only for a size below 1
		Constructor: func(ctx context.Context) (*conn, error) { return p.connect(ctx, nil) },
		Destructor:  (*conn).close,
		MaxSize:     int32(cap(p.readers) + cap(p.writers) + cap(p.auditors)),
	})
	return p
}

// use calls work with a connection on which the first statements have run. They are
// tried again if an idle connection turns out to be dead, so they must be safe to repeat.
func (p *pool) use(ctx context.Context, kind quota, first []statement, work func(*conn, []rows) error) error {
	select {
	case kind <- struct{}{}:
		defer func() { <-kind }()
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(answerWait):
		return errBusy
	}
	for began := time.Now(); ; {
		acquired, err := p.conns.Acquire(ctx)
		if errors.Is(err, puddle.ErrClosedPool) {
			return errClosed
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		results, err := acquired.Value().run(ctx, answerWait, first...)
		if err == nil {
			defer releaseConn(acquired)
			return work(acquired.Value(), results)
		}
		wasIdle := acquired.CreationTime().Before(began)
		acquired.Destroy()
		if !wasIdle || ctx.Err() != nil || errors.Is(err, errBusy) || errors.Is(err, errSilent) {
			return err
		}
	}
}

// releaseConn rolls back a transaction that was left open, and gives the connection back.
func releaseConn(acquired *puddle.Resource[*conn]) {
	c := acquired.Value()
	if !c.IsClosed() && c.TxStatus() != 'I' {
		_, _ = c.run(context.Background(), maxSilence, sql(`rollback`)) // a failure closes the connection, which also rolls back
	}
	if c.IsClosed() || c.bare {
		acquired.Destroy()
	} else {
		acquired.Release()
	}
}

// reset discards the connections, because they may lead to a machine that is gone.
func (p *pool) reset() {
	p.keepsSessions.Store(false)
	p.conns.Reset()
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
