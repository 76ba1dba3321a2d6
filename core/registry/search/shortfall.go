package search

import (
	"errors"

	"github.com/toolgate/toolgate/core/registry"
)

// Incomplete reports whether a person should hear of the Failure. A registry
// refuses a very short word, which a complete index makes up for.
func (r Result) Incomplete() bool {
	return r.Failure != nil && (r.Index.Synced.IsZero() || !errors.Is(r.Failure, registry.ErrRefused))
}
