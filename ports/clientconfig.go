package ports

import (
	"context"
	"errors"
)

// Entry tells an MCP client how to start Toolgate for one server. Args are
// `bridge|proxy --agent A --server S --home H`, which is also how an entry is
// known as that agent's and that home's.
type Entry struct {
	Command string
	Args    []string
}

// ErrForeignEntry means that an entry of that name is the user's own, or
// another agent's or home's, and was left alone.
var ErrForeignEntry = errors.New("the name is taken")

// ClientConfig edits Toolgate's entries in a client's .mcp.json and nothing
// else in it. It uses the store, so it must not be called in a transaction.
type ClientConfig interface {
	// Check returns the error that Put would, without changing the file.
	Check(ctx context.Context, path, name string, entry Entry) error
	// Put adds or updates an entry, making the file if there is none. It adds none
	// beside an entry that starts the same agent's merged view.
	Put(ctx context.Context, path, name string, entry Entry) error
	// Delete removes an agent's entry. A missing entry or file is no error.
	Delete(ctx context.Context, path, name, agent string) error
}
