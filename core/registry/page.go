package registry

import (
	"errors"
	"time"
)

// What a registry's answer can mean to a caller.
var (
	ErrNotFound = errors.New("the registry has no such server or version")
	// ErrRefused means that the registry works, and did not accept the query.
	ErrRefused = errors.New("the registry refused the request")
)

// Query asks for one page of servers, each at its latest version unless Since is set.
type Query struct {
	// Search is part of a name; the registry looks at nothing else.
	Search string
	// Since asks for every version that changed after it, deletions included.
	Since          time.Time
	IncludeDeleted bool
	// Cursor is the Next of the page before, under the same filters.
	Cursor string
}

// Page is part of an answer. The last one has no Next, and may be empty.
type Page struct {
	Entries []Entry
	Next    string
}
