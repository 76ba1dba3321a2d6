//go:build unix

package localdisk

import (
	"io/fs"
	"syscall"

	"github.com/toolgate/toolgate/ports"
)

func stateOf(info fs.FileInfo) ports.FileState {
	state := ports.FileState{Mode: info.Mode()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		state.Owner = int(stat.Uid)
	}
	return state
}
