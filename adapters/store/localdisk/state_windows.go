package localdisk

import (
	"io/fs"

	"github.com/toolgate/toolgate/ports"
)

// stateOf drops the permission bits for other users, because on Windows Go invents them.
func stateOf(info fs.FileInfo) ports.FileState { return ports.FileState{Mode: info.Mode() &^ 0o077} }
