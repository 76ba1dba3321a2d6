//go:build unix

package files

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// OpenShared opens a file that others may rename or delete meanwhile. It does
// not wait for the other end of a named pipe.
func OpenShared(path string, flag int) (*os.File, error) {
	return os.OpenFile(path, flag|unix.O_NONBLOCK, FileMode)
}

// TryLock locks an open file against other opens of it, if it is free.
func TryLock(file *os.File) (held bool, err error) {
	err = flockOpen(file, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}

// Unlock undoes [TryLock]. It fails only for a closed file, which holds no lock.
func Unlock(file *os.File) { _ = flockOpen(file, unix.LOCK_UN) }

func flockOpen(file *os.File, how int) error { return unix.Flock(int(file.Fd()), how) }
