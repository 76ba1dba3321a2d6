// Package clientconfig edits Toolgate's entries in a workspace's .mcp.json and,
// through a [File], takes over those in a client's own config.
//
// The clients that it knows are rows of data in clients.go.
//
// An edit changes the bytes of one entry and no others, and replaces the file
// atomically, as UTF-8 without a byte order mark. A workspace's file gets mode 0600, and
// a client's own keeps its mode and owner. A file that does
// not parse is left alone, as is a workspace's entry that is not ours. What a
// file held before is kept in the vault, because other entries may hold secrets; for the
// same reason no error quotes it.
//
// Toolgate's processes take a lock in the home. A client does not, but loses a
// change only if it saves at the very moment when Toolgate writes.
package clientconfig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

const (
	maxFileSize = 1 << 20
	lockWait    = 30 * time.Second
)

// Editor changes clients' configs on behalf of one home. It implements [ports.ClientConfig].
type Editor struct {
	home        string
	vault       *vault.Vault
	commandLine ports.CommandLine
	ownConfigs  ownConfigCache
}

// New returns an editor of the entries that belong to a home.
func New(home string, v *vault.Vault, commandLine ports.CommandLine) *Editor {
	return &Editor{home: home, vault: v, commandLine: commandLine}
}

func withPath(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("edit %s: %w", path, err)
}

// rewrite has save replace a file with the content that next returns, unless that is nil. Both are
// given the path with its links resolved, and next is called again if the file changes meanwhile.
func (e *Editor) rewrite(
	ctx context.Context, path string, limit int64, save func(path string, content []byte) error, next func(path string, before []byte) ([]byte, error),
) error {
	path, err := e.resolve(path)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	unlock, err := files.Lock(ctx, files.LockPath(filepath.Join(e.home, "locks"), "client config "+path))
	if err != nil {
		return err
	}
	defer unlock()
	for {
		before, err := read(path, limit)
		if err != nil {
			return err
		}
		after, err := next(path, before)
		if err != nil || after == nil {
			return err
		}
		// next may have waited for the store, and the client may have saved the file meanwhile.
		if now, err := read(path, limit); err != nil {
			return err
		} else if bytes.Equal(now, before) {
			return save(path, after)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// resolve follows links. It refuses a link into the home, which an agent could
// plant in its workspace to make Toolgate overwrite one of its own files.
func (e *Editor) resolve(path string) (string, error) {
	target, targetErr := files.Resolve(path)
	folder, folderErr := files.Resolve(filepath.Dir(path))
	home, homeErr := files.Resolve(e.home)
	if err := cmp.Or(targetErr, folderErr, homeErr); err != nil {
		return "", err
	}
	if inHome, err := filepath.Rel(home, target); err == nil && filepath.IsLocal(inHome) && filepath.Dir(target) != folder {
		return "", errors.New("it is a link into Toolgate's home; remove the link")
	}
	return target, nil
}

func tooLarge(limit int64) error {
	return fmt.Errorf("it is or would be larger than %d MiB; check that it is the right file", limit>>20)
}

// read returns nil for a missing file.
func read(path string, limit int64) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file; move it away")
	case info.Size() > limit:
		return nil, tooLarge(limit)
	}
	return os.ReadFile(path)
}

// checkPlan returns the error that writing what next makes of a file would give.
func (e *Editor) checkPlan(path string, limit int64, next func(before []byte) ([]byte, error)) (changes bool, err error) {
	if path, err = e.resolve(path); err != nil {
		return false, err
	}
	before, err := read(path, limit)
	if err != nil {
		return false, err
	}
	if after, err := next(before); err != nil || after == nil {
		return false, err
	}
	return true, checkWritable(filepath.Dir(path))
}

// checkWritable tries to write in the nearest folder that exists, and leaves nothing behind.
func checkWritable(dir string) error {
	probe, err := os.CreateTemp(dir, ".toolgate.*.tmp")
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return checkWritable(filepath.Dir(dir))
	} else if err != nil {
		return fmt.Errorf("its folder must be writable: %w", err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func errorAt(line int, what string) error { return leftAlone(fmt.Errorf("line %d: %s", line, what)) }

func leftAlone(cause error) error {
	return fmt.Errorf("%w, so it was left as it is; mend it or move it away, then try again", cause)
}
