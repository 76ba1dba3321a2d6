package egress

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// open finds a file as the program would, and returns an O_PATH descriptor and
// the file's path without links.
func (c *call) open(path string) (int, string, error) {
	if !filepath.IsAbs(path) {
		folder, err := os.Readlink(c.proc("cwd"))
		if err != nil {
			return 0, "", err
		}
		path = folder + "/" + path
	}
	root, err := unix.Open(c.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, "", err
	}
	defer unix.Close(root)
	file, err := unix.Openat2(root, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		return 0, "", err
	}
	resolved, err := os.Readlink(descriptorPath(file))
	if err = errors.Join(err, c.checkPending()); err != nil {
		_ = unix.Close(file)
	}
	return file, resolved, err
}

// connectUnix connects through a descriptor of the file that it has checked,
// so that it does not matter if the path changes meanwhile.
func (g *Guard) connectUnix(c *call) error {
	unlimited := g.OwnNetwork && g.Sockets == nil
	to := &unix.SockaddrUnix{Name: c.path}
	if c.path[0] != 0 {
		file, path, err := c.open(c.path)
		if err != nil {
			return err
		}
		defer unix.Close(file)
		if !unlimited && (g.Sockets == nil || !g.Sockets(path)) {
			return unix.EACCES
		}
		to.Name = descriptorPath(file)
	} else if !unlimited {
		return unix.EACCES
	}
	if unlimited {
		return c.connectInNamespace(g.ctx, to)
	}
	socket, err := newSocket(unix.AF_UNIX, func(socket int) error { return c.connect(g.ctx, socket, to) })
	if err != nil {
		return err
	}
	return c.replaceSocket(socket)
}

// bindUnix replaces a placeholder with a socket that already listens, since
// one that was only bound could still connect. Only the user can connect to it.
func (g *Guard) bindUnix(c *call) error {
	if c.path[0] == 0 {
		return unix.EACCES
	}
	parent, name := filepath.Split(c.path)
	folder, path, err := c.open(parent)
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	if path = filepath.Join(path, name); !g.Sockets(path) {
		return unix.EACCES
	}
	if filepath.IsAbs(c.path) {
		path = c.path // Programs ask the socket for its name, and expect the one that they gave.
	}
	socket, err := newSocket(unix.AF_UNIX, func(socket int) error {
		return cmp.Or(unix.Fchmod(socket, 0o600), bindBeneath(folder, socket, path), unix.Listen(socket, unix.SOMAXCONN))
	})
	if err != nil {
		return err
	}
	return c.replaceSocket(socket)
}

// bindBeneath binds the socket on a thread that Landlock confines to the folder, so that a link that
// is swapped into the path cannot lead elsewhere.
func bindBeneath(folder, socket int, path string) error {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_SOCK}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(rules))
	rule := unix.LandlockPathBeneathAttr{Allowed_access: attr.Handled_access_fs, Parent_fd: int32(folder)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return onDisposableThread(func() error {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0); errno != 0 {
			return errno
		}
		return unix.Bind(socket, &unix.SockaddrUnix{Name: path})
	})
}

// onDisposableThread runs f on a thread that ends afterwards. It avoids the main thread, and any
// thread that has started a child process, since its end would trigger the child's Pdeathsig.
func onDisposableThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WNOTHREAD, nil)
		if errors.Is(err, unix.ECHILD) && unix.Gettid() != unix.Getpid() {
			result <- f()
			return
		}
		defer runtime.UnlockOSThread()
		result <- onDisposableThread(f)
	}()
	return <-result
}
