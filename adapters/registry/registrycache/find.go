package registrycache

import (
	"cmp"
	"os"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/ports"
)

// Find scores every key, and decodes only the listings that it returns. Equal
// matches come in the file's order, which is mostly that of their names.
func (c *Cache) Find(terms registry.SearchTerms, limit int) ([]registry.Listing, ports.IndexState) {
	file, err := files.OpenShared(c.indexPath(), os.O_RDONLY)
	if err != nil {
		return nil, ports.IndexState{}
	}
	defer file.Close()
	x := c.load(file, terms)

	var best []row
	for _, r := range x.rows {
		if r.score == 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(best, r, func(a, b row) int {
			return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.offset, b.offset))
		})
		if at < limit {
			best = slices.Insert(best[:min(len(best), limit-1)], at, r)
		}
	}
	var listings []registry.Listing
	for _, r := range best {
		var listing registry.Listing
		line, err := r.read(file)
		if _, _, text := splitRow(line); err == nil && json.Unmarshal(text, &listing, lenient) == nil {
			listings = append(listings, listing)
		}
	}
	return listings, x.state()
}
