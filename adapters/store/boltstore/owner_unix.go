//go:build unix

package boltstore

import (
	"os"
	"syscall"
)

// keepOwner spares the gateway's account a store that root has made its own.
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
