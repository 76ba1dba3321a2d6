// Package registrycache keeps the local index of a registry, and its recent
// answers, in a folder that may be deleted at any time:
//
//	index       the listings; see index.go
//	index.lock  held by the one process that writes the index
//	answers/    one file for each word that was searched for
//
// All of it is public data, and none is sealed. What is damaged, in another
// format or from another registry counts as absent and is written anew.
package registrycache

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/ports"
)

// format is the version of the cache. It must change whenever a file's layout, a
// listing, a search key or the scope of a sync does.
const format = "toolgate registry index 2"

const maxSearches = 64

// lenient accepts the lone surrogates that a publisher's text may hold.
var lenient = jsontext.AllowInvalidUTF8(true)

// Cache implements [ports.RegistryCache].
type Cache struct {
	dir string
	// header begins the index. It has only a digest of the URL, which may hold a key.
	header string
}

// New returns the cache of a registry in a folder. It touches no file.
func New(dir, registryURL string) *Cache {
	return &Cache{dir: dir, header: fmt.Sprintf("%s %x\n", format, sha256.Sum256([]byte(registryURL)))}
}

func (c *Cache) searchesDir() string { return filepath.Join(c.dir, "answers") }

func (c *Cache) searchPath(word string) string {
	return filepath.Join(c.searchesDir(), fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(c.header+word))))
}

// LoadSearch returns what was last remembered for a word.
func (c *Cache) LoadSearch(word string) (answer registry.CachedSearch, found bool) {
	content, err := os.ReadFile(c.searchPath(word))
	if err != nil || json.Unmarshal(content, &answer, lenient) != nil {
		return registry.CachedSearch{}, false
	}
	return answer, true
}

// SaveSearch stores an answer, and drops the oldest beyond maxSearches.
func (c *Cache) SaveSearch(word string, answer registry.CachedSearch) error {
	content, err := json.Marshal(answer, lenient)
	if err != nil {
		return err
	}
	c.pruneSearches(maxSearches - 1)
	return files.Replace(c.searchPath(word), content)
}

// pruneSearches deletes all but the newest cached searches. It ignores errors,
// since another process may be doing the same.
func (c *Cache) pruneSearches(most int) {
	entries, _ := os.ReadDir(c.searchesDir())
	if len(entries) <= most {
		return
	}
	written := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			written[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return written[b.Name()].Compare(written[a.Name()]) })
	for _, entry := range entries[most:] {
		_ = os.Remove(filepath.Join(c.searchesDir(), entry.Name()))
	}
}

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
