//go:build linux || darwin

package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/toolgate/toolgate/core/confine"
)

// maxLinks is Linux's own limit on the links in one path.
const maxLinks = 40

// route is the way that the system takes to a file.
type route struct {
	end   string   // the file's path without links
	names []string // every folder and link passed, and the file
	links []confine.Link
}

// walker follows paths, and looks at each name only once.
type walker map[string]string // a link's target, or ""

func (w walker) walk(path string) (route, error) {
	r := route{end: "/"}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(r.end, name)
		target, err := w.target(next)
		if err != nil {
			return r, err
		}
		r.names = append(r.names, next)
		if target == "" {
			r.end = next
			continue
		}
		if r.links = append(r.links, confine.Link{Path: next, Target: target}); len(r.links) > maxLinks {
			return r, &fs.PathError{Op: "follow", Path: path, Err: syscall.ELOOP}
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			r.end = "/"
		}
	}
	return r, nil
}

func (w walker) target(path string) (string, error) {
	if target, known := w[path]; known {
		return target, nil
	}
	info, err := os.Lstat(path)
	var target string
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		target, err = os.Readlink(path)
	}
	if err == nil {
		w[path] = target
	}
	return target, err
}
