package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// errContinue lets the kernel carry out a call as if there were no filter.
var errContinue = errors.New("the call continues")

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id        uint64
	thread, _ uint32
	number    int32
	_         [3]uint32
	args      [6]uint64
}

// addDescriptor is the kernel's struct seccomp_notif_addfd.
type addDescriptor struct {
	id                                 uint64
	flags, source, target, targetFlags uint32
}

// A call is a system call in which one of the program's threads is waiting.
type call struct {
	notification
	listener *os.File

	// These describe a connect or a bind, once inspect has succeeded.
	address     netip.AddrPort
	path        string // The name of an abstract Unix socket starts with a zero byte.
	flags       int64  // These are the descriptor's, such as O_NONBLOCK.
	tcp         bool
	nonblocking bool
}

func (c *call) ioctl(request uintptr, argument unsafe.Pointer) (result int, err error) {
	raw, err := c.listener.SyscallConn()
	if err != nil {
		return 0, err
	}
	errno := unix.EINTR
	err = raw.Control(func(fd uintptr) {
		for errno == unix.EINTR {
			var r uintptr
			r, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
			result = int(r)
		}
	})
	if err == nil && errno != 0 {
		err = errno
	}
	return result, err
}

// reply ends the call with a result. An error that is no errno becomes EHOSTUNREACH.
func (c *call) reply(value int, err error) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id, value: int64(value)}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		response.errno = -int32(errno)
	} else if errors.Is(err, errContinue) {
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else if err != nil {
		response.errno = -int32(unix.EHOSTUNREACH)
	}
	// It fails only if the thread has stopped waiting.
	_, _ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
}

// checkPending fails if the thread has stopped waiting. Its id may then belong to another thread, so
// whatever was read through that id must not be used.
func (c *call) checkPending() error {
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err
}

func (c *call) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", c.thread, name) }

// procField reads a number from one of the thread's files in /proc.
func (c *call) procField(file, name string) (int64, error) {
	content, err := os.ReadFile(c.proc(file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(content), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseInt(value, 0, 64)
}

// inspect reads the address of a connect or a bind, once, and what kind of socket it is for.
func (c *call) inspect() error {
	var b [unix.SizeofSockaddrAny]byte
	size := min(int(uint32(c.args[2])), len(b))
	local := []unix.Iovec{{Base: &b[0]}}
	local[0].SetLen(size)
	if n, err := unix.ProcessVMReadv(int(c.thread), local, []unix.RemoteIovec{{Base: uintptr(c.args[1]), Len: size}}, 0); err != nil || n != size {
		return errors.Join(err, unix.EFAULT)
	}
	switch family, port := binary.NativeEndian.Uint16(b[:]), binary.BigEndian.Uint16(b[2:]); {
	case family == unix.AF_INET && size >= 16:
		c.address = netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), port)
	case family == unix.AF_INET6 && size >= 24:
		c.address = netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])), port)
	case family == unix.AF_UNIX && size > 2 && b[2] == 0:
		c.path = string(b[2:size])
	case family == unix.AF_UNIX && size > 2:
		c.path = unix.ByteSliceToString(b[2:size])
	default:
		return unix.EAFNOSUPPORT
	}
	descriptor := strconv.Itoa(int(int32(c.args[0])))
	if _, err := unix.Getxattr(c.proc("fd/"+descriptor), "system.sockprotoname", b[:]); err != nil {
		return unix.ENOTSOCK
	}
	var err error
	c.flags, err = c.procField("fdinfo/"+descriptor, "flags")
	c.tcp, c.nonblocking = string(b[:3]) == "TCP", c.flags&unix.O_NONBLOCK != 0
	return errors.Join(err, c.checkPending())
}

// injectSocket moves a socket into the program, with O_NONBLOCK and O_CLOEXEC as in flags. If the call
// names a socket, the new one replaces it.
func (c *call) injectSocket(socket int, flags int64) (int, error) {
	defer unix.Close(socket)
	request := addDescriptor{id: c.id, source: uint32(socket), targetFlags: uint32(flags & unix.O_CLOEXEC)}
	if c.number != unix.SYS_SOCKET {
		request.flags, request.target = unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(c.args[0])
	}
	if err := unix.SetNonblock(socket, flags&unix.O_NONBLOCK != 0); err != nil {
		return 0, err
	}
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

func (c *call) replaceSocket(socket int) error {
	_, err := c.injectSocket(socket, c.flags)
	return err
}

// createSocket answers a call to socket on the machine's network. A TCP socket
// is tied to the loopback device, so that no other machine can connect to it.
// Any other is a placeholder: one end of a closed pair, which the kernel will
// neither connect nor send from.
func (c *call) createSocket() (int, error) {
	family, flags := int(int32(c.args[0])), int64(c.args[1])
	if family == unix.AF_UNIX || flags&socketTypeMask != unix.SOCK_STREAM {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		_ = unix.Close(pair[1])
		return c.injectSocket(pair[0], flags)
	}
	socket, err := newSocket(family, func(socket int) error { return unix.BindToDevice(socket, "lo") })
	if err != nil {
		return 0, err
	}
	return c.injectSocket(socket, flags)
}

// newSocket returns a non-blocking stream socket for which prepare has succeeded.
func newSocket(family int, prepare func(socket int) error) (int, error) {
	socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		if err = prepare(socket); err != nil {
			_ = unix.Close(socket)
		}
	}
	return socket, err
}

// connectInNamespace connects the program's own socket, in its own network namespace.
func (c *call) connectInNamespace(ctx context.Context, to unix.Sockaddr) error {
	pid, err := c.procField("status", "Tgid")
	if err != nil {
		return err
	}
	process, err := unix.PidfdOpen(int(pid), 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	if err := c.checkPending(); err != nil {
		return err
	}
	socket, err := unix.PidfdGetfd(process, int(int32(c.args[0])), 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	_ = unix.SetNonblock(socket, true)
	defer unix.SetNonblock(socket, c.nonblocking) //nolint:errcheck // It cannot fail on an open socket.
	return c.connect(ctx, socket, to)
}

// connect connects a non-blocking socket to a listener on this machine. It has
// to wait only if the listener's queue is full. After it has succeeded, the
// kernel lets a TCP socket neither connect elsewhere nor listen.
func (c *call) connect(ctx context.Context, socket int, to unix.Sockaddr) error {
	for pause := time.Duration(0); ; pause = min(pause+time.Millisecond, 100*time.Millisecond) {
		err := unix.Connect(socket, to)
		switch {
		case errors.Is(err, unix.EISCONN): // A signal has made the program repeat the call.
			return nil
		case errors.Is(err, unix.EAGAIN) && c.nonblocking:
			return err
		case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY):
			return err
		case c.nonblocking && pause > 40*time.Millisecond:
			return unix.EINPROGRESS
		}
		time.Sleep(pause)
		if err := errors.Join(ctx.Err(), c.checkPending()); err != nil {
			return err
		}
	}
}
