package files

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// LockPath returns the lock file in dir for a name, which may be any text.
func LockPath(dir, name string) string {
	digest := sha256.Sum256([]byte(name))
	return filepath.Join(dir, fmt.Sprintf("%x.lock", digest[:16]))
}

// Lock takes an exclusive lock on a lock file, against other goroutines and processes. The kernel
// queues the waiters, where polling would starve some, and releases the lock of a process that
// dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	gaveUp := func() error { return fmt.Errorf("wait for %s: %w", path, context.Cause(ctx)) }
	if ctx.Err() != nil {
		return nil, gaveUp()
	}
	if err := os.MkdirAll(filepath.Dir(path), DirMode); err != nil {
		return nil, err
	}
	semaphore := semaphoreFor(path)
	select {
	case semaphore <- struct{}{}:
	case <-ctx.Done():
		return nil, gaveUp()
	}
	lock := flock.New(path, flock.SetPermissions(FileMode))
	release := sync.OnceFunc(func() {
		_ = lock.Close() // closing releases it whatever the error
		<-semaphore
	})

	held, err := lock.TryLock()
	if !held && err == nil {
		taken := make(chan error)
		go func() {
			select {
			case taken <- lock.Lock():
			case <-ctx.Done():
				release()
			}
		}()
		select {
		case err = <-taken:
		case <-ctx.Done():
			return nil, gaveUp()
		}
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// A wait in the kernel cannot be cancelled and occupies a thread, so each path has a semaphore
// that lets only one goroutine get that far.
var (
	semaphoresMu sync.Mutex
	semaphores   = map[string]chan struct{}{}
)

func semaphoreFor(path string) chan struct{} {
	semaphoresMu.Lock()
	defer semaphoresMu.Unlock()
	if semaphores[path] == nil {
		semaphores[path] = make(chan struct{}, 1)
	}
	return semaphores[path]
}
