package ports

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/store/secret"
)

// ErrNoDocument means that the host has nothing at an address.
var ErrNoDocument = errors.New("nothing is at that address")

// Fetcher gets a public document, through the address guard and without credentials.
type Fetcher interface {
	// Fetch returns it as UTF-8, and refuses one of more than limit bytes. No
	// error holds the URL's path or query.
	Fetch(ctx context.Context, url secret.Text, limit int) ([]byte, error)
}
