package pgstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/ports"
)

const (
	followInterval = 200 * time.Millisecond
	// maxRowsSearched bounds the rows that one statement searches, however few of them match.
	maxRowsSearched = 50_000

	logTable, headTable = "toolgate.audit", "toolgate.audit_head"
)

// extent is the log at one moment: the rows whose place is at least first and less than end. Rows
// are only ever appended, so they can be read without a transaction that lasts.
type extent struct {
	marker     []byte
	first, end int64
}

func (l *AuditLog) query(ctx context.Context, query statement) (found rows, err error) {
	err = l.pool.withConn(ctx, l.pool.readers, []statement{query}, func(_ *conn, results []rows) error {
		found = results[0]
		return nil
	})
	return found, err
}

func (l *AuditLog) currentExtent(ctx context.Context) (e extent, err error) {
	found, err := l.query(ctx, sql(`select (select marker from toolgate.audit_head), coalesce(min(place), 1), coalesce(max(place), 0) + 1 from toolgate.audit`))
	for _, row := range found {
		e = extent{row[0], asBigint(row[1]), asBigint(row[2])}
	}
	return e, err
}

// walk visits the rows that contain all the substrings, until visit returns false.
func (l *AuditLog) walk(ctx context.Context, e extent, order string, substrings [][]byte, visit func(place int64, line []byte) bool) error {
	page := `select place, line from toolgate.audit where place >= $1 and place < $2
		and not exists (select from unnest($3::bytea[]) wanted where position(wanted in line) = 0) order by place ` + order + ` limit $4`
	for limit := firstPage; e.first < e.end; limit = min(4*limit, lastPage) {
		from, to := e.first, min(e.first+maxRowsSearched, e.end)
		if order == "desc" {
			from, to = max(e.first, e.end-maxRowsSearched), e.end
		}
		found, err := l.query(ctx, sql(page, bigint(from), bigint(to), byteaArray(substrings), bigint(int64(limit))))
		if err != nil {
			return err
		}
		for _, row := range found {
			if !visit(asBigint(row[0]), row[1]) {
				return nil
			}
		}
		if len(found) == limit {
			from = asBigint(found[limit-1][0])
			to = from + 1
		}
		if order == "desc" {
			e.end = from
		} else {
			e.first = to
		}
	}
	return nil
}

// Records implements [ports.AuditTrail]. It needs no key, and skips rows that are not records.
func (l *AuditLog) Records(ctx context.Context, filter audit.Filter, last int) iter.Seq2[audit.Record, error] {
	return l.read(ctx, filter, last, false)
}

// Follow is like [AuditLog.Records], then yields new records until ctx ends. It continues after an
// outage.
func (l *AuditLog) Follow(ctx context.Context, filter audit.Filter, last int) iter.Seq2[audit.Record, error] {
	return l.read(ctx, filter, last, true)
}

func (l *AuditLog) read(ctx context.Context, filter audit.Filter, last int, follow bool) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		r := reader{log: l, filter: filter, yield: yield, wanted: true}
		var err error
		if r.next, err = l.findLast(ctx, filter, last); err == nil {
			err = r.readNew(ctx)
		}
		for follow && r.wanted && err == nil && retry.Sleep(ctx, followInterval) {
			if err = r.readNew(ctx); errors.Is(err, ports.ErrUnreachable) || ctx.Err() != nil {
				err = nil
			}
		}
		if r.wanted && err != nil {
			yield(audit.Record{}, fmt.Errorf("read the audit log: %w", err))
		}
	}
}

type reader struct {
	log    *AuditLog
	filter audit.Filter
	yield  func(audit.Record, error) bool
	wanted bool
	next   int64 // the first place that has not been read
}

// readNew yields the records that were added since its last call.
func (r *reader) readNew(ctx context.Context) error {
	e, err := r.log.currentExtent(ctx)
	if err != nil {
		return err
	}
	e.first = max(e.first, r.next)
	err = r.log.walk(ctx, e, "asc", chain.Substrings(r.filter), func(place int64, line []byte) bool {
		r.next = place + 1
		if record, matches := chain.Match(line, r.filter); matches {
			r.wanted = r.yield(record, nil)
		}
		return r.wanted
	})
	if err == nil {
		r.next = max(r.next, e.end)
	}
	return err
}

// findLast counts back to the place of the first record wanted, so that nothing is held in memory.
func (l *AuditLog) findLast(ctx context.Context, filter audit.Filter, last int) (first int64, err error) {
	if last <= 0 {
		return 0, nil
	}
	e, err := l.currentExtent(ctx)
	if first = e.end; err == nil {
		err = l.walk(ctx, e, "desc", chain.Substrings(filter), func(place int64, line []byte) bool {
			if _, matches := chain.Match(line, filter); matches {
				first, last = place, last-1
			}
			return last > 0
		})
	}
	return first, err
}

// Verify implements [ports.AuditTrail]. A finding's line is its row's place.
func (l *AuditLog) Verify(ctx context.Context) (report audit.Report, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("verify the audit log: %w", err)
		}
	}()
	e, err := l.currentExtent(ctx)
	if err != nil || len(e.marker) == 0 && e.first == e.end { // nothing was ever written, so there may be no key either
		return report, err
	}
	signer, err := chain.New(l.key)
	if err != nil {
		return report, err
	}
	v := signer.Verifier(e.marker)
	if err := l.walk(ctx, e, "asc", nil, func(place int64, line []byte) bool { v.Visit(logTable, int(place), line); return true }); err != nil {
		return report, err
	}
	return v.Report(logTable, int(e.end), headTable), nil
}

// Export implements [ports.AuditArchive].
func (l *AuditLog) Export(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		e, err := l.currentExtent(ctx)
		if err == nil && yield(e.marker, nil) {
			err = l.walk(ctx, e, "asc", nil, func(_ int64, line []byte) bool { return yield(line, nil) })
		}
		if err != nil {
			yield(nil, fmt.Errorf("read the audit log: %w", err))
		}
	}
}

// Import implements [ports.AuditArchive], in one transaction.
func (l *AuditLog) Import(ctx context.Context, pieces iter.Seq2[[]byte, error]) error {
	// The marker's whole table is locked first. A writer that waited only for its row would
	// meanwhile hold a lock on the log's table, and deadlock with the truncate.
	begin := []statement{sql(`begin`), limitIdleTime(lockTimeout), sql(`lock toolgate.audit_head in exclusive mode`), lockHead(), sql(`truncate toolgate.audit`)}
	err := l.pool.withConn(ctx, l.pool.auditors, begin, func(c *conn, _ []rows) error {
		var (
			marker []byte
			lines  [][]byte
		)
		send := func(more ...statement) error {
			add := sql(`insert into toolgate.audit (line) select line from unnest($1::bytea[]) with ordinality as lines (line, n) order by n`, byteaArray(lines))
			lines = nil
			_, err := c.run(ctx, roundTripTimeout, append([]statement{add}, more...)...)
			return err
		}
		for piece, err := range pieces {
			if marker == nil {
				marker = bytea(piece)
			} else if lines = append(lines, bytea(piece)); err == nil && len(lines) == lastPage {
				err = send()
			}
			if err != nil {
				return err
			}
		}
		return send(sql(`update toolgate.audit_head set marker = $1, exact = false`, bytea(marker)), sql(`commit`))
	})
	if err != nil {
		return fmt.Errorf("replace the audit log: %w", err)
	}
	return nil
}
