package stdio

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// widenPipe lets a large message cross a pipe with fewer wake-ups. It waits for
// such a message because a user's pipes share a quota. Other streams stay as they are.
func widenPipe(stream any) {
	file, ok := stream.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) })
	}
}
