package registry

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// Listing is what a search shows of an entry. Its texts are the publisher's,
// cut to a length that keeps an index small.
type Listing struct {
	Name        string `json:"name"`
	Publisher   string `json:"publisher"`
	Title       string `json:"title,omitzero"`
	Version     string `json:"version"`
	Description string `json:"description"`
	Repository  string `json:"repository"`
	Packages    []Kind `json:"packages"`
	Hosted      bool   `json:"hosted"`
	// Inputs names the values that the preferred way to install it needs.
	Inputs      []string `json:"inputs"`
	Installable bool     `json:"installable"`
	// Reason is the obstacle's name and sentence.
	Reason  string    `json:"reason"`
	Status  string    `json:"status"`
	Updated time.Time `json:"updated,omitzero"`
}

// Listing returns the entry's summary.
func (e Entry) Listing() Listing {
	const short, long, most = 64, 300, 20
	publisher, _, _ := strings.Cut(e.Name, "/")
	l := Listing{
		Name: truncate(e.Name, long), Publisher: truncate(publisher, long), Title: truncate(e.Title, long), Version: truncate(e.Version, long),
		Description: truncate(e.Description, long), Repository: truncate(e.Repository, long), Status: truncate(e.Status, short), Updated: e.Updated,
		Installable: e.Candidates[0].Installable(), Reason: truncate(e.Obstacle().String(), long),
	}
	for _, c := range e.Candidates {
		l.Hosted = l.Hosted || c.Remote != nil
		if kind := Kind(truncate(string(c.Origin.Kind), short)); kind != "" && !slices.Contains(l.Packages, kind) && len(l.Packages) < most {
			l.Packages = append(l.Packages, kind)
		}
	}
	for _, input := range e.Candidates[0].Inputs {
		if input.Needed() && len(l.Inputs) < most {
			l.Inputs = append(l.Inputs, truncate(input.Name, short))
		}
	}
	return l
}

// Deleted reports whether the registry has withdrawn the server.
func (l Listing) Deleted() bool { return l.Status == string(Deleted) }

func truncate(text string, most int) string {
	for at := range text {
		if most--; most < 0 {
			return text[:at] + "…"
		}
	}
	return text
}

// Checkpoint says how far a local index has got. The zero Checkpoint has nothing.
type Checkpoint struct {
	// Synced is when the last complete pass over the registry began.
	Synced time.Time `json:"synced,omitzero"`
	// Since is the registry's own time after which changes may be missing.
	Since time.Time `json:"since,omitzero"`
	// Cursor is where an unfinished pass continues. Began is when that pass started,
	// and Newest is the latest change that it has seen.
	Cursor string    `json:"cursor,omitzero"`
	Began  time.Time `json:"began,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
}

// CachedSearch is what the registry said to a search for one word, and when.
type CachedSearch struct {
	At       time.Time `json:"at"`
	Listings []Listing `json:"listings"`
	// Truncated is set if the registry has further pages.
	Truncated bool `json:"cut,omitzero"`
}

// The errors of a registry on which callers act.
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
	// Cursor is the Next of the previous page, which must have had the same filters.
	Cursor string
}

// Page is part of an answer. The last one has no Next, and may be empty.
type Page struct {
	Entries []Entry
	Next    string
}
