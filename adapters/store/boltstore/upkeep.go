package boltstore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// compactBatch is how many bytes are copied in one transaction.
const compactBatch = 16 << 20

// Compact puts a copy of the live records in the file's place. The file keeps
// replaced values in its free pages otherwise.
func (s *Store) Compact(ctx context.Context) error {
	unlock, err := s.hold(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.examine(); err != nil {
		return err
	}
	path, err := files.Resolve(s.path)
	if err != nil {
		return s.failed(err)
	}
	draft := path + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) { // left by a crash
		return s.failed(err)
	}
	defer os.Remove(draft)
	if err = s.copyLive(path, draft); err == nil {
		err = os.Rename(draft, path)
	}
	return s.failed(errors.Join(err, files.SyncDir(filepath.Dir(path))))
}

func (s *Store) copyLive(from, to string) error {
	source, err := bbolt.Open(from, files.FileMode, &bbolt.Options{ReadOnly: true, Timeout: s.lockWait})
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := bbolt.Open(to, files.FileMode, nil)
	if err != nil {
		return err
	}
	return errors.Join(bbolt.Compact(target, source, compactBatch), target.Close(), keepOwner(from, to))
}

// MoveIfDamaged renames a damaged file, and returns its new name. It leaves any other alone.
func (s *Store) MoveIfDamaged(ctx context.Context) (string, error) {
	unlock, err := s.hold(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if s.missing() {
		return "", nil
	}
	if err := s.examine(); !errors.As(err, new(damage)) {
		return "", err
	}
	aside := s.path + ".damaged-" + time.Now().UTC().Format("20060102-150405.000000")
	return aside, s.failed(os.Rename(s.path, aside))
}

// examine checks every page, whatever this process has checked before.
func (s *Store) examine() error {
	file, err := files.OpenShared(s.path, os.O_RDONLY)
	if err != nil {
		return s.failed(err)
	}
	info, err := file.Stat()
	if err == nil {
		err = checkFile(file, info, writing)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return s.failed(err)
	}
	return s.transact(s.path, reading, func(ports.Tx) error { return nil })
}
