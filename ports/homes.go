package ports

import (
	"context"

	"github.com/toolgate/toolgate/core/server"
)

// ServerHomes holds the data of local servers, each in a private home folder. No
// method deletes data. A note is a sentence for the user, and may hold a file
// name that a server chose.
type ServerHomes interface {
	// DataPaths returns the folders and files that hold a server's data. The record's
	// Command is nil if it is no longer known.
	DataPaths(record server.Record) []string
	// Archive moves all of an agent's homes out of the reach of a later agent of
	// that name. It returns their new folder, or "" if they hold no data.
	Archive(agent string, servers []server.Record) (dir string, err error)
	// Export copies a server's data to where it looks when it runs without Toolgate.
	// The notes say what it did, or with dryRun would do, and what is left to the user.
	Export(record server.Record, dryRun bool) (notes []string)
	// Import is the reverse: it copies in what the server has saved without Toolgate
	// since its home was made or its data was put back.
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
