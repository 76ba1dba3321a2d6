package homes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// Link lets a program find the given paths through its own home, dir: each one
// in the user's home gets a link at the same relative place. Links to paths that
// are no longer given are removed, and what is in a link's way is renamed.
// Link writes nothing if the links are right already.
func (h Homes) Link(dir string, given []string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	wanted := h.linkNames(given)
	missing := func(name string) bool { return !h.isLink(root, name) }
	if slices.Equal(readLinks(dir), wanted) && !slices.ContainsFunc(wanted, missing) {
		return nil
	}
	unlock, err := lock(dir)
	if err != nil {
		return err
	}
	defer unlock()
	for _, name := range readLinks(dir) {
		if !slices.Contains(wanted, name) && h.isLink(root, name) {
			if err := root.Remove(name); err != nil {
				return fmt.Errorf("remove a link from %s: %w", dir, err)
			}
			// Remove fails for a folder that is not empty.
			for parent := filepath.Dir(name); isFolder(root, parent) && root.Remove(parent) == nil; {
				parent = filepath.Dir(parent)
			}
		}
	}
	// The list is written first, so that it names every link after a crash.
	if err := files.Replace(dir+".links", []byte(strings.Join(wanted, "\x00"))); err != nil {
		return err
	}
	for _, name := range wanted {
		if missing(name) {
			if err := h.link(root, name); err != nil {
				return fmt.Errorf("link ~/%s into %s: %w", name, dir, err)
			}
		}
	}
	return nil
}

// linkNames returns the sorted, relative names of the given paths that need a link of their own.
func (h Homes) linkNames(given []string) (names []string) {
	for _, path := range slices.Sorted(slices.Values(given)) {
		name, inside := below(h.UserHome, path)
		_, ours := below(h.Dir, path)
		if inside && name != "." && !ours && !covers(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func covers(links []string, name string) bool {
	return slices.ContainsFunc(links, func(link string) bool {
		_, inside := below(link, name)
		return inside
	})
}

// isLinked reports whether a name in the home at dir leads to the user's own file.
func isLinked(dir, name string) bool { return covers(readLinks(dir), name) }

// readLinks returns the names of the links that were last made in a home.
func readLinks(dir string) []string {
	list, _ := os.ReadFile(dir + ".links") // Without the list, there are no links.
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 })
}

func (h Homes) isLink(root *os.Root, name string) bool {
	target, err := root.Readlink(name)
	return err == nil && target == filepath.Join(h.UserHome, name)
}

func isFolder(root *os.Root, name string) bool {
	info, err := root.Lstat(name)
	return err == nil && info.IsDir()
}

func (h Homes) link(root *os.Root, name string) error {
	if err := makeFolder(root, filepath.Dir(name)); err != nil {
		return err
	}
	if err := moveAside(root, name); err != nil {
		return err
	}
	return root.Symlink(filepath.Join(h.UserHome, name), name)
}

// makeFolder makes a folder with its parents, and renames whatever else has one of their names.
func makeFolder(root *os.Root, name string) error {
	if name == "." {
		return nil
	}
	if err := makeFolder(root, filepath.Dir(name)); err != nil || isFolder(root, name) {
		return err
	}
	if err := moveAside(root, name); err != nil {
		return err
	}
	return root.MkdirAll(name, files.DirMode)
}

func moveAside(root *os.Root, name string) error {
	if _, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return root.Rename(name, tree{root.Name(), name}.freeName(movedSuffix).name)
}
