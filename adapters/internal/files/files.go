// Package files is how the adapters write, lock and watch files in the home.
package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// ReplaceUsers is [Replace] for a file that is the user's and not Toolgate's. The file keeps its owner,
// and those of its permissions that are in limit. What root makes new goes to the owner of the folder above.
func ReplaceUsers(path string, content []byte, limit fs.FileMode) error {
	path, err := Resolve(path)
	if err != nil {
		return err
	}
	missing, model := Missing(path), path
	if len(missing) > 0 {
		model = filepath.Dir(missing[len(missing)-1])
	}
	info, err := os.Stat(model)
	if err != nil {
		return err
	}
	return place(path, content, func(temp, path string) (err error) {
		if len(missing) == 0 {
			if copyOwner(info, temp) != nil { // The group's permissions would then go to another group.
				limit &^= 0o070
			}
			err = os.Chmod(temp, info.Mode().Perm()&limit)
		} else if os.Geteuid() == 0 {
			for _, made := range append(missing[1:], temp) {
				err = errors.Join(err, copyOwner(info, made))
			}
		}
		if err != nil {
			return err
		}
		return os.Rename(temp, path)
	})
}

// Missing returns a path and then the folders above it, as far as they do not exist.
func Missing(path string) (missing []string) {
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	return missing
}

// ReplaceProgram is [Replace] for a file that must be executable at every moment.
func ReplaceProgram(path string, content []byte) error {
	return place(path, content, func(temp, path string) error {
		if err := os.Chmod(temp, DirMode); err != nil {
			return err
		}
		return os.Rename(temp, path)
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
	if name == ".." { // leaving a missing folder could lead back to a link, and so loop for ever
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

// ReplaceStream is [Replace] for content that write produces. It neither creates
// the folder nor follows a symbolic link.
func ReplaceStream(path string, write func(io.Writer) error) error {
	return placeStream(path, write, os.Rename)
}

func place(path string, content []byte, publish func(temp, path string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), DirMode); err != nil {
		return err
	}
	return placeStream(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}, publish)
}

// placeStream writes and syncs a temporary file beside path, and has publish give it that name.
func placeStream(path string, write func(io.Writer) error, publish func(temp, path string) error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if cause, failed := errors.AsType[*fs.PathError](err); failed { // the temporary name would mean nothing to a person
		return fmt.Errorf("write in the folder %s: %w", dir, cause.Err)
	} else if err != nil {
		return err
	}
	defer os.Remove(temp.Name()) // already gone after a rename
	if err = write(temp); err == nil {
		err = temp.Sync()
	}
	if err := errors.Join(err, temp.Close()); err != nil {
		return err
	}
	if err := publish(temp.Name(), path); err != nil {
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

// DecodeText returns a file's content as UTF-8 with no byte order mark.
func DecodeText(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}

// ByteOrderMark returns the mark that a file's content starts with, if any.
func ByteOrderMark(content []byte) []byte {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(content, []byte(mark)) {
			return []byte(mark)
		}
	}
	return nil
}

// EncodeText is the reverse of [DecodeText], for a file that started with a byte order mark.
func EncodeText(text, mark []byte) ([]byte, error) {
	if len(mark) == 2 {
		return unicode.UTF16(unicode.Endianness(mark[0] == 0xff), unicode.UseBOM).NewEncoder().Bytes(text)
	}
	return slices.Concat(mark, text), nil
}
