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

	// A scan's pages grow, since most callers take few records.
	firstPage, lastPage = 16, 1024
	// pageBytes ends a page early, and sends the writes that have gathered.
	pageBytes  = 1 << 20
	maxPending = 512
	// maxNotices is how many parts an update names before it takes to whole tables.
	maxNotices = 256
)

// tx is a [ports.Tx]. Its writes travel with its next read or its commit.
type tx struct {
	conn   *conn
	author string
	// written is nil in a view. It holds the parts that were written to, and
	// whether that is known to have changed them.
	written map[change]bool

	mu      sync.Mutex
	pending []statement
	changes []change // of the pending writes
	bytes   int
	err     error
}

// abandon is the panic with which a failed read leaves the caller's function.
// Reads return no error, and to go on would be to take a record for missing.
type abandon struct{}

func (t *tx) call(work func(ports.Tx) error) (err error) {
	if t.written != nil {
		defer t.keepAlive()()
	}
	defer func() {
		if cause := recover(); cause != nil && cause != (abandon{}) {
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

// keepAlive tells a slow update from a frozen process, for the database.
func (t *tx) keepAlive() (stop func()) {
	var (
		timer   *time.Timer
		stopped bool
	)
	t.mu.Lock()
	defer t.mu.Unlock()
	timer = time.AfterFunc(maxSilence/5, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !stopped {
			t.send(sql(`select`))
			timer.Reset(maxSilence / 5)
		}
	})
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

// send runs what is pending and then last. Like bbolt's, a transaction that has
// begun outlasts its context, which would otherwise leave a commit in doubt.
func (t *tx) send(last statement) rows {
	if t.err != nil {
		return nil
	}
	var results []rows
	if results, t.err = t.conn.run(context.Background(), answerWait, append(t.pending, last)...); t.err != nil {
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
		panic(abandon{})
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

// Tables leaps from each to the next, past their records.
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

// write adds a change and, if it has an effect, its notification. The database
// sends equal notifications once, on commit.
func (t *tx) write(table, key, edit string, value ...[]byte) error {
	if t.written == nil {
		return errReadOnly
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := changeOf(ports.Partition(table, key))
	if len(t.written) >= maxNotices {
		c.slot = anySlot
	}
	if !t.written[c] {
		t.written[c] = false
	}
	args := append([][]byte{bytea(c.notice(t.author)), bytea(table), bytea(key)}, value...)
	t.changes = append(t.changes, c)
	t.pending = append(t.pending, sql(`with changed as (`+edit+` returning 1) select pg_notify('`+channel+`', $1) from changed`, args...))
	if t.bytes += len(args[len(args)-1]); t.bytes >= pageBytes || len(t.pending) >= maxPending {
		t.send(sql(`select`))
	}
	return t.err
}
