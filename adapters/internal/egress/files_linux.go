package egress

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxLinks is Linux's own limit on the links in one path.
const maxLinks = 40

// maxCompared is the size up to which a hook is compared with the file that is to replace it.
const maxCompared = 1 << 20

// errWait means that a call would block, and is to be tried again.
var errWait = errors.New("the call has to wait")

// arguments are those of a system call.
type arguments = [6]uint64

// A fileCall is a system call that writes to a file, gives it a name or removes one.
type fileCall struct {
	// do takes the arguments of the call's newest form, such as those of renameat2 for rename.
	do func(*write, arguments) (int, error)
	// convert is nil for a call that has that form.
	convert func(arguments) arguments
	// openFlags, unless it is 0, is the index of the flags of a call that may only be reading.
	openFlags uint32
}

// fileCalls returns the file calls of this architecture, by their numbers.
func fileCalls() map[int32]fileCall {
	const here = 1<<32 + unix.AT_FDCWD
	onePath := func(a arguments) arguments { return arguments{here, a[0], a[1], a[2]} }
	twoPaths := func(a arguments) arguments { return arguments{here, a[0], here, a[1]} }
	renameat := fileCall{do: (*write).rename, convert: func(a arguments) arguments { return arguments{a[0], a[1], a[2], a[3]} }}
	calls := map[int32]fileCall{
		unix.SYS_OPENAT: {do: (*write).open, openFlags: 2}, unix.SYS_TRUNCATE: {do: (*write).truncate, convert: onePath},
		unix.SYS_MKDIRAT: {do: (*write).mkdir}, unix.SYS_MKNODAT: {do: (*write).mknod}, unix.SYS_SYMLINKAT: {do: (*write).symlink},
		unix.SYS_LINKAT: {do: (*write).link}, unix.SYS_RENAMEAT2: {do: (*write).rename}, unix.SYS_UNLINKAT: {do: (*write).unlink},
	}
	// Package unix has the names of the older calls only on the architectures that have them.
	if runtime.GOARCH == "arm64" {
		calls[38] = renameat
		return calls
	}
	const open, rename, mkdir, creat, link, unlink, symlink, mknod = 2, 82, 83, 85, 86, 87, 88, 133
	calls[unlink] = fileCall{do: (*write).unlink, convert: onePath}
	calls[264] = renameat
	calls[open] = fileCall{do: (*write).open, convert: onePath, openFlags: 1}
	calls[creat] = fileCall{do: (*write).open, convert: func(a arguments) arguments {
		return arguments{here, a[0], unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC, a[1]}
	}}
	calls[mkdir], calls[mknod] = fileCall{do: (*write).mkdir, convert: onePath}, fileCall{do: (*write).mknod, convert: onePath}
	calls[rename], calls[link] = fileCall{do: (*write).rename, convert: twoPaths}, fileCall{do: (*write).link, convert: twoPaths}
	calls[symlink] = fileCall{do: (*write).symlink, convert: func(a arguments) arguments { return arguments{a[0], here, a[1]} }}
	return calls
}

// stopWrites adds the rules that bring the file calls to the guard. The other ways
// to write fail as on an older system, so that programs fall back on those calls.
func (f *filter) stopWrites(calls map[int32]fileCall) {
	f.add(unix.SYS_IO_URING_SETUP, missing)
	f.add(unix.SYS_OPENAT2, missing)
	for number, call := range calls {
		if call.openFlags == 0 {
			f.add(uint32(number), notify)
			continue
		}
		f.add(uint32(number), unsupported, hasFlag(call.openFlags, unix.O_TMPFILE))
		for _, flag := range []uint32{unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC} {
			f.add(uint32(number), notify, hasFlag(call.openFlags, flag))
		}
	}
}

// A write is a file call that the guard is carrying out in the program's place.
type write struct {
	*call
	guard   *Guard
	folders []int // These are closed afterwards.
}

