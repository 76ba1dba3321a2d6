package auditlog

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

var errBusy = errors.New("another process is holding it; resume or end any toolgate process that is suspended")

// handle is an open file of the log.
type handle struct {
	*os.File
	identity fs.FileInfo
	named    bool // its entry in the folder is known to be on disk
}

func openHandle(path string, flag int) (*handle, error) {
	file, err := files.OpenShared(path, flag)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file; move it away")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &handle{File: file, identity: info}, nil
}

// lock takes the file's lock and keeps it if path still names this file. Its one
// stat shows deletion, replacement and rotation, and by the size another writer.
//
// It polls, because a wait in the kernel cannot be given up and a holder needs
// only microseconds.
func (h *handle) lock(path string, deadline time.Time) (size int64, current bool, err error) {
	for pause := 10 * time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		held, err := files.TryLock(h.File)
		if err != nil {
			return 0, false, err
		}
		if held {
			break
		}
		if time.Now().After(deadline) {
			return 0, false, errBusy
		}
		time.Sleep(pause)
	}
	info, err := os.Stat(path)
	if err == nil && os.SameFile(info, h.identity) {
		return info.Size(), true, nil
	}
	files.Unlock(h.File)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return 0, false, err
}

// release unlocks first, since a sync or a child being started may keep the
// descriptor alive.
func (h *handle) release() {
	files.Unlock(h.File)
	_ = h.Close() // syncs report what this could
}
