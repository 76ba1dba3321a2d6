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
	"fmt"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

const (
	// dataFolder is Toolgate's own folder in a server's home. It holds the data file, copiesFolder with
	// the copies of data files that lie elsewhere, and oldDataFolder (see [Homes.OldDataFolder]).
	dataFolder    = ".toolgate-data"
	copiesFolder  = "copies"
	oldDataFolder = "earlier"

	// movedSuffix is added to the name of a file that was moved out of the way.
	movedSuffix = ".toolgate-moved"
	// tempSuffix marks a file or folder that is still being written.
	tempSuffix = ".toolgate-draft"
	// removedMark ends the name of a marker file beside an agent's folder. It says that the old cache
	// folders of that name belonged to an agent that has been removed.
	removedMark = ".no-cache"
)

// Homes are the private home folders in one Toolgate home.
type Homes struct {
	// Dir is Toolgate's home.
	Dir string
	// UserHome and Cache are the user's own folders. Either is empty if there is none.
	UserHome, Cache string
	Getenv          func(string) string
	// Workspace returns an agent's workspace, or "".
	Workspace func(agent string) string
	// Locks keep two calls from using one data file at once.
	Locks ports.Locks
}

// Path returns a local server's home, without looking at the disk. It is the same
// for every version and all arguments, but differs for another package or program.
func (h Homes) Path(record server.Record) string {
	sum := sha256.Sum256([]byte(record.Key() + "\x00" + programOf(record.Command).identity()))
	return filepath.Join(h.agentDir(record.Agent), fmt.Sprintf("%s-%.4x", record.Name, sum))
}

func (h Homes) agentDir(agent string) string { return filepath.Join(h.Dir, "homes", agent) }

// Prepare returns a local server's home. If there is none yet, it makes one, whole
// or not at all, with a copy of the data that the server has saved so far.
func (h Homes) Prepare(record server.Record) (dir string, err error) {
	if dir = h.Path(record); exists(dir) {
		return dir, nil
	}
	if err := h.create(record, dir); err != nil {
		return "", fmt.Errorf("make the server's home %s: %w", dir, err)
	}
	return dir, nil
}

func (h Homes) create(record server.Record, dir string) error {
	unlock, err := lock(dir)
	if err != nil {
		return err
	}
	defer unlock()
	if exists(dir) { // Another process made it while this one waited for the lock.
		return nil
	}
	temp := dir + tempSuffix
	if err := os.RemoveAll(temp); err != nil { // A killed process may have left it.
		return err
	}
	defer os.RemoveAll(temp)
	if err := os.Mkdir(temp, files.DirMode); err != nil {
		return err
	}
	synced, err := h.migrate(record, temp)
	if err == nil && (synced != nil || exists(dir+".synced")) {
		err = writeSynced(dir, synced)
	}
	if err == nil {
		err = os.Rename(temp, dir)
	}
	if err != nil {
		return err
	}
	return files.SyncDir(filepath.Dir(dir))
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

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
