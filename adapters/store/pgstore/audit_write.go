package pgstore

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	// appendTimeout is how long a call waits for its record to be written.
	appendTimeout = 10 * time.Second
	// headIdleLimit is how long a frozen process can block the audit log, and with it every call.
	headIdleLimit = 2 * time.Second
)

// AuditLog is a [ports.AuditTrail] and a [ports.AuditArchive]. It stores the same lines as the
// file log, one in each row. The marker of the log's end is in a row of its own, whose lock orders
// the writers.
//
// As with the file log, records reach the disk shortly after Append returns.
type AuditLog struct {
	pool *pool
	key  func() ([]byte, error)

	mu        sync.Mutex
	nextBatch *batch

	writing sync.Mutex
	chain   *chain.Chain
	tail    chain.Link
	// marker is the one that this process last wrote. While soleWriter is set, the process expects
	// it to be unchanged, which saves a round trip.
	marker     []byte
	soleWriter bool
}

// batch holds the records that arrived while the previous ones were being written.
type batch struct {
	records []audit.Record
	done    chan struct{}
	err     error
}

// AuditLog returns the log in the store's database. It calls key when first needed.
func (s *Store) AuditLog(key func() ([]byte, error)) *AuditLog {
	return &AuditLog{pool: s.pool, key: key}
}

// Close has nothing to finish, and leaves the connections to [Store.Close].
func (*AuditLog) Close() error { return nil }

// Append implements [ports.AuditLog]. Concurrent calls share one round trip, or
// two while another process is writing too.
func (l *AuditLog) Append(records ...audit.Record) error {
	if len(records) == 0 {
		return nil
	}
	l.mu.Lock()
	b, first := l.nextBatch, l.nextBatch == nil
	if first {
		b = &batch{done: make(chan struct{})}
		l.nextBatch = b
	}
	b.records = append(b.records, records...)
	l.mu.Unlock()
	if first {
		l.flush(b)
	}
	<-b.done
	return b.err
}

func (l *AuditLog) flush(b *batch) {
	defer close(b.done)
	ctx, cancel := context.WithTimeoutCause(context.Background(), appendTimeout, errNoAnswer)
	defer cancel()
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	l.nextBatch = nil
	l.mu.Unlock()
	if err := l.write(ctx, b.records); err != nil {
		l.soleWriter, b.err = false, fmt.Errorf("write the audit log: %w", err)
	}
}

func (l *AuditLog) write(ctx context.Context, records []audit.Record) (err error) {
	if l.chain == nil {
		if l.chain, err = chain.New(l.key); err != nil {
			return err
		}
	}
	unsynced := sql(`select set_config('synchronous_commit', 'off', true)`)
	if l.soleWriter {
		err := l.pool.withConn(ctx, l.pool.auditors, []statement{unsynced, l.extend(records)}, func(_ *conn, results []rows) error {
			l.soleWriter = len(results[1]) > 0
			return nil
		})
		if err != nil || l.soleWriter {
			return err
		}
	}
	return l.pool.withConn(ctx, l.pool.auditors, []statement{sql(`begin`), limitIdleTime(headIdleLimit), unsynced, lockHead()}, func(c *conn, results []rows) error {
		head := results[3][0]
		notes, err := l.resume(ctx, c, head[0], head[1][0] != 0)
		if err == nil {
			_, err = c.run(ctx, appendTimeout, l.extend(append(notes, records...)), sql(`commit`))
		}
		return err
	})
}

// lockHead locks the marker's row. It creates the row for the first record, or if somebody has
// deleted it.
func lockHead() statement {
	return sql(`insert into toolgate.audit_head as head values (true, '', false)
		on conflict (one) do update set marker = head.marker returning marker, exact`)
}

// extend advances this process's tail past the records. It returns a statement that appends them
// in the database, unless another process has written since.
func (l *AuditLog) extend(records []audit.Record) statement {
	var text []byte
	text, l.tail = l.chain.Append(nil, l.tail, records...)
	expected := l.marker
	l.marker = l.chain.Marker(l.tail)
	return sql(`with moved as (update toolgate.audit_head set marker = $2 where marker = $1 and exact returning 1),
		added as (insert into toolgate.audit (line) select line from moved, unnest($3::bytea[]) with ordinality as lines (line, n) order by n)
		select from moved`, expected, l.marker, byteaArray(bytes.Split(text[:len(text)-1], []byte("\n"))))
}

// resume finds the chain's end while the marker's row is locked, and returns records for anything
// that is wrong. The marker names the last record, unless it was imported, damaged or never
// written.
func (l *AuditLog) resume(ctx context.Context, c *conn, marker []byte, exact bool) (notes []audit.Record, err error) {
	l.soleWriter, l.marker = bytes.Equal(marker, l.marker) && exact, bytea(marker)
	var intact bool
	if l.tail, intact = l.chain.CheckMarker(marker); intact && exact {
		return nil, nil
	}
	signer, err := chain.New(l.key) // a restore may have changed the key
	if err != nil {
		return nil, err
	}
	l.chain = signer
	l.tail, intact = l.chain.CheckMarker(marker)
	last, err := c.run(ctx, appendTimeout, sql(`select line from toolgate.audit order by place desc limit 100`), sql(`update toolgate.audit_head set exact = true`))
	if err != nil {
		return nil, err
	}
	for _, row := range last[0] {
		if self, authentic := l.chain.Authentic(row[0]); authentic && self.Seq > l.tail.Seq {
			l.tail = self
		}
	}
	if !intact && len(last[0])+len(marker) > 0 {
		notes = append(notes, audit.Record{Event: audit.LogMarkerLost})
	}
	return notes, nil
}
