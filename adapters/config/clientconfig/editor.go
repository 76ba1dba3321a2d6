// Package clientconfig edits Toolgate's entries in a workspace's .mcp.json and,
// through a [File], takes over those in a client's own config.
//
// An edit changes the bytes of one entry and no others, and replaces the file
// atomically at mode 0600, as UTF-8 without a byte order mark. A file that does
// not parse is left alone, as is a workspace's entry that is not ours. What a
// file held before is kept in the vault, because other entries may hold secrets; for the
// same reason no error quotes it.
//
// The lock is the home's. A program that does not take it, such as the client,
// loses a change only if it saves in the moment while ours is being written.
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
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/vault"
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
func (e *Editor) Check(_ context.Context, path, name string, entry ports.ClientEntry) error {
	_, err := e.checkPlan(path, maxFileSize, func(before []byte) ([]byte, error) { return plan(before, e.put(name, entry)) })
	return failed(path, err)
}

// Put implements [ports.ClientConfig].
func (e *Editor) Put(ctx context.Context, path, name string, entry ports.ClientEntry) error {
	return failed(path, e.edit(ctx, path, e.put(name, entry)))
}

// Delete implements [ports.ClientConfig].
func (e *Editor) Delete(ctx context.Context, path, name, agent string) error {
	return failed(path, e.edit(ctx, path, func(d *document) ([]byte, error) {
		if err := e.checkOwner(d, name, agent); err != nil {
			return nil, err
		}
		return d.without(name)
	}))
}

func (e *Editor) put(name string, entry ports.ClientEntry) change {
	return func(d *document) ([]byte, error) {
		agent := manifest.ReadRelay(entry.Args).Agent
		if err := e.checkOwner(d, name, agent); err != nil {
			return nil, err
		}
		if member(d.servers, name) == nil && e.servesAll(d, agent) { // a second entry would offer each tool twice
			return d.text, nil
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
	return e.rewrite(ctx, path, maxFileSize, func(path string, before []byte) ([]byte, error) {
		after, err := plan(before, change)
		if err != nil || after == nil {
			return nil, err
		}
		if err := e.keep(ctx, path, before); err != nil {
			return nil, fmt.Errorf("keep a backup: %w", err)
		}
		return after, nil
	})
}

// rewrite replaces a file with what next makes of it, unless that is nil. Next
// is given the path free of links, and is called again if the file moves on.
func (e *Editor) rewrite(ctx context.Context, path string, limit int64, next func(path string, before []byte) ([]byte, error)) error {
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
		// That may have waited for the store, while the client saved the file.
		if now, err := read(path, limit); err != nil {
			return err
		} else if bytes.Equal(now, before) {
			return files.Replace(path, after)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// resolve follows links, but none that an agent could have planted in its
// workspace to have us write one of the home's own files.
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

// plan returns what to replace a file's content with, or nil to leave it.
func plan(before []byte, change change) ([]byte, error) {
	text, err := files.DecodeText(before)
	if err != nil {
		return nil, err
	}
	d, err := parse(text)
	if err != nil {
		return nil, err
	}
	after, err := change(d)
	if err != nil || bytes.Equal(after, d.text) {
		return nil, err
	}
	if len(after) > maxFileSize && len(after) > len(before) {
		return nil, tooLarge(maxFileSize)
	}
	return after, nil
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
