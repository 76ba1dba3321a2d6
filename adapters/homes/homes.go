// Package homes keeps the private home folders of local servers and runtimes.
//
// A server's home is homes/AGENT/NAME-HASH in Toolgate's home. The server writes
// it and may be hostile, so this package works in it only through an [os.Root],
// and opens nothing there in a way that could wait for a named pipe. What Toolgate
// must remember about a home is in files beside it, which the server cannot reach.
package homes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
)

// Homes are the private home folders in one Toolgate home.
type Homes struct {
	// Dir is Toolgate's home.
	Dir string
	// UserHome and Cache are the user's own folders. Either is empty if there is none.
	UserHome, Cache string
	Getenv          func(string) string
}

// Path returns a local server's home, without looking at the disk. It is the same
// for every version and all arguments, but differs for another package or program.
func (h Homes) Path(record server.Record) string {
	sum := sha256.Sum256([]byte(record.Key() + "\x00" + programOf(record.Command).identity()))
	return filepath.Join(h.agentDir(record.Agent), fmt.Sprintf("%s-%.4x", record.Name, sum))
}

func (h Homes) agentDir(agent string) string { return filepath.Join(h.Dir, "homes", agent) }

// Prepare returns a local server's home, which it makes if there is none yet.
func (h Homes) Prepare(record server.Record) (dir string, err error) {
	dir = h.Path(record)
	if err := os.MkdirAll(dir, files.DirMode); err != nil {
		return "", err
	}
	return dir, nil
}

// Runtime returns the home of an agent's runtime, which it makes if there is none yet.
func (h Homes) Runtime(agent string) (dir string, err error) {
	dir = filepath.Join(h.agentDir(agent), "runtime")
	return dir, os.MkdirAll(dir, files.DirMode)
}

// lock excludes other changes that Toolgate makes to the home at dir.
func lock(dir string) (unlock func(), err error) {
	return files.Lock(context.Background(), dir+".lock")
}

// below returns the relative name of a path inside a folder, which is "." for the folder itself.
func below(folder, path string) (name string, inside bool) {
	name, err := filepath.Rel(folder, path)
	return name, folder != "" && err == nil && filepath.IsLocal(name)
}

// unusedName returns name, or name with a number if lstat finds something there.
func unusedName(lstat func(string) (fs.FileInfo, error), name string) (string, error) {
	for n, candidate := 2, name; ; n++ {
		if _, err := lstat(candidate); errors.Is(err, fs.ErrNotExist) {
			return candidate, nil
		} else if err != nil {
			return "", err
		}
		candidate = fmt.Sprintf("%s-%d", name, n)
	}
}
