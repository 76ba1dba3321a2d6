package registry

import (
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

// Listing sums the entry up.
func (e Entry) Listing() Listing {
	const short, long, most = 64, 300, 20
	publisher, _, _ := strings.Cut(e.Name, "/")
	l := Listing{
		Name: cut(e.Name, long), Publisher: cut(publisher, long), Title: cut(e.Title, long), Version: cut(e.Version, long),
		Description: cut(e.Description, long), Repository: cut(e.Repository, long), Status: cut(e.Status, short), Updated: e.Updated,
		Installable: e.Candidates[0].Installable(), Reason: cut(e.Obstacle().String(), long),
	}
	for _, c := range e.Candidates {
		l.Hosted = l.Hosted || c.Remote != nil
		if kind := Kind(cut(string(c.Origin.Kind), short)); kind != "" && !slices.Contains(l.Packages, kind) && len(l.Packages) < most {
			l.Packages = append(l.Packages, kind)
		}
	}
	for _, input := range e.Candidates[0].Inputs {
		if input.Needed() && len(l.Inputs) < most {
			l.Inputs = append(l.Inputs, cut(input.Name, short))
		}
	}
	return l
}

// Deleted reports whether the registry has withdrawn the server.
func (l Listing) Deleted() bool { return l.Status == string(Deleted) }

func cut(text string, most int) string {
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
	// An unfinished pass goes on at Cursor. It Began then, and has seen changes up to Newest.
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
