//go:build unix

package files

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives a path the user and group of another file.
func copyOwner(from fs.FileInfo, to string) error {
	if stat, ok := from.Sys().(*syscall.Stat_t); ok {
		return os.Lchown(to, int(stat.Uid), int(stat.Gid))
	}
	return nil
}
