// Package auditlog keeps the audit log as chained lines of JSON.
//
// Any number of processes append under a lock on the file itself. Each line has a sequence number,
// the keyed hash of the line before, and its own. A full file is renamed and never deleted, and
// the chain continues in the next. After each background sync, a keyed marker beside the log names
// the last record on disk, so that records cut from the end are detected.
//
// It cannot detect a change by someone who has the key, the loss of records
// that were not yet synced, or the log and its marker being deleted or rolled
// back together.
package auditlog

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	defaultRotateAt = 16 << 20
	syncDelay       = 200 * time.Millisecond
	lockTimeout     = 10 * time.Second
	unknownSize     = -1
)

// Options tunes a log. The zero value is the default.
type Options struct {
	// RotateAt is the size from which a file takes no more records; 16 MiB if zero.
	RotateAt int64
}

// Log is a [ports.AuditLog] that can also be read and verified.
type Log struct {
	path        string
	key         func() ([]byte, error)
	rotateAt    int64
	lockTimeout time.Duration
	fsync       func(*os.File) error

	syncing sync.Mutex // taken before mu

	mu         sync.Mutex
	chain      *chain.Chain // nil until the key is needed
	file       *handle
	size       int64 // the file's size when tail was its last record
	tail       chain.Link
	importID   string // the import that chain and tail belong to
	buffer     []byte
	timer      *time.Timer // set while records await a sync
	syncErr    error       // the last sync's failure, until an Append has returned it
	syncFailed bool        // no sync has succeeded since that failure
	closed     bool
}

// New touches neither the file nor the key until they are needed. Append calls
// key, so it must not run inside a transaction that key would wait for.
func New(path string, key func() ([]byte, error), options Options) *Log {
	return &Log{
		path: path, key: key, rotateAt: cmp.Or(max(options.RotateAt, 0), defaultRotateAt),
		lockTimeout: lockTimeout, fsync: (*os.File).Sync,
	}
}

// Append implements [ports.AuditLog].
func (l *Log) Append(records ...audit.Record) error {
	if len(records) == 0 {
		return nil
	}
	deadline := time.Now().Add(l.lockTimeout) // this includes the wait for other goroutines
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.acquire(deadline)
	if err == nil {
		err = l.write(l.buffer[:0], records...)
		files.Unlock(l.file.File)
	}
	if err != nil {
		return fmt.Errorf("write the audit log %s: %w", l.path, err)
	}
	return nil
}

// acquire locks the current file, with room in it and its tail known.
func (l *Log) acquire(deadline time.Time) error {
	if err := l.ready(); err != nil {
		return err
	}
	for {
		if err := l.open(); err != nil {
			return err
		}
		size, current, err := l.file.lock(l.path, deadline)
		if err != nil {
			return err
		}
		if current {
			if err = l.catchUp(size); err == nil && l.size < l.rotateAt {
				return nil
			}
			if err != nil {
				files.Unlock(l.file.File)
				return err
			}
			err = l.rotate()
		}
		l.closeFile()
		if err != nil {
			return err
		}
	}
}

func (l *Log) ready() (err error) {
	switch {
	case l.closed:
		return fs.ErrClosed
	case l.syncErr != nil:
		err, l.syncErr = l.syncErr, nil
	case l.chain == nil:
		if l.importID, err = l.readImportID(); err == nil {
			l.chain, err = chain.New(l.key)
		}
	}
	return err
}

func (l *Log) open() (err error) {
	if l.file != nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(l.path), files.DirMode); err != nil {
		return err
	}
	l.size = unknownSize
	l.file, err = openHandle(l.path, os.O_RDWR|os.O_CREATE|os.O_APPEND)
	return err
}

func (l *Log) closeFile() {
	if l.file != nil {
		l.file.release()
		l.file = nil
	}
}

// write appends text and then the records' lines, all or nothing.
func (l *Log) write(text []byte, records ...audit.Record) error {
	text, tail := l.chain.Append(text, l.tail, records...)
	if cap(text) <= chain.MaxLine {
		l.buffer = text
	}
	if _, err := l.file.Write(text); err != nil {
		_ = l.file.Truncate(l.size) // if this fails, the next writer finds a torn line
		l.size = unknownSize
		return err
	}
	l.tail, l.size = tail, l.size+int64(len(text))
	if l.timer == nil {
		l.timer = time.AfterFunc(syncDelay, l.sync)
	}
	return nil
}

// Close syncs what is pending. Append fails from then on.
func (l *Log) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.sync()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeFile()
	if l.syncErr != nil {
		return fmt.Errorf("close the audit log %s: %w", l.path, l.syncErr)
	}
	return nil
}
