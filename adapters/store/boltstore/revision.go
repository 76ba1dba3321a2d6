package boltstore

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// stampTable holds a random stamp for each table, which every change replaces. Unlike a counter,
// it also reveals a store that was replaced by an earlier copy.
const stampTable = ".stamps"

// revisions counts the changes that this process has noticed. It opens the
// store once for each change of the file, however many callers ask.
type revisions struct {
	file *files.Watcher

	mu     sync.Mutex
	readAt uint64 // the file's revision, which is never 0
	tables map[string]tableRevision
	all    uint64
}

type tableRevision struct {
	stamp   string
	changes uint64
}

// Revision implements [ports.Store], with one stat while the file stays as it is.
func (s *Store) Revision(parts ...string) (revision uint64, err error) {
	r := &s.revisions
	r.mu.Lock()
	defer r.mu.Unlock()
	current, err := r.file.Revision()
	if err == nil && current != r.readAt {
		err = s.View(context.Background(), r.read)
	}
	if err != nil {
		return 0, err
	}
	r.readAt = current
	if len(parts) == 0 {
		return r.all, nil
	}
	for _, part := range parts {
		table, _, _ := strings.Cut(part, "/")
		revision += r.tables[table].changes
	}
	return revision, nil
}

func (r *revisions) read(tx ports.Tx) error {
	if r.tables == nil {
		r.tables = map[string]tableRevision{}
	}
	stamps := map[string]string{}
	for table := range r.tables {
		stamps[table] = ""
	}
	for table, stamp := range tx.Scan(stampTable, "") {
		stamps[table] = string(stamp)
	}
	for table, stamp := range stamps {
		if known := r.tables[table]; known.stamp != stamp {
			r.tables[table] = tableRevision{stamp, known.changes + 1}
			r.all++
		}
	}
	return nil
}

// stamp notes that a transaction has changed a table.
func (t *tx) stamp(table string) error {
	if t.written = true; isInternal(table) || slices.Contains(t.changed, table) {
		return nil
	}
	t.changed = append(t.changed, table)
	return t.Put(stampTable, table, []byte(rand.Text()))
}

// isInternal reports whether a table is the store's own, which callers never see.
func isInternal(table string) bool { return table == stampTable || table == formatTable }
