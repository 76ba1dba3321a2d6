package boltstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"strconv"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// The format's number is kept in decimal, in a table that no caller uses.
const (
	format                 = 1
	formatTable, formatKey = ".toolgate", "format"
)

type access int

const (
	reading access = iota
	writing
	creating
)

// transact opens a file, runs one transaction and closes it again.
func (s *Store) transact(path string, mode access, work func(ports.Tx) error) (err error) {
	var (
		t    tx
		file *os.File
	)
	// bbolt trusts its mapped file: on damage it panics, or reads past the end.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if t.inCaller { // a panic in the caller's code is not ours to recover
			return
		}
		if recover() != nil {
			err = s.wrap(errBadPage)
			if file != nil { // a panic in Open leaves it open and locked
				files.Unlock(file)
				_ = file.Close()
			}
		}
	}()

	db, err := bbolt.Open(path, files.FileMode, &bbolt.Options{
		ReadOnly:     mode == reading,
		Timeout:      s.lockTimeout, // in case another program has the file open without our lock file
		NoStatistics: true,
		OpenFile: func(path string, flag int, perm fs.FileMode) (_ *os.File, err error) {
			file, err = s.open(path, flag, perm, mode)
			return file, err
		},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errBusy
	}
	if err != nil {
		return s.wrap(err)
	}
	defer db.Close()
	if t.bolt, err = db.Begin(mode != reading); err != nil {
		return s.wrap(err)
	}
	defer t.bolt.Rollback() //nolint:errcheck // fails only after a commit

	if mode == creating {
		err = t.Put(formatTable, formatKey, []byte(strconv.Itoa(format)))
	} else {
		err = checkFormat(t.Get(formatTable, formatKey))
	}
	if err != nil {
		return s.wrap(err)
	}
	t.inCaller = true
	err = work(&t)
	t.inCaller = false
	if err != nil || !t.written {
		return err
	}
	if err := t.bolt.Commit(); err != nil {
		return s.wrap(err)
	}
	s.writeMark(file)
	return nil
}

func (s *Store) open(path string, flag int, perm fs.FileMode, mode access) (*os.File, error) {
	if mode == creating {
		return os.OpenFile(path, flag, perm)
	}
	file, err := files.OpenShared(path, flag&^os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := s.check(file, mode); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func checkFormat(stored []byte) error {
	version, err := strconv.Atoi(string(stored))
	switch {
	case err != nil || version < 1:
		return damageError("it has no format version")
	case version > format:
		return fmt.Errorf("it has format %d and this version of Toolgate reads format %d: upgrade Toolgate", version, format)
	}
	return nil
}
