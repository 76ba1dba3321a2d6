package localdisk

import (
	"io/fs"

	"github.com/toolgate/toolgate/ports"
)

// stateOf drops the bits for other users, which Go makes up here.
func stateOf(info fs.FileInfo) ports.FileState { return ports.FileState{Mode: info.Mode() &^ 0o077} }