// answerWrite answers a file call, unless that has to wait. Calls are answered one at a time, so no
// folder can be moved or filled between a check and its write. The thread must have its own umask.
func (g *Guard) answerWrite(c *call) (answered bool) {
	w, kind, args := &write{call: c, guard: g}, g.fileCalls[c.number], c.args
	if kind.convert != nil {
		args = kind.convert(args)
	}
	result, err := kind.do(w, args)
	for _, folder := range w.folders {
		_ = unix.Close(folder)
	}
	if errors.Is(err, errWait) {
		return false
	}
	c.reply(result, err)
	return true
}

// An entry is a name in a folder, which need not exist.
type entry struct {
	// folder belongs to the sandbox's own mounts, so that what is read-only there is so for the guard too.
	folder int
	// name keeps a final slash, and path is free of links.
	name, path string
	exists     bool
	kind       fs.FileMode
	isMount    bool
}

// find looks up a path that the program has passed. It fails unless the guard covers that path,
// but still returns the entry if it has found one.
func (w *write) find(start, address uint64, follow bool) (e entry, ok bool) {
	name := w.readText(address)
	if from := int(int32(start)); name == "" {
		return e, false
	} else if name[0] != '/' && from == unix.AT_FDCWD {
		name = "/proc/self/cwd/" + name
	} else if name[0] != '/' {
		name = descriptorPath(from) + "/" + name
	}
	for range maxLinks {
		if e, ok = w.lookUp(w.withoutProc(name)); !ok || !follow || e.kind != fs.ModeSymlink {
			return e, ok && w.guard.Hooks.Covers(e.path)
		}
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(e.folder, e.name, target)
		if err != nil {
			break
		}
		if name = string(target[:n]); !filepath.IsAbs(name) {
			name = filepath.Dir(e.path) + "/" + name
		}
	}
	return e, false
}

// withoutProc spells out a path that starts at the program's working folder or at one of its descriptors.
func (w *write) withoutProc(name string) string {
	for prefix, own := range map[string]string{"/proc/self/fd/": "fd/", "/dev/fd/": "fd/", "/proc/self/cwd": "cwd"} {
		if rest, found := strings.CutPrefix(name, prefix); found {
			number, _, _ := strings.Cut(rest, "/")
			if start, _ := os.Readlink(w.proc(own + number)); filepath.IsAbs(start) {
				return start + rest[len(number):]
			}
			return ""
		}
	}
	return name
}

func (w *write) lookUp(name string) (e entry, ok bool) {
	parent, last := filepath.Split(strings.TrimRight(name, "/"))
	if last == "" || last == "." || last == ".." {
		return e, false
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	folder, err := unix.Openat2(w.guard.root, parent, &how)
	for errors.Is(err, unix.EAGAIN) && w.checkPending() == nil { // Something was renamed while ".." was followed.
		folder, err = unix.Openat2(w.guard.root, parent, &how)
	}
	if err != nil {
		return e, false
	}
	w.folders = append(w.folders, folder)
	resolved, err := os.Readlink(descriptorPath(folder))
	if err != nil {
		return e, false
	}
	var info unix.Statx_t
	err = unix.Statx(folder, last, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &info)
	return entry{
		folder: folder, name: name[len(parent):], path: filepath.Join(resolved, last),
		exists: err == nil, kind: kindOf(info.Mode), isMount: info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, err == nil || errors.Is(err, unix.ENOENT)
}

func kindOf(mode uint16) fs.FileMode {
	switch mode & unix.S_IFMT {
	case 0, unix.S_IFREG:
		return 0
	case unix.S_IFDIR:
		return fs.ModeDir
	case unix.S_IFLNK:
		return fs.ModeSymlink
	case unix.S_IFIFO:
		return fs.ModeNamedPipe
	}
	return fs.ModeIrregular
}

// readText reads a path from the program's memory. It returns "" if that fails.
func (c *call) readText(address uint64) string {
	var text [unix.PathMax]byte
	local := []unix.Iovec{{Base: &text[0]}}
	local[0].SetLen(len(text))
	// The memory after the path's page may not be mapped.
	first := len(text) - int(address%uint64(len(text)))
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: first}, {Base: uintptr(address) + uintptr(first), Len: len(text) - first}}
	n, _ := unix.ProcessVMReadv(int(c.thread), local, remote, 0)
	return string(text[:max(0, bytes.IndexByte(text[:max(0, n)], 0))])
}

