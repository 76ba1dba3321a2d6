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
	draft := l.path + ".new"
	defer os.Remove(draft)
	marker, err := writeDraft(ctx, draft, pieces)
	if err == nil {
		err = l.replace(draft, marker)
	}
	if err != nil {
		return fmt.Errorf("replace the audit log %s: %w", l.path, err)
	}
	return nil
}

func writeDraft(ctx context.Context, path string, pieces iter.Seq2[[]byte, error]) (marker []byte, err error) {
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

// replace puts the draft in place last, which is what sends writers to the new file.
func (l *Log) replace(draft string, marker []byte) error {
	for current := false; !current; {
		file, err := openHandle(l.path, os.O_RDWR|os.O_CREATE)
		if err != nil {
			return err
		}
		defer file.release()
		if _, current, err = file.lock(l.path, time.Now().Add(l.lockWait)); err != nil {
			return err
		}
	}
	older, err := rotated(l.path)
	for _, s := range older {
		err = errors.Join(err, os.Remove(s.path))
	}
	if err := errors.Join(err, files.Replace(l.markerPath(), marker), files.Replace(l.adoptionPath(), []byte(rand.Text()))); err != nil {
		return err
	}
	if len(marker) == 0 {
		err = os.Remove(l.markerPath())
	}
	return errors.Join(err, os.Rename(draft, l.path), files.SyncDir(filepath.Dir(l.path)))
}

// adoptionPath holds a random word that each adoption replaces. By it a writer
// tells a log that was restored from one that was cut short.
func (l *Log) adoptionPath() string { return l.path + ".restored" }

func (l *Log) readAdoption() (string, error) {
	word, err := os.ReadFile(l.adoptionPath())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(word), err
}

func (l *Log) followAdoption() error {
	adoption, err := l.readAdoption()
	if err != nil || adoption == l.adoption {
		return err
	}
	signer, err := chain.New(l.key)
	if err == nil {
		l.adoption, l.chain, l.tail = adoption, signer, chain.Link{}
	}
	return err
}
