package ports

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Registry is the one configured MCP Registry. It is safe for concurrent use,
// and no call waits for a stalled registry longer than a few seconds.
type Registry interface {
	// List leaves out rows that are not entries.
	List(ctx context.Context, query registry.Query) (registry.Page, error)
	// Get fetches exactly that version without using a cache, or the latest for "" or "latest". A
	// deleted entry is returned with its deletion as an obstacle. An unknown one gives
	// [registry.ErrNotFound].
	Get(ctx context.Context, name, version string) (registry.Entry, error)
}

// RegistryCache keeps public data from one registry, for all processes of a
// home. Whatever it cannot read counts as absent.
type RegistryCache interface {
	// LoadSearch returns the results that were last saved for a word, however old.
	LoadSearch(word string) (registry.CachedSearch, bool)
	SaveSearch(word string, answer registry.CachedSearch) error
	// Find returns the index's best matches, at most limit, none of them deleted.
	// It does not wait for an Update.
	Find(terms registry.SearchTerms, limit int) ([]registry.Listing, IndexState)
	// Update runs pass as the index's only writer, and waits for its turn until ctx ends.
	Update(ctx context.Context, pass func(IndexState, AddToIndex) error) error
}

// IndexState describes the local index.
type IndexState struct {
	registry.Checkpoint
	Servers int
}

// AddToIndex atomically stores listings and the checkpoint that follows them, and returns the new
// state. A listing replaces any other of its name. If that deletes a server, the cache also
// discards its saved searches.
type AddToIndex func([]registry.Listing, registry.Checkpoint) (IndexState, error)

// ErrNoDocument means that the host has nothing at an address.
var ErrNoDocument = errors.New("nothing is at that address")

// Fetcher gets a public document, through the address guard and without credentials.
type Fetcher interface {
	// Fetch returns it as UTF-8, and refuses one of more than limit bytes. No
	// error holds the URL's path or query.
	Fetch(ctx context.Context, url secret.Text, limit int) ([]byte, error)
}
