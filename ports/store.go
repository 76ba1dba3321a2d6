package ports

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"
)

// ErrUnreachable marks a store's failure as temporary. Its own text is safe to show to anybody.
var ErrUnreachable = errors.New("the store's database cannot be reached")

// Store keeps tables of opaque values, shared by all processes of one home.
// Use cases reach it through the vault, which seals every value. A transaction
// holds up the other processes, so it makes no network call.
type Store interface {
	// View reads a consistent state.
	View(ctx context.Context, read func(Tx) error) error
	// Update commits durably if write returns nil, and else changes nothing.
	// Updates take effect one after another.
	Update(ctx context.Context, write func(Tx) error) error
	// Revision returns the same number as an earlier call with the same arguments only if nobody
	// has changed those partitions in between. Each argument is a table's name or a [Partition],
	// and none means the whole store. Changes to other tables do not affect it. It is cheap enough
	// to use for every tool call.
	Revision(partitions ...string) (uint64, error)
}

// Partition names, for [Store.Revision], the records of a table whose keys have the same first
// segment as this key. That segment is usually an agent's name. A store may treat a partition as
// its whole table.
func Partition(table, key string) string {
	if owner, _, _ := strings.Cut(key, "/"); owner != "" {
		return table + "/" + owner
	}
	return table
}

// Tx is a transaction. Tables and keys are UTF-8. The values that it returns are valid until it
// ends.
type Tx interface {
	// Get returns nil for a key that is not there.
	Get(table, key string) []byte
	// Scan yields the keys with a prefix, in order. The table must not change meanwhile.
	Scan(table, prefix string) iter.Seq2[string, []byte]
	// ScanBack is Scan from the last key to the first. If before is not empty, it
	// starts at the last key that sorts before it.
	ScanBack(table, prefix, before string) iter.Seq2[string, []byte]
	// Tables names, in order, at least every table that holds a record.
	Tables() []string
	Put(table, key string, value []byte) error
	Delete(table, key string) error
}

// Locks excludes other goroutines and processes, for work that spans a network call.
type Locks interface {
	// Lock waits for the named lock until ctx ends. A holder that dies releases it.
	Lock(ctx context.Context, name string) (unlock func(), err error)
	// Lead runs work under the named lock, for which it waits like Lock. It is for
	// long work: work's context also ends if the lock is lost.
	Lead(ctx context.Context, name string, work func(context.Context) error) error
}

// Disk looks at files, through symbolic links, without opening them.
type Disk interface {
	// Stat's error wraps fs.ErrNotExist for a missing file.
	Stat(path string) (FileState, error)
	// Same reports whether two paths lead to one file.
	Same(a, b string) bool
}

// FileState says who can get at a file. Where the system has neither modes nor
// numbered users, every file is private to user 0.
type FileState struct {
	Mode  fs.FileMode
	Owner int
}
