// Package localdisk keeps backups in files that only their owner can read, and
// tells who can access a file on this machine. It does not read Windows's access lists.
package localdisk

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/ports"
)

// Disk is a [ports.Disk].
type Disk struct{}

// Stat implements [ports.Disk].
func (Disk) Stat(path string) (ports.FileState, error) {
	info, err := os.Stat(path)
	if err != nil {
		return ports.FileState{}, err
	}
	return stateOf(info), nil
}

// Same implements [ports.Disk].
func (Disk) Same(a, b string) bool {
	first, _ := os.Stat(a) // a missing file is the same as no other
	second, _ := os.Stat(b)
	return a == b || os.SameFile(first, second)
}

// Abs returns an absolute path. It expands a leading "~", which no shell has done
// in "--folder=~/notes" or for a value in a client's config.
func Abs(path string) (string, error) {
	if rest, tilde := strings.CutPrefix(path, "~"); tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
		userHome, err := os.UserHomeDir()
		return filepath.Join(userHome, rest), err
	}
	return filepath.Abs(path)
}
