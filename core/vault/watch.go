package vault

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/ports"
)

// Watch returns a function that gives what read would give now, but opens the
// store only after a table that read uses has changed. That is how the per-call
// path stays current. Callers share the value and must not modify it.
func Watch[T any](v *Vault, read func(Tx) (T, error)) func(context.Context) (T, error) {
	w := &watch[T]{vault: v, read: read}
	return w.current
}

type watch[T any] struct {
	vault *Vault
	read  func(Tx) (T, error)

	mu       sync.Mutex
	tables   []string // all that read has ever used
	value    T
	revision uint64
	valid    bool
}

func (w *watch[T]) current(ctx context.Context) (none T, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		asked := w.tables // at first none, which means all
		revision, err := w.vault.store.Revision(asked...)
		if err == nil && (!w.valid || revision != w.revision) {
			err = w.vault.View(ctx, w.refresh)
		}
		w.revision, w.valid = revision, err == nil && len(w.tables) == len(asked)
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

// narrow trades the revision of the whole store for that of the tables read,
// which spares a second reading unless something has changed meanwhile.
func (w *watch[T]) narrow() error {
	narrowed, err := w.vault.store.Revision(w.tables...)
	if err != nil {
		return err
	}
	whole, err := w.vault.store.Revision()
	w.revision, w.valid = narrowed, err == nil && whole == w.revision
	return err
}

func (w *watch[T]) refresh(tx Tx) (err error) {
	noting := notingTx{tx.raw, &w.tables}
	noting.note(metaTable) // another key makes everything else unreadable
	tx.raw = noting
	w.value, err = w.read(tx)
	return err
}

// notingTx notes which tables are read.
type notingTx struct {
	ports.Tx
	tables *[]string
}

func (t notingTx) note(table string) string {
	if !slices.Contains(*t.tables, table) {
		*t.tables = append(*t.tables, table)
	}
	return table
}

func (t notingTx) Get(table, key string) []byte { return t.Tx.Get(t.note(table), key) }

func (t notingTx) Scan(table, prefix string) iter.Seq2[string, []byte] {
	return t.Tx.Scan(t.note(table), prefix)
}

func (t notingTx) ScanBack(table, prefix, before string) iter.Seq2[string, []byte] {
	return t.Tx.ScanBack(t.note(table), prefix, before)
}
