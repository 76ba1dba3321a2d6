package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"
)

const (
	maxReaders = 8

	connectTimeout = 5 * time.Second
	// idleLimit is how long the database lets a process that sends nothing keep a lock.
	idleLimit = 5 * time.Second
	// lockTimeout is how long the database lets a statement wait for a lock.
	lockTimeout = 15 * time.Second
	// roundTripTimeout is how long a round trip may take.
	roundTripTimeout = lockTimeout + time.Second
)

// quota limits the connections that one kind of work holds at a time. Reading,
// writing and auditing each have their own, because an update may append to the
// audit log and must never wait for a connection that other updates have taken.
type quota chan struct{}

// pool has the connections for transactions and the audit log.
type pool struct {
	conns                      *puddle.Pool[*conn]
	readers, writers, auditors quota

	config    *pgconn.Config
	configErr error // why there is no config
	options   Options
	// poolerChecked is set once [pool.checkPooler] has passed, until the database is lost.
	poolerChecked atomic.Bool
}

func newPool(url string, options Options) *pool {
	// A process has only one writer, so that if it freezes it delays the others only once.
	p := &pool{options: options, readers: make(quota, maxReaders), writers: make(quota, 1), auditors: make(quota, 1)}
	p.config, p.configErr = parse(url)
	p.conns, _ = puddle.NewPool(&puddle.Config[*conn]{ // fails only for a size below 1
		Constructor: func(ctx context.Context) (*conn, error) { return p.connect(ctx, nil) },
		Destructor:  (*conn).close,
		MaxSize:     int32(cap(p.readers) + cap(p.writers) + cap(p.auditors)),
	})
	return p
}

// withConn calls work with a connection on which the first statements have run. They are
// tried again if an idle connection turns out to be dead, so they must be safe to repeat.
func (p *pool) withConn(ctx context.Context, kind quota, first []statement, work func(*conn, []rows) error) error {
	select {
	case kind <- struct{}{}:
		defer func() { <-kind }()
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(roundTripTimeout):
		return errBusy
	}
	for began := time.Now(); ; {
		acquired, err := p.conns.Acquire(ctx)
		if errors.Is(err, puddle.ErrClosedPool) {
			return errClosed
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		results, err := acquired.Value().run(ctx, roundTripTimeout, first...)
		if err == nil {
			defer releaseConn(acquired)
			return work(acquired.Value(), results)
		}
		wasIdle := acquired.CreationTime().Before(began)
		acquired.Destroy()
		if !wasIdle || ctx.Err() != nil || errors.Is(err, errBusy) || errors.Is(err, errNoAnswer) {
			return err
		}
	}
}

// releaseConn rolls back a transaction that was left open, and gives the connection back.
func releaseConn(acquired *puddle.Resource[*conn]) {
	c := acquired.Value()
	if !c.IsClosed() && c.TxStatus() != 'I' {
		_, _ = c.run(context.Background(), idleLimit, sql(`rollback`)) // a failure closes the connection, which also rolls back
	}
	if c.IsClosed() || c.noSchema {
		acquired.Destroy()
	} else {
		acquired.Release()
	}
}

// reset discards the connections, because they may lead to a machine that is gone.
func (p *pool) reset() {
	p.poolerChecked.Store(false)
	p.conns.Reset()
}

func (p *pool) connect(ctx context.Context, notified pgconn.NotificationHandler) (*conn, error) {
	if p.configErr != nil {
		return nil, fmt.Errorf("%w. It is TOOLGATE_STORE_URL, or else url under [store] in config.toml", p.configErr)
	}
	config := p.config.Copy()
	config.OnNotification = notified
	opened, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), translate(err))
	}
	c := &conn{PgConn: opened, prepared: map[string]string{}}
	if err = p.checkPooler(ctx, opened); err == nil {
		err = c.prepareSchema(ctx, p.options)
	}
	if err != nil {
		c.close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return c, nil
}

var errSharedSessions = errors.New("the store's URL leads to a pooler in transaction or statement mode, where locks and notifications do not work: " +
	"set pool_mode = session for this database in PgBouncer, or connect to PostgreSQL directly")

// checkPooler refuses a pooler that does not keep each connection in a session of its own. No
// pooler reports its mode, so two connections alternately ask which session they are in. This runs
// before any setting is made, because the pooler's other clients would inherit it.
func (p *pool) checkPooler(ctx context.Context, first *pgconn.PgConn) error {
	if p.poolerChecked.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	own, err := sessionOf(ctx, first)
	if err != nil {
		return translate(err)
	}
	if direct := strings.HasPrefix(own, strconv.FormatUint(uint64(first.PID()), 10)+" "); !direct { // a pooler invents process ids
		second, err := pgconn.ConnectConfig(ctx, p.config)
		if err != nil {
			return translate(err)
		}
		defer (&conn{PgConn: second}).close()
		for _, c := range []*pgconn.PgConn{first, second, first, second, second, first} {
			session, err := sessionOf(ctx, c)
			if err != nil {
				return translate(err)
			}
			if (session == own) != (c == first) {
				return errSharedSessions
			}
		}
	}
	p.poolerChecked.Store(true)
	return nil
}

// sessionOf identifies a connection's session. It first sets an unused variable, because some
// proxies pin a connection to a session only after a SET.
func sessionOf(ctx context.Context, c *pgconn.PgConn) (string, error) {
	results, err := c.Exec(ctx, `set toolgate.session = on; select pg_backend_pid() || ' ' || extract(epoch from pg_postmaster_start_time())`).ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[1].Rows[0][0]), nil
}

// translatePoolerError replaces an error from PgBouncer itself. They all have the same code, and
// their texts may name the user or the database.
func translatePoolerError(message string) error {
	switch {
	case strings.Contains(message, "authentication failed"), strings.Contains(message, "no such user"):
		return errors.New("the store's pooler refused the user or the password: check the store's URL, and the pooler's auth_file")
	case strings.Contains(message, "no such database"):
		return errors.New("the store's pooler does not know that database: check the store's URL, and the pooler's [databases]")
	case strings.Contains(message, "unsupported startup parameter"):
		return errors.New("the store's pooler refused an option in the store's URL: leave it out, or list it in the pooler's ignore_startup_parameters")
	}
	return unreachable("its pooler has no connection to give, and the pooler's log says why")
}
