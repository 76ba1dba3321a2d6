package homes

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// These limit the work that a server can cause with what it has written.
const (
	maxTreeSize    = 1 << 30
	maxTreeEntries = 200_000
	maxTreeDepth   = 64
)

var errTooLarge = fmt.Errorf("it has more than %d GiB, %d files or %d levels of folders", maxTreeSize>>30, maxTreeEntries, maxTreeDepth)

// tree is a file or a folder with everything in it, at name below dir. No link is followed out of dir.
// Only plain files count as its content, not links, pipes or sockets. A tree with an empty dir does
// not exist.
type tree struct{ dir, name string }

func (t tree) path() string { return filepath.Join(t.dir, t.name) }

func (t tree) join(name string) tree { return tree{t.dir, filepath.Join(t.name, name)} }

func (t tree) withRoot(use func(*os.Root) error) error {
	if t.dir == "" {
		return fs.ErrNotExist
	}
	// With the final separator, opening a named pipe fails instead of blocking.
	root, err := os.OpenRoot(t.dir + string(filepath.Separator))
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

// stat returns nil if nothing can be found there.
func (t tree) stat() (info fs.FileInfo) {
	_ = t.withRoot(func(root *os.Root) (err error) {
		info, err = root.Lstat(t.name)
		return err
	})
	return info
}

func (t tree) exists() bool { return t.stat() != nil }

func (t tree) isFolder() bool {
	info := t.stat()
	return info != nil && info.IsDir()
}

// children returns what is in a folder, and nothing for anything else.
func (t tree) children() (found []tree) {
	_ = t.withRoot(func(root *os.Root) error {
		names, err := list(root, t.name)
		for _, name := range names {
			found = append(found, t.join(name))
		}
		return err
	})
	return found
}

// glob returns the descendants that match one pattern for each level.
func (t tree) glob(patterns ...string) (found []tree) {
	if len(patterns) == 0 {
		return []tree{t}
	}
	for _, child := range t.children() {
		// All callers' patterns are valid.
		if match, _ := filepath.Match(patterns[0], filepath.Base(child.name)); match {
			found = append(found, child.glob(patterns[1:]...)...)
		}
	}
	return found
}

// open opens a file or a folder of the given type, and refuses a link to one.
func open(root *os.Root, name string, kind fs.FileMode) (*os.File, fs.FileInfo, error) {
	wrongKind := fmt.Errorf("%s is not a plain file", filepath.Join(root.Name(), name))
	if info, err := root.Lstat(name); err != nil {
		return nil, nil, err
	} else if info.Mode().Type() != kind {
		return nil, nil, wrongKind
	}
	// It may have been replaced by a named pipe since.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || info.Mode().Type() != kind {
		return nil, nil, errors.Join(wrongKind, err, file.Close())
	}
	return file, info, nil
}