// asProgram runs an operation with the program's umask and, for root, with the user that the program has become.
func (w *write) asProgram(operation func() error) error {
	status, err := os.ReadFile(w.proc("status"))
	if err = cmp.Or(err, w.checkPending()); err != nil {
		return errContinue
	}
	last := func(field string, base int) int {
		_, rest, _ := strings.Cut(string(status), "\n"+field+":")
		line, _, _ := strings.Cut(rest, "\n")
		number, _ := strconv.ParseUint(line[strings.LastIndexByte(line, '\t')+1:], base, 32)
		return int(number)
	}
	unix.Umask(last("Umask", 8))
	if os.Geteuid() == 0 {
		_, _ = unix.Setfsgid(last("Gid", 10)), unix.Setfsuid(last("Uid", 10))
		defer func() { _, _ = unix.Setfsuid(0), unix.Setfsgid(os.Getegid()) }()
	}
	return operation()
}

// leaveToKernel passes on a change that the guard does not cover. The kernel refuses one to a hook
// that is mounted read-only, and tells only the program, so that is reported here.
func (w *write) leaveToKernel(changed ...entry) error {
	for _, e := range changed {
		w.guard.Hooks.ReportReadOnly(e.path)
	}
	return errContinue
}

func (w *write) open(a arguments) (int, error) {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	flags := int(int32(a[2]))
	e, ok := w.find(a[0], a[1], flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive)
	if flags&unix.O_PATH != 0 || !e.exists && flags&unix.O_CREAT == 0 {
		return 0, errContinue
	} else if !ok {
		return 0, w.leaveToKernel(e)
	}
	file, err := w.openEntry(e, flags, uint32(a[3]))
	if (errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EWOULDBLOCK)) && flags&unix.O_NONBLOCK == 0 {
		return 0, errWait // A pipe has no reader yet, or another process has a lease on the file.
	} else if err != nil {
		return 0, err
	}
	defer unix.Close(file)
	if err := unix.SetNonblock(file, flags&unix.O_NONBLOCK != 0); err != nil {
		return 0, err
	}
	request := addDescriptor{id: w.id, source: uint32(file), targetFlags: uint32(flags & unix.O_CLOEXEC)}
	return w.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// openEntry opens only regular files and pipes, and never blocks.
