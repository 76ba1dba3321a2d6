package boltstore

import (
	"bytes"
	"iter"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// tx is a [ports.Tx]. It hands out copies, so that only its own methods touch
// the mapped file. The zero tx reads a store that does not exist.
type tx struct {
	bolt *bbolt.Tx
	// inCaller distinguishes a panic in the caller's code from one that damage caused in bbolt.
	inCaller    bool
	written     bool
	changed     []string // the tables that were changed, without the internal ones
	deletedFrom []string // the tables from which a record was deleted
}

// enter notes that bbolt's code is running, until leave is called. A panic skips leave.
func (t *tx) enter() (leave func()) {
	was := t.inCaller
	t.inCaller = false
	return func() { t.inCaller = was }
}

func (t *tx) table(name string) *bbolt.Bucket {
	if t.bolt == nil {
		return nil
	}
	return t.bolt.Bucket([]byte(name))
}

// copyOut refuses a length that exceeds the file. A write needs no such check: all lengths were
// checked before it, and it may read back a value that is not in the file yet.
func (t *tx) copyOut(mapped []byte) []byte {
	if !t.bolt.Writable() && int64(len(mapped)) > t.bolt.Size() {
		panic("a length exceeds the file")
	}
	return bytes.Clone(mapped)
}

func (t *tx) Get(table, key string) (value []byte) {
	leave := t.enter()
	if bucket := t.table(table); bucket != nil {
		value = t.copyOut(bucket.Get([]byte(key)))
	}
	leave()
	return value
}

func (t *tx) Scan(table, prefix string) iter.Seq2[string, []byte] {
	first := func(c *bbolt.Cursor) (key, value []byte) { return c.Seek([]byte(prefix)) }
	return t.walk(table, prefix, first, (*bbolt.Cursor).Next)
}

func (t *tx) ScanBack(table, prefix, before string) iter.Seq2[string, []byte] {
	end := prefix + "\xff" // no byte of UTF-8 is that high
	if before != "" {
		end = min(end, before)
	}
	if slices.Contains(t.deletedFrom, table) {
		return t.reversed(table, prefix, end)
	}
	last := func(c *bbolt.Cursor) (key, value []byte) {
		if key, _ = c.Seek([]byte(end)); key == nil {
			return c.Last()
		}
		return c.Prev()
	}
	return t.walk(table, prefix, last, (*bbolt.Cursor).Prev)
}

// reversed scans forward and reverses the keys. bbolt's Cursor.Prev stops early or loops for ever
// at a page that this transaction has emptied.
func (t *tx) reversed(table, prefix, end string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var keys []string
		for key := range t.Scan(table, prefix) {
			keys = append(keys, key)
		}
		for _, key := range slices.Backward(keys) {
			if key < end && !yield(key, t.Get(table, key)) {
				return
			}
		}
	}
}

type move func(*bbolt.Cursor) (key, value []byte)

func (t *tx) walk(table, prefix string, start, next move) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		leave := t.enter()
		if bucket := t.table(table); bucket != nil {
			cursor := bucket.Cursor()
			for k, v := start(cursor); k != nil && bytes.HasPrefix(k, []byte(prefix)); k, v = next(cursor) {
				key, value := string(t.copyOut(k)), t.copyOut(v)
				leave()
				if !yield(key, value) {
					return
				}
				leave = t.enter()
			}
		}
		leave()
	}
}

func (t *tx) Tables() (tables []string) {
	if t.bolt == nil {
		return nil
	}
	leave := t.enter()
	cursor := t.bolt.Cursor()
	for name, _ := cursor.First(); name != nil; name, _ = cursor.Next() {
		if table := string(t.copyOut(name)); !isInternal(table) {
			tables = append(tables, table)
		}
	}
	leave()
	return tables
}

func (t *tx) Put(table, key string, value []byte) error {
	if t.bolt == nil {
		return bolterrors.ErrTxNotWritable
	}
	leave := t.enter()
	bucket, err := t.bolt.CreateBucketIfNotExists([]byte(table))
	if err == nil {
		err = bucket.Put([]byte(key), append([]byte{}, value...)) // bbolt keeps it until the commit
	}
	leave()
	if err != nil {
		return err
	}
	return t.stamp(table)
}

func (t *tx) Delete(table, key string) (err error) {
	if t.bolt == nil || !t.bolt.Writable() {
		return bolterrors.ErrTxNotWritable
	}
	if t.Get(table, key) == nil {
		return nil
	}
	if !slices.Contains(t.deletedFrom, table) {
		t.deletedFrom = append(t.deletedFrom, table)
	}
	leave := t.enter()
	err = t.table(table).Delete([]byte(key))
	leave()
	if err != nil {
		return err
	}
	return t.stamp(table)
}