func list(root *os.Root, name string) ([]string, error) {
	folder, _, err := open(root, name, fs.ModeDir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(maxTreeEntries + 1)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	slices.Sort(names)
	return names, err
}

// walk visits the plain files in order, by their names below the tree. The name
// is "." if the tree is one file.
func (t tree) walk(visit func(root *os.Root, name string, info fs.FileInfo) error) error {
	entries := 0
	var descend func(root *os.Root, name string) error
	descend = func(root *os.Root, name string) error {
		if entries++; entries > maxTreeEntries || strings.Count(name, string(filepath.Separator)) > maxTreeDepth {
			return errTooLarge
		}
		info, err := root.Lstat(filepath.Join(t.name, name))
		switch {
		case err != nil:
			return err
		case info.Mode().IsRegular():
			return visit(root, name, info)
		case !info.IsDir():
			return nil
		}
		children, err := list(root, filepath.Join(t.name, name))
		for i := 0; err == nil && i < len(children); i++ {
			err = descend(root, filepath.Join(name, children[i]))
		}
		return err
	}
	return t.withRoot(func(root *os.Root) error { return descend(root, ".") })
}

// hasFiles reports whether the tree holds a plain file. It is also true for a tree that exists but cannot be read.
func (t tree) hasFiles() bool {
	return t.exists() && t.walk(func(*os.Root, string, fs.FileInfo) error { return fs.SkipAll }) != nil
}

// readFiles visits the content of each file that keep accepts, or of every file if keep is nil.
func (t tree) readFiles(keep func(string, fs.FileInfo) bool, visit func(name string, info fs.FileInfo, content io.Reader) error) error {
	left := int64(maxTreeSize)
	return t.walk(func(root *os.Root, name string, info fs.FileInfo) error {
		if keep != nil && !keep(name, info) {
			return nil
		}
		file, info, err := open(root, filepath.Join(t.name, name), 0)
		if err != nil {
			return err
		}
		defer file.Close()
		if info.Size() > left {
			return errTooLarge
		}
		left -= info.Size()
		return visit(name, info, io.LimitReader(file, info.Size()))
	})
}

// version identifies the content of a tree. It is zero if there is no tree.
type version struct {
	digest   string
	modified time.Time
}

func (t tree) version() (v version, err error) {
	if !t.exists() {
		return version{}, nil
	}
	hash := sha256.New()
	err = t.readFiles(nil, func(name string, info fs.FileInfo, content io.Reader) error {
		if info.ModTime().After(v.modified) {
			v.modified = info.ModTime()
		}
		fmt.Fprintf(hash, "%q %d\n", name, info.Size())
		_, err := io.Copy(hash, content)
		return err
	})
	v.digest = fmt.Sprintf("%x", hash.Sum(nil))
	return v, err
}

// copyFrom copies the files of another tree that keep accepts, with their times.
func (t tree) copyFrom(from tree, keep func(string, fs.FileInfo) bool) error {
	return t.withRoot(func(root *os.Root) error {
		return from.readFiles(keep, func(name string, info fs.FileInfo, content io.Reader) error {
			name = filepath.Join(t.name, name)
			if err := root.MkdirAll(filepath.Dir(name), files.DirMode); err != nil {
				return err
			}
			if err := create(root, name, info.Mode()&files.DirMode|files.FileMode, content); err != nil {
				return err
			}
			return errors.Join(root.Chtimes(name, time.Time{}, info.ModTime()), syncFolder(root, filepath.Dir(name)))
		})
	})
}

// replaceWith makes the tree a copy of another, in one rename. What was there is first renamed to kept.
func (t tree) replaceWith(from, kept tree) error {
	temp := tree{t.dir, t.name + tempSuffix}
	return t.withRoot(func(root *os.Root) error {
		if err := root.RemoveAll(temp.name); err != nil { // A killed process may have left it.
			return err
		}
		defer root.RemoveAll(temp.name) //nolint:errcheck // it is gone after the rename, or goes the next time
		if err := temp.copyFrom(from, nil); err != nil {
			return err
		}
		if info, err := root.Lstat(t.name); err == nil && info.Mode().IsRegular() { // A file keeps the mode of the one that it replaces.
			if copied, err := root.Lstat(temp.name); err == nil && copied.Mode().IsRegular() {
				if err := root.Chmod(temp.name, info.Mode().Perm()); err != nil {
					return err
				}
			}
		}
		if t.exists() {
			if err := root.Rename(t.name, kept.name); err != nil {
				return err
			}
		}
		if err := root.Rename(temp.name, t.name); err != nil {
			return err
		}
		return syncFolder(root, filepath.Dir(t.name))
	})
}

// freeName returns the tree's name with a suffix, and with a number if that is taken.
func (t tree) freeName(suffix string) tree {
	free := tree{t.dir, t.name + suffix}
	for n := 2; free.exists(); n++ {
		free.name = fmt.Sprintf("%s%s-%d", t.name, suffix, n)
	}
	return free
}

// read returns the content of a tree that is one file, or nil if there is none.
func (t tree) read(limit int64) (content []byte, err error) {
	err = t.withRoot(func(root *os.Root) error {
		file, info, err := open(root, t.name, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		if info.Size() > limit {
			return fmt.Errorf("%s is larger than %d MiB", t.path(), limit>>20)
		}
		content = make([]byte, info.Size())
		_, err = io.ReadFull(file, content)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// write replaces a tree that is one file, durably and keeping its mode.
func (t tree) write(content io.Reader) error {
	return t.withRoot(func(root *os.Root) error {
		mode := files.FileMode
		if info, err := root.Lstat(t.name); err == nil && info.Mode().IsRegular() {
			mode = info.Mode().Perm()
		}
		temp := t.name + "." + rand.Text()[:8] + tempSuffix
		defer root.Remove(temp) //nolint:errcheck // it is gone after the rename
		if err := create(root, temp, mode, content); err != nil {
			return err
		}
		if err := root.Rename(temp, t.name); err != nil {
			return err
		}
		return syncFolder(root, filepath.Dir(t.name))
	})
}

func create(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, files.FileMode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	_ = file.Chmod(mode) // Some file systems have no modes.
	return errors.Join(err, file.Sync(), file.Close())
}

func syncFolder(root *os.Root, name string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a folder.
		return nil
	}
	folder, _, err := open(root, name, fs.ModeDir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
