package auditlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// sync puts pending records on disk without holding up Append, then marks them.
// It creates no file.
func (l *Log) sync() {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil {
		return
	}
	l.timer.Stop()
	l.timer = nil
	file, tail := l.file, l.tail
	if file == nil {
		return
	}

	named := file.named
	l.mu.Unlock()
	err := l.flush(file.File, named)
	l.mu.Lock()

	if errors.Is(err, fs.ErrClosed) || errors.Is(err, fs.ErrNotExist) {
		return // rotated, which syncs it, or deleted
	}
	if err == nil && file == l.file {
		file.named = true
		// If the lock is not to be had the marker stays behind, which is safe.
		if _, current, _ := file.lock(l.path, time.Now().Add(l.lockWait)); current {
			err = l.advanceMarker(tail)
			files.Unlock(file.File)
		}
	}
	if err != nil {
		l.syncErr, l.suspect = fmt.Errorf("earlier records may not have reached the disk: %w", err), true
	}
}

func (l *Log) flush(file *os.File, named bool) error {
	if err := l.fsync(file); err != nil || named {
		return err
	}
	return files.SyncDir(filepath.Dir(l.path))
}

// settle syncs and marks the locked file at once.
func (l *Log) settle() error {
	if err := l.flush(l.file.File, l.file.named); err != nil {
		return err
	}
	return l.advanceMarker(l.tail)
}

// rotate gives the locked file the next number. Whoever comes next makes a new
// one and finds the chain's end here, so a crash in between does no harm.
func (l *Log) rotate() error {
	if err := l.settle(); err != nil {
		return err
	}
	older, err := rotated(l.path)
	if err != nil {
		return err
	}
	number := 1
	if len(older) > 0 {
		number = older[len(older)-1].number + 1
	}
	return os.Rename(l.path, rotatedPath(l.path, number))
}
