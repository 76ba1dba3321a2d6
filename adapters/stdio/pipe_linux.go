package stdio

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// widenPipe enlarges a pipe so that a large message needs fewer wake-ups. It is called only
// once there is such a message, because all of a user's pipes share a quota. It does nothing
// to other kinds of stream.
func widenPipe(stream any) {
	file, ok := stream.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) })
	}
}
