//go:build unix

package boltstore

import (
	"os"
	"syscall"
)

// keepOwner gives a copy the original's owner, so that the gateway's account can still open a
// store that root has compacted.
func keepOwner(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		return os.Chown(to, int(stat.Uid), int(stat.Gid))
	}
	return nil
}
