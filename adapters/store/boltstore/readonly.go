package boltstore

import (
	"context"
	"errors"
	"os"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// ReadOnly returns the store for an examination. It makes no file, not even the
// side file, and its reads also fail on damage that only a write would meet.
func ReadOnly(path string) ports.Store { return readOnly{New(path)} }

type readOnly struct{ *Store }

func (readOnly) Update(context.Context, func(ports.Tx) error) error {
	return errors.New("the store is open for reading only")
}

func (s readOnly) View(ctx context.Context, read func(ports.Tx) error) error {
	if s.missing() {
		return read(&tx{})
	}
	if _, err := os.Stat(s.path + ".lock"); err == nil { // without it, no process has used this store here
		unlock, err := s.hold(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	file, err := files.OpenShared(s.path, os.O_RDONLY)
	if err == nil {
		err = errors.Join(s.check(file, writing), file.Close())
	}
	if err != nil {
		return s.failed(err)
	}
	return s.transact(s.path, reading, read)
}
