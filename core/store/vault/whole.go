package vault

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/toolgate/toolgate/ports"
)

var (
	errRestoring = errors.New("a backup is being restored; if `toolgate restore` was interrupted, run it again")
	errMoved     = errors.New("this home's store has moved to PostgreSQL: set url under [store] in config.toml, and restart what uses the home. " +
		"To go back to the file, run `toolgate restore FILE --replace` without the URL")
)

// Record is an opened record of any table, for work on the whole store.
type Record struct {
	Table, Key string
	Plain      []byte
}

// Tables names at least every table that holds a record.
func (tx Tx) Tables() []string {
	return slices.DeleteFunc(tx.raw.Tables(), func(table string) bool { return table == metaTable })
}

// Records yields a table's records in order, and an error in place of each damaged one.
func (tx Tx) Records(table string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for key, sealed := range tx.raw.Scan(table, "") {
			plain, err := tx.master.open(table, key, sealed)
			if !yield(Record{table, key, plain}, err) {
				return
			}
		}
	}
}

// Put seals and stores a record.
func (tx Tx) Put(r Record) error {
	return tx.raw.Put(r.Table, r.Key, tx.master.seal(r.Table, r.Key, r.Plain))
}

// Clear empties tables.
func (tx Tx) Clear(tables ...string) error {
	for _, table := range tables {
		rows := Table[struct{}](table)
		if err := rows.deleteAll(tx, rows.Keys(tx, "")); err != nil {
			return err
		}
	}
	return nil
}

// Secrets returns the key that seals the store, and the store's origin.
// Both are zero if the store has never been written.
func (tx Tx) Secrets() (key []byte, origin Origin) {
	if tx.master == nil {
		return nil, Origin{}
	}
	return tx.master.secret, tx.master.Origin
}

// BeginRestore is an [Vault.Update] for a restore, which also takes on another origin
// and leaves the store refusing all use until [Vault.EndRestore]. It
// tells write whether it found it so. The store keeps its key; none is made.
func (v *Vault) BeginRestore(ctx context.Context, origin Origin, write func(tx Tx, resumed bool) error) error {
	var next *masterKey
	err := v.store.Update(ctx, func(raw ports.Tx) error {
		master, err := v.unlock(raw)
		if err == nil && master == nil {
			master, err = v.begin(raw, v.keys.Load)
		}
		if err == nil {
			err = write(Tx{raw, master}, master.Restoring)
		}
		if err == nil {
			next, err = v.install(raw, master.secret, heritage{Origin: origin, Former: master.Former, Restoring: true})
		}
		return err
	})
	if err == nil {
		v.master.Store(next)
	}
	return err
}

// EndRestore ends a restore.
func (v *Vault) EndRestore(ctx context.Context) error {
	return v.store.Update(ctx, func(raw ports.Tx) error {
		master, err := v.unlock(raw)
		if err == nil && master != nil {
			_, err = v.install(raw, master.secret, heritage{Origin: master.Origin, Former: master.Former})
		}
		return err
	})
}

// MarkMoved closes a store of this origin, whose content lives on elsewhere. Else a
// process that has not heard of the move would go by rules and tokens that nobody keeps current.
func (v *Vault) MarkMoved(ctx context.Context, origin Origin) error {
	return v.store.Update(ctx, func(raw ports.Tx) error {
		master, err := v.unlock(raw)
		if err == nil && master != nil && master.ID == origin.ID {
			_, err = v.install(raw, master.secret, heritage{Origin: master.Origin, Former: master.Former, Moved: true})
		}
		return err
	})
}
