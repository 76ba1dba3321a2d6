package auditlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/adapters/internal/files"
)

// sync flushes pending records to disk without blocking Append, and then advances the marker. It
// creates no file.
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

	dirSynced := file.dirSynced
	l.mu.Unlock()
	err := l.flush(file.File, dirSynced)
	l.mu.Lock()

	if errors.Is(err, fs.ErrClosed) || errors.Is(err, fs.ErrNotExist) {
		return // the file was deleted, or rotated and thereby synced
	}
	if err == nil && file == l.file {
		file.dirSynced = true
		// If the lock cannot be taken the marker lags behind, which is safe.
		if _, current, _ := file.lock(l.path, time.Now().Add(l.lockTimeout)); current {
			err = l.advanceMarker(tail)
			files.Unlock(file.File)
		}
	}
	if err != nil {
		l.syncErr, l.syncFailed = fmt.Errorf("earlier records may not have reached the disk: %w", err), true
	}
}

func (l *Log) flush(file *os.File, dirSynced bool) error {
	if err := l.fsync(file); err != nil || dirSynced {
		return err
	}
	return files.SyncDir(filepath.Dir(l.path))
}

// syncNow syncs the locked file and advances the marker.
func (l *Log) syncNow() error {
	if err := l.flush(l.file.File, l.file.dirSynced); err != nil {
		return err
	}
	return l.advanceMarker(l.tail)
}

// rotate renames the locked file with the next number. The next writer creates a new file and
// finds the chain's end in this one, so a crash in between does no harm.
func (l *Log) rotate() error {
	if err := l.syncNow(); err != nil {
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

// markerPath names the marker's file. The marker is created before the first record, and never
// names a record that is not on disk. Its fixed size, within one sector, lets it be overwritten in
// place even on a full disk. It is read and written under the log's lock.
func (l *Log) markerPath() string { return l.path + ".head" }

// readMarker returns nil if there is none.
func (l *Log) readMarker() ([]byte, error) {
	file, err := files.OpenShared(l.markerPath(), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, chain.MarkerSize+1))
}

// advanceMarker moves the marker to a record that is on disk.
func (l *Log) advanceMarker(to chain.Link) error {
	text, err := l.readMarker()
	if err != nil {
		return err
	}
	at, authentic := l.chain.CheckMarker(text)
	if !authentic {
		l.size = unknownSize // so that the next Append records the loss
		return nil
	}
	if at.Seq >= to.Seq {
		return nil
	}
	file, err := files.OpenShared(l.markerPath(), os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = file.Write(l.chain.Marker(to))
	return errors.Join(err, file.Close())
}
