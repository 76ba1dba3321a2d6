package ports

import (
	"context"

	"github.com/toolgate/toolgate/core/server"
)

// Packages installs the packages that servers' commands name, on this machine.
// A package's own code runs only confined, and without the user's registry login.
// Its methods may be called from several goroutines and processes.
type Packages interface {
	// FindProgram returns the path of the program that npx would start for a record in
	// place of downloading a package, or nothing. With here, it also looks in the
	// current folder's project.
	FindProgram(record server.Record, here bool) string
	// Resolve locks the package of a record's command: at version, or at the one
	// that the launcher would choose. The result has its lock in Unsaved. It is zero
	// if the launcher is some other program of that name.
	// Like Versions, it refuses the public registry if an earlier lock came from the user's own.
	Resolve(ctx context.Context, record server.Record, version string, earlier server.PackageLock) (server.Package, error)
	// Versions returns versions that the registry offers for the tag or range of a
	// record's command, or else as its latest. The highest is among them.
	Versions(ctx context.Context, record server.Record, earlier server.PackageLock) ([]string, error)
	// Open returns what to start for a record. It calls lock, and installs that,
	// only if this machine lacks the record's package.
	Open(ctx context.Context, record server.Record, lock func() (server.PackageLock, error)) (Installation, error)
	// RemoveUnused deletes the installations that no record uses and no process runs. Those
	// of the dropped locks go at once, and others once they are too old to belong to
	// a server that is still being added. If a server has written files into one,
	// they are kept, and it returns the folder.
	RemoveUnused(records []server.Record, dropped []string) (kept []string, err error)
}

// Installation is a local server that is ready to be started.
type Installation struct {
	Command *server.Command
	// Code names the folders that it must be able to read.
	Code []string
	// Release must be called once the server has ended, or did not start.
	Release func()
}
