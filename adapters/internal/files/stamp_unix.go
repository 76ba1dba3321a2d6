//go:build unix

package files

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// stampOf avoids os.Stat, whose allocations would be a tenth of those of a relayed call.
func stampOf(path string) (stamp, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	for errors.Is(err, unix.EINTR) {
		err = unix.Stat(path, &stat)
	}
	if err != nil {
		return stamp{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return stamp{modified: time.Unix(stat.Mtim.Unix()), size: stat.Size, mode: fs.FileMode(stat.Mode), inode: stat.Ino}, nil
}
