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
