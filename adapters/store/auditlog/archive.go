package auditlog

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/adapters/internal/files"
)

// Export implements [ports.AuditArchive].
func (l *Log) Export(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		log, err := l.snapshot()
		defer log.close()
		wanted := err != nil || yield(log.marker, nil)
		for _, s := range log.segments {
			if wanted && err == nil {
				err = errors.Join(s.forward(0, func(line []byte) bool {
					wanted = yield(line, nil)
					return wanted && ctx.Err() == nil
				}), ctx.Err())
			}
		}
		if wanted && err != nil {
			yield(nil, fmt.Errorf("read the audit log %s: %w", l.path, err))
		}
	}
}

// Import implements [ports.AuditArchive]. All the lines go into one file.
func (l *Log) Import(ctx context.Context, pieces iter.Seq2[[]byte, error]) error {
	temp := l.path + ".new"
	defer os.Remove(temp)
	marker, err := writeTemp(ctx, temp, pieces)
	if err == nil {
		err = l.replace(temp, marker)
	}
	if err != nil {
		return fmt.Errorf("replace the audit log %s: %w", l.path, err)
	}
	return nil
}

func writeTemp(ctx context.Context, path string, pieces iter.Seq2[[]byte, error]) (marker []byte, err error) {
	if err := os.MkdirAll(filepath.Dir(path), files.DirMode); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, files.FileMode)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewWriter(file) // Flush returns its first failure
	for piece, err := range pieces {
		switch err = errors.Join(err, ctx.Err()); {
		case err != nil:
			return nil, err
		case marker == nil:
			marker = append([]byte{}, piece...)
		default:
			_, _ = lines.Write(piece)
			_ = lines.WriteByte('\n')
		}
	}
	return marker, errors.Join(lines.Flush(), file.Sync())
}

// replace renames the temporary file last, because that is what makes writers switch to it.
func (l *Log) replace(temp string, marker []byte) error {
	for current := false; !current; {
		file, err := openHandle(l.path, os.O_RDWR|os.O_CREATE)
		if err != nil {
			return err
		}
		defer file.release()
		if _, current, err = file.lock(l.path, time.Now().Add(l.lockTimeout)); err != nil {
			return err
		}
	}
	older, err := rotated(l.path)
	for _, s := range older {
		err = errors.Join(err, os.Remove(s.path))
	}
	if err := errors.Join(err, files.Replace(l.markerPath(), marker), files.Replace(l.importIDPath(), []byte(rand.Text()))); err != nil {
		return err
	}
	if len(marker) == 0 {
		err = os.Remove(l.markerPath())
	}
	return errors.Join(err, os.Rename(temp, l.path), files.SyncDir(filepath.Dir(l.path)))
}

// importIDPath names a file with a random id that each import replaces. It lets a writer tell a
// log that was restored from one that was truncated.
func (l *Log) importIDPath() string { return l.path + ".restored" }

func (l *Log) readImportID() (string, error) {
	id, err := os.ReadFile(l.importIDPath())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(id), err
}

func (l *Log) followImport() error {
	id, err := l.readImportID()
	if err != nil || id == l.importID {
		return err
	}
	signer, err := chain.New(l.key)
	if err == nil {
		l.importID, l.chain, l.tail = id, signer, chain.Link{}
	}
	return err
}
