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
	last     fs.FileInfo // nil for a missing file
	settled  bool        // any later write must give another time
	revision uint64
}

// Watch starts nothing; the file need not exist.
func Watch(path string) *Watcher { return &Watcher{path: path} }

// Revision returns the same number as an earlier call only if the file has not
// changed since. Ask before reading the file, not after.
func (w *Watcher) Revision() (uint64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := time.Now()
	info, err := os.Stat(w.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.settled = false
		return 0, err
	}
	if !w.settled || !same(w.last, info) {
		w.revision++
		w.last, w.settled = info, info == nil || before.Sub(info.ModTime()).Abs() > tick(info.ModTime())
	}
	return w.revision, nil
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size() && a.Mode() == b.Mode() && os.SameFile(a, b)
}

func tick(modified time.Time) time.Duration {
	if modified.Nanosecond()%int(10*time.Millisecond) == 0 {
		return coarseTick
	}
	return fineTick
}
