package pgstore

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

var errSharedSessions = errors.New("the store's URL leads to a pooler in transaction or statement mode, where locks and notifications do not work: " +
	"set pool_mode = session for this database in PgBouncer, or connect to PostgreSQL directly")

// checkPooler refuses a pooler that does not keep a connection in one session.
// No pooler tells its mode, so two connections take turns to ask which session
// they are in. This comes before any setting that the pooler's other clients would inherit.
func (p *pool) checkPooler(ctx context.Context, first *pgconn.PgConn) error {
	if p.keepsSessions.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*connectWait)
	defer cancel()
	own, err := sessionOf(ctx, first)
	if err != nil {
		return explain(err)
	}
	if direct := strings.HasPrefix(own, strconv.FormatUint(uint64(first.PID()), 10)+" "); !direct { // a pooler makes its own process ids up
		second, err := pgconn.ConnectConfig(ctx, p.config)
		if err != nil {
			return explain(err)
		}
		defer (&conn{PgConn: second}).close()
		for _, c := range []*pgconn.PgConn{first, second, first, second, second, first} {
			session, err := sessionOf(ctx, c)
			if err != nil {
				return explain(err)
			}
			if (session == own) != (c == first) {
				return errSharedSessions
			}
		}
	}
	p.keepsSessions.Store(true)
	return nil
}

// sessionOf names a connection's session. It first makes a setting that nothing
// reads, for a proxy that keeps a session once it has one.
func sessionOf(ctx context.Context, c *pgconn.PgConn) (string, error) {
	results, err := c.Exec(ctx, `set toolgate.session = on; select pg_backend_pid() || ' ' || extract(epoch from pg_postmaster_start_time())`).ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[1].Rows[0][0]), nil
}

// explainPooler words an error of PgBouncer's own. All have one code, and their texts may name the user or the database.
func explainPooler(message string) error {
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
