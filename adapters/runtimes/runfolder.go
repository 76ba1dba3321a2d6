// Package runtimes gives each run an owner-only folder with a socket in it,
// and connects a runtime's entries to that socket.
//
//	ID/lock           held for as long as the launcher lives
//	ID/shared/socket  beside the files that the runtime is to read
//	ID/state/         the runtime's to write
//
// The folders belong in Toolgate's home, where no server and no other run sees them.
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

// RunFolders is the folder that holds those of the runs.
type RunFolders struct {
	Dir string
	// NewClient reads and writes messages on a connection.
	NewClient func(io.Reader, io.Writer) ports.Client
}

type folder struct {
	RunFolders
	dir      string
	lock     *os.File
	listener *net.UnixListener
}

// Create makes a run's folder and listens in it.
func (f RunFolders) Create(ctx context.Context, id string) (ports.RunFolder, error) {
	unlock, err := f.hold(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	run := &folder{RunFolders: f, dir: filepath.Join(f.Dir, id)}
	if err := os.Mkdir(run.dir, files.DirMode); err != nil {
		return nil, err
	}
	if err := run.fill(); err != nil {
		return nil, errors.Join(err, run.Remove())
	}
	return run, nil
}

// hold keeps a sweep away from a folder whose lock is not yet taken.
func (f RunFolders) hold(ctx context.Context) (unlock func(), err error) {
	return files.Lock(ctx, filepath.Join(f.Dir, ".lock"))
}

func (f *folder) fill() (err error) {
	if f.lock, err = files.OpenShared(filepath.Join(f.dir, lockFile), os.O_RDWR|os.O_CREATE); err != nil {
		return err
	}
	_, err = files.TryLock(f.lock) // nobody else can have it yet
	paths := f.Paths()
	if err := errors.Join(err, os.Mkdir(paths.Shared, files.DirMode), os.Mkdir(paths.State, files.DirMode)); err != nil {
		return err
	}
	return byShortName(paths.Socket, func(address *net.UnixAddr) (err error) {
		if f.listener, err = net.ListenUnix("unix", address); err == nil {
			f.listener.SetUnlinkOnClose(false) // a short name soon means something else
		}
		return err
	})
}

func (f *folder) Paths() ports.RunPaths {
	shared := filepath.Join(f.dir, "shared")
	return ports.RunPaths{Shared: shared, State: filepath.Join(f.dir, "state"), Socket: filepath.Join(shared, "socket")}
}

func (f *folder) Remove() error {
	if f.listener != nil {
		_ = f.listener.Close()
	}
	_ = f.lock.Close()
	return remove(f.dir)
}

// RemoveAbandoned tries again next time with a folder that will not go.
func (f RunFolders) RemoveAbandoned(ctx context.Context) (live []string, err error) {
	if _, err := os.Stat(f.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	unlock, err := f.hold(ctx)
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
			_ = remove(dir)
		}
	}
	return live, err
}

// inUse takes a lock that cannot be tried for a held one.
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

// remove also deals with folders that the runtime has made read-only.
func remove(dir string) error {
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
