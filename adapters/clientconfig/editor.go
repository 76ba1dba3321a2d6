// Package clientconfig edits Toolgate's entries in a client's .mcp.json.
//
// An edit changes the bytes of one entry and no others, and replaces the file
// atomically at mode 0600, as UTF-8 without a byte order mark. A file that does
// not parse and an entry that is not ours are left alone. What a file held
// before is kept in the vault, because other entries may hold secrets; for the
// same reason no error quotes it.
//
// The lock is the home's. A program that does not take it, such as the client,
// loses a change only if it saves in the moment while ours is being written.
package clientconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

const (
	maxFileSize = 1 << 20
	lockWait    = 30 * time.Second
)

// Editor is a [ports.ClientConfig].
type Editor struct {
	home  string
	vault *vault.Vault
}

// New returns an editor of the entries that belong to a home.
func New(home string, v *vault.Vault) *Editor { return &Editor{home: home, vault: v} }

// change returns a document's new text.
type change func(*document) ([]byte, error)

// Check implements [ports.ClientConfig].
func (e *Editor) Check(_ context.Context, path, name string, entry ports.Entry) error {
	target, err := files.Resolve(path)
	if err != nil {
		return failed(path, err)
	}
	_, after, err := plan(target, e.put(name, entry))
	if err == nil && after != nil {
		err = checkWritable(filepath.Dir(target))
	}
	return failed(path, err)
}

// Put implements [ports.ClientConfig].
func (e *Editor) Put(ctx context.Context, path, name string, entry ports.Entry) error {
	return failed(path, e.edit(ctx, path, e.put(name, entry)))
}

// Delete implements [ports.ClientConfig].
func (e *Editor) Delete(ctx context.Context, path, name, agent string) error {
	return failed(path, e.edit(ctx, path, func(d *document) ([]byte, error) {
		if err := e.checkOwner(d, name, agent); err != nil {
			return nil, err
		}
		return d.without(name), nil
	}))
}

func (e *Editor) put(name string, entry ports.Entry) change {
	return func(d *document) ([]byte, error) {
		agent, _, _ := owner(entry.Args)
		if err := e.checkOwner(d, name, agent); err != nil {
			return nil, err
		}
		return d.with(name, entry)
	}
}

func failed(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("edit %s: %w", path, err)
}

func (e *Editor) edit(ctx context.Context, path string, change change) error {
	path, err := files.Resolve(path)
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
		before, after, err := plan(path, change)
		if err != nil || after == nil {
			return err
		}
		if err := e.keep(ctx, path, before); err != nil {
			return fmt.Errorf("keep a backup: %w", err)
		}
		// That may have waited for the store, while the client saved the file.
		if now, err := read(path); err != nil {
			return err
		} else if bytes.Equal(now, before) {
			return files.Replace(path, after)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// plan returns a file's content and what to replace it with, or nil to leave it.
func plan(path string, change change) (before, after []byte, err error) {
	if before, err = read(path); err != nil {
		return nil, nil, err
	}
	text, err := files.Text(before)
	if err != nil {
		return nil, nil, err
	}
	d, err := parse(text)
	if err != nil {
		return nil, nil, err
	}
	if after, err = change(d); err != nil || bytes.Equal(after, d.text) {
		return nil, nil, err
	}
	if len(after) > maxFileSize && len(after) > len(before) {
		return nil, nil, errTooLarge
	}
	_, err = parse(after) // never write what could not be edited again
	return before, after, err
}

var errTooLarge = fmt.Errorf("it is or would be larger than %d MiB; check that it is the right file", maxFileSize>>20)

// read returns nothing for a missing file.
func read(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file; move it away")
	case info.Size() > maxFileSize:
		return nil, errTooLarge
	}
	return os.ReadFile(path)
}

// checkWritable tries the nearest folder that exists, and leaves nothing behind.
func checkWritable(dir string) error {
	probe, err := os.CreateTemp(dir, ".toolgate.*.tmp")
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return checkWritable(filepath.Dir(dir))
	} else if err != nil {
		return fmt.Errorf("its folder must be writable: %w", err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}
