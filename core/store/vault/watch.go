package vault

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/ports"
)

// Watch returns a function that gives what read would give now, but opens the store only after a
// [ports.Partition] that read uses has changed. This keeps every tool call current without a
// transaction. Callers share the value and must not modify it.
//
// If the caller caches other data along with the value, read must access those rows too. Reading
// the empty key watches a whole table.
func Watch[T any](v *Vault, read func(Tx) (T, error)) func(context.Context) (T, error) {
	w := &watch[T]{vault: v, read: read}
	return w.current
}

type watch[T any] struct {
	vault *Vault
	read  func(Tx) (T, error)

	mu         sync.Mutex
	partitions []string // every partition that read has used so far
	value      T
	revision   uint64
	valid      bool
}

func (w *watch[T]) current(ctx context.Context) (none T, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		asked := w.partitions // at first none, which asks about the whole store
		revision, err := w.vault.store.Revision(asked...)
		if err == nil && (!w.valid || revision != w.revision) {
			err = w.vault.View(ctx, w.refresh)
		}
		w.revision, w.valid = revision, err == nil && len(w.partitions) == len(asked)
		if err == nil && len(asked) == 0 {
			err = w.narrow()
		}
		if err != nil {
			return none, err
		} else if w.valid {
			return w.value, nil
		}
	}
}

// narrow switches from the revision of the whole store to that of the partitions read. The value
// stays valid unless something has changed meanwhile.
func (w *watch[T]) narrow() error {
	narrowed, err := w.vault.store.Revision(w.partitions...)
	if err != nil {
		return err
	}
	whole, err := w.vault.store.Revision()
	w.revision, w.valid = narrowed, err == nil && whole == w.revision
	return err
}

func (w *watch[T]) refresh(tx Tx) (err error) {
	tracking := trackingTx{tx.raw, &w.partitions}
	tracking.track(metaTable, "") // a change of key affects every row
	tx.raw = tracking
	w.value, err = w.read(tx)
	return err
}

// maxPartitions is how many partitions a watch follows before it follows whole tables instead.
const maxPartitions = 32

// trackingTx records which partitions are read.
type trackingTx struct {
	ports.Tx
	partitions *[]string
}

func (t trackingTx) track(table, key string) {
	partition := ports.Partition(table, key)
	if slices.Contains(*t.partitions, partition) || slices.Contains(*t.partitions, table) {
		return
	}
	if len(*t.partitions) >= maxPartitions {
		partition = table
	}
	*t.partitions = append(*t.partitions, partition)
}

// trackPrefix tracks the whole table for a prefix without a slash, because the prefix "no" also
// matches the keys of the agent nova.
func (t trackingTx) trackPrefix(table, prefix string) {
	t.track(table, prefix[:strings.Index(prefix, "/")+1])
}

func (t trackingTx) Get(table, key string) []byte {
	t.track(table, key)
	return t.Tx.Get(table, key)
}

func (t trackingTx) Scan(table, prefix string) iter.Seq2[string, []byte] {
	t.trackPrefix(table, prefix)
	return t.Tx.Scan(table, prefix)
}

func (t trackingTx) ScanBack(table, prefix, before string) iter.Seq2[string, []byte] {
	t.trackPrefix(table, prefix)
	return t.Tx.ScanBack(table, prefix, before)
}
