package pgstore

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/toolgate/toolgate/ports"
)

const (
	// maxKey keeps a table's name and a key within what an index entry holds.
	maxKey = 2 << 10

	// A scan's pages grow from the first size to the last, because most callers read only a few
	// records.
	firstPage, lastPage = 16, 1024
	// pageBytes ends a page early. Pending writes are sent once they reach this size or
	// maxPending.
	pageBytes  = 1 << 20
	maxPending = 512
	// maxNotifications is how many partitions an update reports before it reports whole tables
	// instead.
	maxNotifications = 256
)

// tx is a [ports.Tx]. Its writes are sent together with its next read or its commit.
type tx struct {
	conn   *conn
	author string
	// written holds the partitions that were written to, and whether each is known to have
	// changed. It is nil in a view.
	written map[change]bool

	mu      sync.Mutex
	pending []statement
	changes []change // of the pending writes
	bytes   int
	err     error
}

// readFailed is the panic with which a failed read leaves the caller's function. Reads return no
// error, and a caller that continued would take the record for missing.
type readFailed struct{}

func (t *tx) call(work func(ports.Tx) error) (err error) {
	if t.written != nil {
		defer t.keepAlive()()
	}
	defer func() {
		if cause := recover(); cause != nil && cause != (readFailed{}) {
			panic(cause)
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.err != nil {
			err = t.err
		}
	}()
	return work(t)
}

// keepAlive pings the database during a slow update, so that it does not take the process for
// frozen.
func (t *tx) keepAlive() (stop func()) {
	var (
		timer   *time.Timer
		stopped bool
	)
	t.mu.Lock()
	defer t.mu.Unlock()
	timer = time.AfterFunc(idleLimit/5, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !stopped {
			t.send(sql(`select`))
			timer.Reset(idleLimit / 5)
		}
	})
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

// send runs the pending writes and then last. As with bbolt, a transaction that has begun ignores
// its context, because a cancelled commit may or may not have taken effect.
func (t *tx) send(last statement) rows {
	if t.err != nil {
		return nil
	}
	var results []rows
	if results, t.err = t.conn.run(context.Background(), roundTripTimeout, append(t.pending, last)...); t.err != nil {
		return nil
	}
	for i, c := range t.changes {
		t.written[c] = t.written[c] || len(results[i]) > 0
	}
	t.pending, t.changes, t.bytes = nil, nil, 0
	return results[len(results)-1]
}

func (t *tx) commit() error {
	t.send(sql(`commit`))
	return t.err
}

func (t *tx) read(query statement) rows {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.send(query)
	if t.err != nil {
		panic(readFailed{})
	}
	return found
}

func (t *tx) Get(table, key string) []byte {
	for _, row := range t.read(sql(`select value from toolgate.records where tab = $1 and key = $2`, bytea(table), bytea(key))) {
		return row[0]
	}
	return nil
}

func (t *tx) Scan(table, prefix string) iter.Seq2[string, []byte] {
	return t.walk(table, prefix, prefix+"\xff", "asc") // no byte of UTF-8 is that high
}

func (t *tx) ScanBack(table, prefix, before string) iter.Seq2[string, []byte] {
	end := prefix + "\xff"
	if before != "" {
		end = min(end, before)
	}
	return t.walk(table, prefix, end, "desc")
}

// walk reads each page whole before it yields, so the caller may read meanwhile.
func (t *tx) walk(table, start, end, order string) iter.Seq2[string, []byte] {
	page := fmt.Sprintf(`select key, value from (
		select key, value, sum(length(value)) over (order by key %[1]s rows unbounded preceding) - length(value) as before
		from toolgate.records where tab = $1 and key >= $2 and key < $3 order by key %[1]s limit $4
	) page where before < %[2]d order by key %[1]s`, order, pageBytes)
	return func(yield func(string, []byte) bool) {
		from, to := start, end
		for limit, more := firstPage, true; more; limit = min(4*limit, lastPage) {
			found, size := t.read(sql(page, bytea(table), bytea(from), bytea(to), bigint(int64(limit)))), 0
			for _, row := range found {
				key := string(row[0])
				if size += len(row[1]); !yield(key, row[1]) {
					return
				}
				if order == "asc" {
					from = key + "\x00"
				} else {
					to = key
				}
			}
			more = len(found) == limit || size >= pageBytes
		}
	}
}

// Tables uses the index to skip from one table to the next without reading their records.
func (t *tx) Tables() (tables []string) {
	for _, row := range t.read(sql(`with recursive found (tab) as (
		(select tab from toolgate.records order by tab limit 1) union all
		select (select tab from toolgate.records where tab > found.tab order by tab limit 1) from found where tab is not null
	) select tab from found where tab is not null order by tab`)) {
		tables = append(tables, string(row[0]))
	}
	return tables
}

func (t *tx) Put(table, key string, value []byte) error {
	if key == "" || len(table)+len(key) > maxKey {
		return fmt.Errorf("a key in %s must have 1 to %d bytes", table, maxKey-len(table))
	}
	return t.write(table, key, `insert into toolgate.records values ($2, $3, $4) on conflict (tab, key) do update set value = excluded.value`, bytea(value))
}

func (t *tx) Delete(table, key string) error {
	return t.write(table, key, `delete from toolgate.records where tab = $2 and key = $3`)
}

// write queues a statement that also sends a notification if it changes a row. The database
// delivers notifications on commit, and equal ones only once.
func (t *tx) write(table, key, edit string, value ...[]byte) error {
	if t.written == nil {
		return errReadOnly
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := changeOf(ports.Partition(table, key))
	if len(t.written) >= maxNotifications {
		c.slot = anySlot
	}
	if !t.written[c] {
		t.written[c] = false
	}
	args := append([][]byte{bytea(c.payload(t.author)), bytea(table), bytea(key)}, value...)
	t.changes = append(t.changes, c)
	t.pending = append(t.pending, sql(`with changed as (`+edit+` returning 1) select pg_notify('`+channel+`', $1) from changed`, args...))
	if t.bytes += len(args[len(args)-1]); t.bytes >= pageBytes || len(t.pending) >= maxPending {
		t.send(sql(`select`))
	}
	return t.err
}
