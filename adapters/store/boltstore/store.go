// Package boltstore keeps the store in one bbolt file.
//
// bbolt locks its file, so no process keeps it open: each transaction opens and
// closes it under a lock on a side file. A read creates and writes nothing but
// that side file. The first write puts the store in place whole. A file that is
// damaged or of a newer format is an error and is never changed or replaced.
//
// bbolt has no checksums on its data pages. Their structure is checked here and
// the vault notices a changed value, but a changed key, table name or count of
// records reads as a missing record.
package boltstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// lockWait is far above any transaction, so only a stopped process reaches it.
const lockWait = 15 * time.Second

var errBusy = errors.New("another process is holding the store; resume or end any toolgate process that is suspended")

// Store is a [ports.Store] and a [ports.Locks].
type Store struct {
	path      string
	lockWait  time.Duration
	revisions revisions
	checked   atomic.Int32 // 0, or 1 more than the access that the pages were checked for
}

// New does not touch the file.
func New(path string) *Store {
	return &Store{path: path, lockWait: lockWait, revisions: revisions{file: files.Watch(path)}}
}

// View implements [ports.Store].
func (s *Store) View(ctx context.Context, read func(ports.Tx) error) error {
	if s.missing() && ctx.Err() == nil {
		return read(&tx{})
	}
	unlock, err := s.hold(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return s.transact(s.path, reading, read)
}

// Update implements [ports.Store].
func (s *Store) Update(ctx context.Context, write func(ports.Tx) error) error {
	unlock, err := s.hold(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if s.missing() {
		return s.create(write)
	}
	return s.transact(s.path, writing, write)
}

// Lock implements [ports.Locks].
func (s *Store) Lock(ctx context.Context, name string) (unlock func(), err error) {
	return files.Lock(ctx, files.LockPath(filepath.Join(filepath.Dir(s.path), "locks"), name))
}

// Lead implements [ports.Locks]. Only a process that dies loses a lock.
func (s *Store) Lead(ctx context.Context, name string, work func(context.Context) error) error {
	unlock, err := s.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx)
}

// missing is false for a link to a missing file, as on an unmounted disk.
func (s *Store) missing() bool {
	_, err := os.Lstat(s.path)
	return errors.Is(err, fs.ErrNotExist)
}

func (s *Store) hold(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.lockWait, errBusy)
	defer cancel()
	if unlock, err = files.Lock(ctx, s.path+".lock"); err != nil {
		return nil, fmt.Errorf("lock the store: %w", err)
	}
	return unlock, nil
}

func (s *Store) create(write func(ports.Tx) error) error {
	draft := s.path + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) { // left by a crash
		return s.failed(err)
	}
	defer os.Remove(draft)
	if err := s.transact(draft, creating, write); err != nil {
		return err
	}
	if err := os.Rename(draft, s.path); err != nil {
		return s.failed(err)
	}
	return s.failed(files.SyncDir(filepath.Dir(s.path)))
}

// failed names the store in an error of its own, and passes nil through.
func (s *Store) failed(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(damage)):
		return fmt.Errorf("the store %s is damaged (%w) and was left as it is: restore it from a backup, or move it away to start afresh", s.path, err)
	}
	return fmt.Errorf("use the store %s: %w", s.path, err)
}
