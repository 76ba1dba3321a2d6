package files

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// confirmedSize reports false unless it is sure that path names the file. It leaves the file's times
// alone: once somebody has asked for those, Linux 6.13 and later must journal a new time at the next write.
func confirmedSize(path string, file fs.FileInfo) (int64, bool) {
	const wanted = unix.STATX_INO | unix.STATX_SIZE
	var found unix.Statx_t
	known, ok := file.Sys().(*syscall.Stat_t)
	if !ok || unix.Statx(unix.AT_FDCWD, path, 0, wanted, &found) != nil || found.Mask&wanted != wanted {
		return 0, false
	}
	return int64(found.Size), found.Ino == known.Ino && unix.Mkdev(found.Dev_major, found.Dev_minor) == uint64(known.Dev) //nolint:unconvert // Dev has 32 bits on some processors.
}
