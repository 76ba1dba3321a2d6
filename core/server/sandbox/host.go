package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// The places that programs need in order to run. Neither /var nor /run is among
// them: those hold services' data, and the sockets that start programs outside.
const (
	systemFolders = `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix/store /nix/var/nix/profiles /gnu/store /snap
		/home/linuxbrew/.linuxbrew /System /Library /Applications`
	systemState = `/etc/resolv.conf /etc/localtime /etc/machine-id /run/current-system /run/nscd /var/lib/sss/mc /var/lib/sss/pipes/nss
		/var/cache/fontconfig /var/lib/ca-certificates /var/db/dyld /var/db/timezone /var/run/mDNSResponder /var/select`
	devices = `/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty`
	// sharedFolders hold the files and sockets of many programs.
	sharedFolders = `/tmp /var/tmp /var /var/lib /run /dev /dev/shm /proc /home /mnt /media /Users /Volumes`
)

// Host is what the rules need to know of this machine.
type Host struct {
	// Files is the whole file system, from its root.
	Files fs.FS
	// Changed returns when a link was last made or moved, which its owner cannot forge.
	Changed func(link string) time.Time
	// Getenv reads Toolgate's own environment.
	Getenv func(name string) string
	// UserHome may be empty.
	UserHome string
	// Root is set if Toolgate runs as the administrator.
	Root bool
	// Secrets are Toolgate's home, its key file, and whatever its files link to.
	Secrets []string
	// Binaries are the names by which Toolgate is started, and Trusted other files
	// that Toolgate runs or trusts. No program may change them.
	Binaries, Trusted []string
}

// hostView is a host with a cache of its files, which lasts for one decision.
type hostView struct {
	Host
	disk
}

func (h Host) view() hostView { return hostView{h, disk{h.Files, map[string]fileInfo{}}} }

// systemRules are those that every confined program starts with.
func (m hostView) systemRules() (rules Rules) {
	rules.add(Rule{Access: Hidden}, "/dev", "/run") // also where all of "/" is given
	rules.add(Rule{Access: ReadOnly}, strings.Fields(systemFolders+" "+systemState+" "+devices)...)
	rules.add(Rule{Access: Private}, "/dev/shm")
	rules.add(Rule{Access: Hidden}, m.UserHome)
	return rules
}

// protectToolgate adds what holds for every program, confined or not.
func (m hostView) protectToolgate(rules Rules) Rules {
	rules.add(Rule{Access: ReadOnly, Fixed: true, AtMost: true}, slices.Concat(m.Binaries, m.Trusted)...)
	rules.add(Rule{Access: Secret, Fixed: true}, m.Secrets...)
	return rules
}

// inSystem reports whether a path that is free of links belongs to the operating system.
func (m hostView) inSystem(name string) bool {
	return containedInAny(strings.Fields(systemFolders), name) && !Contains("/opt", name) && !Contains(m.resolve(m.UserHome), name)
}

// isShared reports whether a folder that is free of links serves the whole machine.
func (m hostView) isShared(name string) bool {
	return slices.ContainsFunc(strings.Fields(systemFolders+" "+sharedFolders), func(folder string) bool { return Contains(name, m.resolve(folder)) }) ||
		name == m.resolve(path.Clean(m.Getenv("TMPDIR")))
}

// isSecret reports whether a path that is free of links lies among Toolgate's own files.
func (m hostView) isSecret(name string) bool {
	return slices.ContainsFunc(m.Secrets, func(secret string) bool { return Contains(m.resolve(secret), name) })
}

// mayBeProject reports whether a folder may be given to a server just because its client was started there.
func (m hostView) mayBeProject(folder string) bool {
	return m.isFolder(folder) && m.needsAgreement(folder) == "" && !m.isShared(m.resolve(folder))
}

// maxLinks is Linux's own limit on the links in one path.
const maxLinks = 40

// Link is a symbolic link.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// resolvedPath is the result of resolving a path, with every step on the way.
type resolvedPath struct {
	end   string   // the file's path without links, or after an error the last folder reached
	names []string // every folder and link passed, and the file
	links []Link
}

// disk reads the machine's files by their absolute paths. It caches what it finds,
// so it is for one decision and one goroutine.
type disk struct {
	root fs.FS
	seen map[string]fileInfo
}

type fileInfo struct {
	mode   fs.FileMode
	target string
	err    error
}

func fsPath(name string) string { return cmp.Or(strings.TrimPrefix(name, "/"), ".") }

func (d disk) lstat(name string) fileInfo {
	e, known := d.seen[name]
	if known {
		return e
	}
	var info fs.FileInfo
	if info, e.err = fs.Lstat(d.root, fsPath(name)); e.err == nil {
		if e.mode = info.Mode(); e.mode&fs.ModeSymlink != 0 {
			e.target, e.err = fs.ReadLink(d.root, fsPath(name))
		}
	}
	d.seen[name] = e
	return e
}

func (d disk) walk(name string) (resolvedPath, error) {
	r := resolvedPath{end: "/"}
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

// mode returns the mode of a file, following links.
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
	return slices.ContainsFunc(pathsIn(folder, names), d.exists)
}

func (d disk) list(folder string) ([]fs.DirEntry, error) { return fs.ReadDir(d.root, fsPath(folder)) }
