//go:build unix

package stdio

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// pollStdin returns a non-blocking stdin. That mode is shared by everything that has the
// stream open, so it returns plain os.Stdin if stdin is a terminal or is also our own output.
func pollStdin() (stdin *os.File, restore func()) {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 || isStream(os.Stdout, info) || isStream(os.Stderr, info) {
		return os.Stdin, func() {}
	}
	flags, flagsErr := unix.FcntlInt(0, unix.F_GETFL, 0)
	fd, dupErr := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
	if flagsErr != nil || dupErr != nil || unix.SetNonblock(fd, true) != nil {
		return os.Stdin, func() {}
	}
	return os.NewFile(uintptr(fd), os.Stdin.Name()), func() { _, _ = unix.FcntlInt(0, unix.F_SETFL, flags) }
}

func isStream(file *os.File, stream fs.FileInfo) bool {
	info, err := file.Stat()
	return err == nil && os.SameFile(info, stream)
}
