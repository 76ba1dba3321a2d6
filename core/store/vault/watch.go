package vault

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/ports"
)

// Watch returns a function that gives what read would give now, but opens the
// store only after a [ports.Partition] that read uses has changed. That is how the per-call
// path stays current. Callers share the value and must not modify it.
//
// A caller that remembers more beside the value must have read touch that too.
// The empty key stands for a whole table.
func Watch[T any](v *Vault, read func(Tx) (T, error)) func(context.Context) (T, error) {
	w := &watch[T]{vault: v, read: read}
	return w.current
}

type watch[T any] struct {
	vault *Vault
	read  func(Tx) (T, error)

	mu       sync.Mutex
	parts    []string // all that read has ever used
	value    T
	revision uint64
	valid    bool
}

func (w *watch[T]) current(ctx context.Context) (none T, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		asked := w.parts // at first none, which means all
		revision, err := w.vault.store.Revision(asked...)
		if err == nil && (!w.valid || revision != w.revision) {
			err = w.vault.View(ctx, w.refresh)
		}
		w.revision, w.valid = revision, err == nil && len(w.parts) == len(asked)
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

// narrow trades the revision of the whole store for that of the parts read,
// which spares a second reading unless something has changed meanwhile.
func (w *watch[T]) narrow() error {
	narrowed, err := w.vault.store.Revision(w.parts...)
	if err != nil {
		return err
	}
	whole, err := w.vault.store.Revision()
	w.revision, w.valid = narrowed, err == nil && whole == w.revision
	return err
}

func (w *watch[T]) refresh(tx Tx) (err error) {
	noting := notingTx{tx.raw, &w.parts}
	noting.note(metaTable, "") // another key makes everything else unreadable
	tx.raw = noting
	w.value, err = w.read(tx)
	return err
}

// maxParts is how many parts a watch follows before it takes to whole tables.
const maxParts = 32

// notingTx notes which parts are read.
type notingTx struct {
	ports.Tx
	parts *[]string
}

func (t notingTx) note(table, key string) {
	part := ports.Partition(table, key)
	if slices.Contains(*t.parts, part) || slices.Contains(*t.parts, table) {
		return
	}
	if len(*t.parts) >= maxParts {
		part = table
	}
	*t.parts = append(*t.parts, part)
}

// notePrefix takes one without a slash for the whole table, since "no" also finds nova's keys.
func (t notingTx) notePrefix(table, prefix string) {
	t.note(table, prefix[:strings.Index(prefix, "/")+1])
}

func (t notingTx) Get(table, key string) []byte {
	t.note(table, key)
	return t.Tx.Get(table, key)
}

func (t notingTx) Scan(table, prefix string) iter.Seq2[string, []byte] {
	t.notePrefix(table, prefix)
	return t.Tx.Scan(table, prefix)
}

func (t notingTx) ScanBack(table, prefix, before string) iter.Seq2[string, []byte] {
	t.notePrefix(table, prefix)
	return t.Tx.ScanBack(table, prefix, before)
}
