// Package files is how the adapters write, lock and watch files in the home.
package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Only the owner may read what Toolgate keeps.
const (
	FileMode fs.FileMode = 0o600
	DirMode  fs.FileMode = 0o700
)

// Replace writes a file durably at [FileMode]. After a crash it is either
// whole or as it was. A symbolic link keeps pointing at it.
func Replace(path string, content []byte) error {
	path, err := Resolve(path)
	if err != nil {
		return err
	}
	return place(path, content, os.Rename)
}

// ReplaceProgram is [Replace] for a file that must be executable at every moment.
func ReplaceProgram(path string, content []byte) error {
	return place(path, content, func(draft, path string) error {
		if err := os.Chmod(draft, DirMode); err != nil {
			return err
		}
		return os.Rename(draft, path)
	})
}

// Resolve returns the absolute name, free of symbolic links, of the file that
// a write to path would reach. Neither the file nor its folder need exist.
func Resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return filepath.Abs(resolved)
	}
	if !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return "", err
	}
	parent, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
	dir, err := Resolve(cmp.Or(parent, "."))
	if err != nil {
		return "", err
	}
	if name == ".." { // out of a missing folder, which could lead back to a link for ever
		return "", &fs.PathError{Op: "resolve", Path: path, Err: fs.ErrNotExist}
	}
	path = filepath.Join(dir, name)
	target, err := os.Readlink(path)
	switch {
	case err != nil:
		return path, nil //nolint:nilerr // not a link, so this is the missing file
	case filepath.IsAbs(target):
		return Resolve(target)
	}
	return Resolve(dir + string(filepath.Separator) + target) // Join would fold ".." across links
}

// Create is like [Replace], but fails with fs.ErrExist if the file is there.
func Create(path string, content []byte) error { return place(path, content, os.Link) }

func place(path string, content []byte, publish func(draft, path string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, DirMode); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) // already gone after a rename
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := publish(draft.Name(), path); err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes a folder's new and renamed entries durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
