package files

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"
)

// A write within one tick of the file system's clock may leave the
// modification time as it was. These bound that tick.
const (
	fineTick   = 20 * time.Millisecond
	coarseTick = 2 * time.Second
)

// Watcher notices changes to one file with a single stat. It is safe for concurrent use.
type Watcher struct {
	path string

	mu       sync.Mutex
	last     stamp
	settled  bool // whether any later write is sure to change the modification time
	revision uint64
}

// stamp is what a change to a file changes. A missing file has the zero stamp.
type stamp struct {
	modified time.Time
	size     int64
	mode     fs.FileMode
	inode    uint64
}

// Watch starts nothing; the file need not exist.
func Watch(path string) *Watcher { return &Watcher{path: path} }

// Revision returns the same number as an earlier call only if the file has not
// changed since. Ask before reading the file, not after.
func (w *Watcher) Revision() (uint64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := time.Now()
	now, err := stampOf(w.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.settled = false
		return 0, err
	}
	if !w.settled || now != w.last {
		w.revision++
		w.last, w.settled = now, err != nil || before.Sub(now.modified).Abs() > tick(now.modified)
	}
	return w.revision, nil
}

func tick(modified time.Time) time.Duration {
	if modified.Nanosecond()%int(10*time.Millisecond) == 0 {
		return coarseTick
	}
	return fineTick
}

// CurrentSize reports whether path still names a file that was opened earlier, and if so its size now.
func CurrentSize(path string, file fs.FileInfo) (size int64, same bool, err error) {
	if size, same = confirmedSize(path, file); same {
		return size, true, nil
	}
	info, err := os.Stat(path)
	if err != nil || !os.SameFile(info, file) {
		return 0, false, err
	}
	return info.Size(), true, nil
}
