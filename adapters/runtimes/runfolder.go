package runtimes

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

const lockFile = "lock"

// RunFolders gives each run a folder that only the user can open, with a socket in it:
//
//	ID/lock           is held for as long as the launcher lives
//	ID/shared/socket  is next to the files that the runtime may read
//	ID/state/         is for the runtime to write
//
// Dir must be in Toolgate's home, where no server and no other run can see it.
type RunFolders struct {
	Dir string
	// NewClient reads and writes messages on a connection.
	NewClient func(io.Reader, io.Writer) ports.Client
}

type runFolder struct {
	RunFolders
	dir      string
	lock     *os.File
	listener *net.UnixListener
}

// Create makes a run's folder and listens in it.
func (f RunFolders) Create(ctx context.Context, id string) (ports.RunFolder, error) {
	unlock, err := f.lockAll(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	run := &runFolder{RunFolders: f, dir: filepath.Join(f.Dir, id)}
	if err := os.Mkdir(run.dir, files.DirMode); err != nil {
		return nil, err
	}
	if err := run.create(); err != nil {
		return nil, errors.Join(err, run.Remove())
	}
	return run, nil
}

// lockAll keeps RemoveAbandoned from removing a new folder whose own lock is not yet held.
func (f RunFolders) lockAll(ctx context.Context) (unlock func(), err error) {
	return files.Lock(ctx, filepath.Join(f.Dir, ".lock"))
}

func (f *runFolder) create() (err error) {
	if f.lock, err = files.OpenShared(filepath.Join(f.dir, lockFile), os.O_RDWR|os.O_CREATE); err != nil {
		return err
	}
	_, err = files.TryLock(f.lock) // No other process can hold this new lock.
	paths := f.Paths()
	if err := errors.Join(err, os.Mkdir(paths.Shared, files.DirMode), os.Mkdir(paths.State, files.DirMode)); err != nil {
		return err
	}
	return withSocketAddress(paths.Socket, func(address *net.UnixAddr) (err error) {
		if f.listener, err = net.ListenUnix("unix", address); err == nil {
			f.listener.SetUnlinkOnClose(false) // A path under /proc/self/fd will soon name another file.
		}
		return err
	})
}

func (f *runFolder) Paths() ports.RunPaths {
	shared := filepath.Join(f.dir, "shared")
	return ports.RunPaths{Shared: shared, State: filepath.Join(f.dir, "state"), Socket: filepath.Join(shared, "socket")}
}

func (f *runFolder) Remove() error {
	if f.listener != nil {
		_ = f.listener.Close()
	}
	_ = f.lock.Close()
	return removeAll(f.dir)
}

// RemoveAbandoned removes the folders of runs whose process has died, and returns the ids of the
// others. A folder that cannot be removed is tried again next time.
func (f RunFolders) RemoveAbandoned(ctx context.Context) (live []string, err error) {
	if _, err := os.Stat(f.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	unlock, err := f.lockAll(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	entries, err := os.ReadDir(f.Dir)
	for _, entry := range entries {
		switch dir := filepath.Join(f.Dir, entry.Name()); {
		case !entry.IsDir():
		case inUse(dir):
			live = append(live, entry.Name())
		default:
			_ = removeAll(dir)
		}
	}
	return live, err
}

// inUse reports whether a folder's lock is held. If that cannot be found out, it assumes so.
func inUse(dir string) bool {
	lock, err := files.OpenShared(filepath.Join(dir, lockFile), os.O_RDWR)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer lock.Close()
	free, _ := files.TryLock(lock)
	if free {
		files.Unlock(lock)
	}
	return !free
}

// removeAll is like [os.RemoveAll], but also removes folders that the runtime has made read-only.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if root, err := os.OpenRoot(dir); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, files.DirMode)
			}
			return nil
		})
		_ = root.Close()
	}
	return os.RemoveAll(dir)
}
