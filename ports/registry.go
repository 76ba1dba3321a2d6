package ports

import (
	"context"

	"github.com/toolgate/toolgate/core/registry"
)

// Registry is the one configured MCP Registry. It is safe for concurrent use,
// and no call waits for a stalled registry longer than a few seconds.
type Registry interface {
	// List leaves out rows that are not entries.
	List(ctx context.Context, query registry.Query) (registry.Page, error)
	// Get fetches exactly that version afresh, or the latest for "" or "latest".
	// A deleted one comes back with that obstacle, and an unknown one is
	// [registry.ErrNotFound].
	Get(ctx context.Context, name, version string) (registry.Entry, error)
}

// RegistryCache keeps public data from one registry, for all processes of a
// home. Whatever it cannot read counts as absent.
type RegistryCache interface {
	// LoadSearch returns what was last remembered for a word, however old.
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

// AddToIndex stores listings and the checkpoint that follows them, both or
// neither, and returns the new state. A listing replaces any other of its name,
// and if that deletes one, the cache forgets its answers.
type AddToIndex func([]registry.Listing, registry.Checkpoint) (IndexState, error)
