package files

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Lock takes an exclusive lock on a side file, against other goroutines and
// processes. The kernel queues the waiters, where polling would starve some,
// and releases the lock of a process that dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), DirMode); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(FileMode))
	unlock = func() { _ = lock.Close() } // closing releases it whatever the error
	if held, err := lock.TryLock(); err != nil {
		return nil, err
	} else if held {
		return unlock, nil
	}

	taken := make(chan error)
	go func() {
		select {
		case taken <- lock.Lock():
		case <-ctx.Done():
			unlock()
		}
	}()
	select {
	case err := <-taken:
		return unlock, err
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for %s: %w", path, context.Cause(ctx))
	}
}
