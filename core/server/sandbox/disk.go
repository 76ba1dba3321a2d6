package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// maxLinks is Linux's own limit on the links in one path.
const maxLinks = 40

// Link is a symbolic link.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// route is the way that the system takes to a file.
type route struct {
	end   string   // the file's path without links, or after an error the last folder reached
	names []string // every folder and link passed, and the file
	links []Link
}

// disk reads the machine's files by their absolute paths. It looks at each name
// only once, so it serves one decision and one goroutine.
type disk struct {
	root fs.FS
	seen map[string]entry
}

type entry struct {
	mode   fs.FileMode
	target string
	err    error
}

func relative(name string) string { return cmp.Or(strings.TrimPrefix(name, "/"), ".") }

func (d disk) lstat(name string) entry {
	e, known := d.seen[name]
	if known {
		return e
	}
	var info fs.FileInfo
	if info, e.err = fs.Lstat(d.root, relative(name)); e.err == nil {
		if e.mode = info.Mode(); e.mode&fs.ModeSymlink != 0 {
			e.target, e.err = fs.ReadLink(d.root, relative(name))
		}
	}
	d.seen[name] = e
	return e
}

func (d disk) walk(name string) (route, error) {
	r := route{end: "/"}
	if !path.IsAbs(name) {
		return r, fs.ErrNotExist
	}
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(r.end, part)
		e := d.lstat(next)
		if e.err != nil {
			return r, e.err
		}
		r.names = append(r.names, next)
		if e.target == "" {
			r.end = next
			continue
		}
		if r.links = append(r.links, Link{Path: next, Target: e.target}); len(r.links) > maxLinks {
			return r, &fs.PathError{Op: "follow", Path: name, Err: errors.New("too many links")}
		}
		if rest = e.target + "/" + rest; path.IsAbs(e.target) {
			r.end = "/"
		}
	}
	return r, nil
}

// resolve returns a path without links, or as it is if it does not exist.
func (d disk) resolve(name string) string {
	if r, err := d.walk(name); err == nil {
		return r.end
	}
	return name
}

// mode follows links.
func (d disk) mode(name string) (_ fs.FileMode, exists bool) {
	r, err := d.walk(name)
	return d.lstat(r.end).mode, err == nil
}

func (d disk) exists(name string) bool {
	_, exists := d.mode(name)
	return exists
}

func (d disk) isFolder(name string) bool {
	mode, exists := d.mode(name)
	return exists && mode.IsDir()
}

// isProgram is false for a socket, whatever its mode says.
func (d disk) isProgram(name string) bool {
	mode, exists := d.mode(name)
	return exists && mode.IsRegular() && mode&0o111 != 0
}

// has reports whether a folder has one of the entries that a text names.
func (d disk) has(folder, names string) bool {
	return slices.ContainsFunc(below(folder, names), d.exists)
}

func (d disk) list(folder string) ([]fs.DirEntry, error) { return fs.ReadDir(d.root, relative(folder)) }
