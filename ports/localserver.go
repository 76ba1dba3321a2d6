package ports

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/server"
)

// Process is a running program and everything that it starts. Its methods may
// be called from several goroutines. Whoever starts one must call End, once.
type Process interface {
	// Wait returns when the program itself has ended.
	Wait() Exit
	// End sends SIGTERM to whatever still runs and SIGKILL after grace, and
	// returns when nothing is left and all output is written.
	End(grace time.Duration)
}

// Exit is how a program ended.
type Exit struct {
	// Code is 128 plus the signal's number if a signal ended the program, as in a shell.
	Code int
	// Signal describes that signal.
	Signal string
}

func (e Exit) String() string {
	if e.Signal != "" {
		return "ended (signal: " + e.Signal + ")"
	}
	return fmt.Sprintf("exited with code %d", e.Code)
}

// StderrLogs keeps the last of what each local server printed, and every server's latest starts and failures.
type StderrLogs interface {
	// Read returns the entries that have come since a log had this cursor. For any other text it returns all.
	Read(id server.ID, cursor string) (server.Log, error)
	// Remove deletes a server's log, or the logs of all an agent's servers if the ID has no Name.
	Remove(server.ID) error
}

// ServerHomes holds the data of local servers, each in a private home folder. No
// method deletes data. A note is a sentence for the user, and may hold a file
// name that a server chose.
type ServerHomes interface {
	// DataPaths returns the folders and files that hold a server's data. The record's
	// Command is nil if it is no longer known.
	DataPaths(record server.Record) []string
	// Archive moves all of an agent's homes out of the reach of a later agent of
	// that name, and saves its skills, given by their names, beside them. It returns
	// the new folder, or "" if that holds no data.
	Archive(agent string, servers []server.Record, skills map[string]string) (dir string, err error)
	// Export copies a server's data to where it looks when it runs without Toolgate.
	// The notes say what it did, or with dryRun would do, and what is left to the user.
	Export(record server.Record, dryRun bool) (notes []string)
	// Move gives a server's home to the same server with its script in another folder.
	Move(from, to server.Record) error
	// Import is the reverse of Export: it copies in what the server has saved without Toolgate
	// since its home was created or last exported.
	Import(ctx context.Context, record server.Record) (notes []string, err error)
}

// DataFile is the one file in which a local server keeps all its data.
type DataFile interface {
	// Lock names the lock that whoever uses the file must hold.
	Lock() string
	// Begin makes the file ready for one request. Once the server has answered,
	// commit saves what it changed.
	Begin() (commit func() error, err error)
}

// Packages installs the packages that servers' commands name, on this machine.
// A package's own code runs only confined, and without the user's registry login.
// Its methods may be called from several goroutines and processes.
type Packages interface {
	// FindProgram returns the path of the program that npx would start for a record in
	// place of downloading a package, or nothing. With here, it also looks in the
	// current folder's project.
	FindProgram(record server.Record, here bool) string
	// Resolve locks the package that a record's command names, at version or else at the version
	// that the launcher would choose. The result has its lock in Unsaved, and is zero if the
	// launcher is a different program of that name. Like Versions, it refuses the public registry
	// if the earlier lock came from the user's own.
	Resolve(ctx context.Context, record server.Record, version string, earlier server.PackageLock) (server.Package, error)
	// Versions returns the versions that the registry offers for the tag or range in a record's
	// command, or for "latest" if it names none. The list may be partial, but includes the
	// highest.
	Versions(ctx context.Context, record server.Record, earlier server.PackageLock) ([]string, error)
	// Open returns what to start for a record. Only if this machine lacks the record's package
	// does it call lock and install from the result.
	Open(ctx context.Context, record server.Record, lock func() (server.PackageLock, error)) (Installation, error)
	// RemoveUnused deletes the installations that no record uses and no process runs. It deletes
	// those of the dropped locks at once, and others when they are too old to belong to a server
	// that is still being added. Files that a server has written into an installation are kept,
	// and their folders are returned.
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
