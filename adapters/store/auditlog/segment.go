package auditlog

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/retry"
)

// segment is one file of the log.
type segment struct {
	path   string
	number int     // of a rotated file
	file   *handle // of the current file, which may be rotated while it is read
	size   int64
}

func rotatedPath(path string, number int) string {
	extension := filepath.Ext(path)
	return fmt.Sprintf("%s.%06d%s", strings.TrimSuffix(path, extension), number, extension)
}

// rotated lists the full files, oldest first.
func rotated(path string) ([]segment, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var segments []segment
	for _, entry := range entries {
		digits := filepath.Ext(strings.TrimSuffix(entry.Name(), filepath.Ext(path)))
		number, err := strconv.Atoi(strings.TrimPrefix(digits, "."))
		if name := rotatedPath(path, number); err == nil && number > 0 && filepath.Base(name) == entry.Name() {
			segments = append(segments, segment{path: name, number: number})
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	return segments, nil
}

// open gives a segment its file and size, until done.
func (s *segment) open() (done func(), err error) {
	if s.file != nil {
		return func() {}, nil
	}
	if s.file, err = openHandle(s.path, os.O_RDONLY); err != nil {
		return nil, err
	}
	s.size = s.file.identity.Size()
	return s.file.release, nil
}

// forward visits the lines from an offset on, until visit returns false. A line
// longer than maxLine, which no record is, comes in pieces.
func (s segment) forward(from int64, visit func(line []byte) bool) error {
	done, err := s.open()
	if err != nil {
		return err
	}
	defer done()
	reader := bufio.NewReaderSize(io.NewSectionReader(s.file, from, s.size-from), chain.MaxLine)
	for {
		line, err := reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if len(line) == 0 || !visit(trimEnd(line)) {
			return nil
		}
	}
}

// backward is like forward, from the end, and also gives each line's offset.
func (s segment) backward(visit func(line []byte, offset int64) bool) error {
	done, err := s.open()
	if err != nil {
		return err
	}
	defer done()
	// A writer mostly needs just one line, so the first read is small.
	for end, span := s.size, int64(1<<10); end > 0; span = chain.MaxLine {
		start := max(0, end-span)
		block := make([]byte, end-start)
		if _, err := s.file.ReadAt(block, start); err != nil {
			return err
		}
		for len(block) > 0 {
			at := bytes.LastIndexByte(block[:len(block)-1], '\n') + 1
			if at == 0 && start > 0 && len(block) < chain.MaxLine {
				break // the line may begin before this block
			}
			if end = start + int64(at); !visit(trimEnd(block[at:]), end) {
				return nil
			}
			block = block[:at]
		}
	}
	return nil
}

// trimEnd also takes the carriage return that a copy made on Windows may have.
func trimEnd(line []byte) []byte { return bytes.TrimRight(line, "\r\n") }

// snapshot is the log at one moment, with no write under way.
type snapshot struct {
	segments []segment // oldest first
	current  *handle   // nil if there is no current file
	marker   []byte
}

func (s snapshot) close() {
	if s.current != nil {
		s.current.release()
	}
}

func (l *Log) snapshot() (snapshot, error) {
	deadline := time.Now().Add(l.lockTimeout)
	for {
		file, err := openHandle(l.path, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			s, err := l.listFiles()
			if _, gone := os.Stat(l.path); gone != nil || err != nil {
				return s, err
			}
			continue
		} else if err != nil {
			return snapshot{}, err
		}
		size, current, err := file.lock(l.path, deadline)
		if current {
			var s snapshot
			if s, err = l.listFiles(); err == nil {
				files.Unlock(file.File)
				s.segments, s.current = append(s.segments, segment{path: l.path, file: file, size: size}), file
				return s, nil
			}
		}
		file.release()
		if err != nil {
			return snapshot{}, err
		}
	}
}

// listFiles reads the marker first, so that it never names a record beyond the files listed.
func (l *Log) listFiles() (s snapshot, err error) {
	if s.marker, err = l.readMarker(); err == nil {
		s.segments, err = rotated(l.path)
	}
	return s, err
}

var errBusy = errors.New("another process is holding it; resume or end any Toolgate process that is suspended")

// handle is an open file of the log.
type handle struct {
	*os.File
	identity  fs.FileInfo
	dirSynced bool // its entry in the folder is known to be on disk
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

// lock takes the file's lock, and keeps it if path still names this file. A single stat reveals
// deletion, replacement and rotation, and through the size also another writer.
//
// It polls, because a wait in the kernel cannot be cancelled and a holder needs only microseconds.
func (h *handle) lock(path string, deadline time.Time) (size int64, current bool, err error) {
	backoff := retry.Backoff{First: 10 * time.Microsecond, Max: time.Millisecond}
	for failures := 1; ; failures++ {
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
		time.Sleep(backoff.Delay(failures))
	}
	if size, current, err = files.CurrentSize(path, h.identity); current {
		return size, true, nil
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
	_ = h.Close() // any write error is reported by a sync
}