func (w *write) openEntry(e entry, flags int, mode uint32) (file int, err error) {
	if e.kind&^fs.ModeNamedPipe != 0 || strings.HasSuffix(e.name, "/") {
		return 0, errContinue
	}
	if !w.guard.Hooks.MayWrite(e.path, e.kind) {
		return 0, unix.EACCES
	}
	err = w.asProgram(func() (err error) {
		file, err = unix.Openat(e.folder, e.name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
		return err
	})
	return file, err
}

func (w *write) truncate(a arguments) (int, error) {
	e, ok := w.find(a[0], a[1], true)
	if !e.exists {
		return 0, errContinue
	} else if !ok {
		return 0, w.leaveToKernel(e)
	}
	file, err := w.openEntry(e, unix.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(file)
	return 0, unix.Ftruncate(file, int64(a[2]))
}

// create makes a new entry of a kind with an operation.
func (w *write) create(start, address uint64, kind fs.FileMode, operation func(entry) error) (int, error) {
	switch e, ok := w.find(start, address, false); {
	case e.exists:
		return 0, errContinue
	case !ok:
		return 0, w.leaveToKernel(e)
	case !w.guard.Hooks.MayWrite(e.path, kind):
		return 0, unix.EACCES
	default:
		return 0, w.asProgram(func() error { return operation(e) })
	}
}

func (w *write) mkdir(a arguments) (int, error) {
	return w.create(a[0], a[1], fs.ModeDir, func(e entry) error { return unix.Mkdirat(e.folder, e.name, uint32(a[2])) })
}

// mknod makes no device, which the guard may be allowed to and the program is not.
func (w *write) mknod(a arguments) (int, error) {
	mode := uint16(a[2])
	if kindOf(mode)&^fs.ModeNamedPipe != 0 {
		return 0, errContinue
	}
	return w.create(a[0], a[1], kindOf(mode), func(e entry) error { return unix.Mknodat(e.folder, e.name, uint32(mode), 0) })
}

func (w *write) symlink(a arguments) (int, error) {
	target := w.readText(a[0])
	return w.create(a[1], a[2], fs.ModeSymlink, func(e entry) error { return unix.Symlinkat(target, e.folder, e.name) })
}

func (w *write) link(a arguments) (int, error) {
	from, ok := w.find(a[0], a[1], a[4]&unix.AT_SYMLINK_FOLLOW != 0)
	if !ok || !from.exists || strings.HasSuffix(from.name, "/") {
		return 0, errContinue
	}
	if !w.guard.Hooks.MayWrite(from.path, from.kind) { // The hook could be written by its other name.
		return 0, unix.EACCES
	}
	return w.create(a[2], a[3], from.kind, func(to entry) error { return unix.Linkat(from.folder, from.name, to.folder, to.name, 0) })
}

func (w *write) rename(a arguments) (int, error) {
	hooks, flags := w.guard.Hooks, uint(uint32(a[4]))
	from, coversFrom := w.find(a[0], a[1], false)
	to, coversTo := w.find(a[2], a[3], false)
	switch {
	case !from.exists, flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0:
		return 0, errContinue
	case coversFrom && !coversTo && sameContent(from, to): // Git saves its settings unchanged when it deletes a branch.
		return 0, errContinue
	case !coversFrom, !coversTo:
		return 0, w.leaveToKernel(from, to)
	// Linux refuses to rename a mount point only to the processes of that mount's namespace.
	case from.isMount, to.isMount, hooks.Pinned(from.path), hooks.Pinned(to.path):
		return 0, unix.EBUSY
	case !hooks.MayMove(from.path, to.path, from.kind), flags&unix.RENAME_EXCHANGE != 0 && !hooks.MayMove(to.path, from.path, to.kind):
		return 0, unix.EACCES
	}
	return 0, w.asProgram(func() error { return unix.Renameat2(from.folder, from.name, to.folder, to.name, flags) })
}

// sameContent reports whether two entries are small regular files with the same bytes.
func sameContent(a, b entry) bool {
	read := func(e entry) ([]byte, bool) {
		if !e.exists || e.kind != 0 {
			return nil, false
		}
		descriptor, err := unix.Openat(e.folder, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, false
		}
		file := os.NewFile(uintptr(descriptor), e.path)
		defer file.Close()
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxCompared {
			return nil, false
		}
		content, err := io.ReadAll(io.LimitReader(file, maxCompared))
		return content, err == nil
	}
	first, ok := read(b)
	if !ok {
		return false
	}
	second, ok := read(a)
	return ok && bytes.Equal(first, second)
}

// unlink keeps a hook that the program could not make again, since Git removes a file before it writes
// the new one. The kernel carries out the other removals, so this stops only a program that does not evade it.
func (w *write) unlink(a arguments) (int, error) {
	hooks := w.guard.Hooks
	switch e, ok := w.find(a[0], a[1], false); {
	case !e.exists, e.kind.IsDir():
	case ok && !hooks.MayWrite(e.path, e.kind), !ok && hooks.ReportReadOnly(e.path):
		return 0, unix.EACCES
	}
	return 0, errContinue
}
