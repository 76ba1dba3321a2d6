package doctor

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

// copies names the files in which clients and editors still keep a stored secret.
func (c *checker) copies(ctx context.Context) {
	if c.Clients == nil {
		return
	}
	var records []server.Record
	for _, name := range slices.Sorted(maps.Keys(c.servers)) {
		if c.only == "" || c.only == name {
			records = append(records, c.servers[name]...)
		}
	}
	for _, found := range install.FindCopies(ctx, c.Clients, records) {
		c.about("copies").suggest(found.Err())
	}
}
