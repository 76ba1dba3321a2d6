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
)

// format must change with the layout of a file, a listing or a key, and with what a sync sees.
const format = "toolgate registry index 2"

const maxAnswers = 64

// lenient admits the lone surrogates that a publisher's text may hold.
var lenient = jsontext.AllowInvalidUTF8(true)

// Cache implements [ports.RegistryCache].
type Cache struct {
	dir string
	// header begins the index. It has only a digest of the URL, which may hold a key.
	header string
}

// New touches no file.
func New(dir, registryURL string) *Cache {
	return &Cache{dir: dir, header: fmt.Sprintf("%s %x\n", format, sha256.Sum256([]byte(registryURL)))}
}

func (c *Cache) answersDir() string { return filepath.Join(c.dir, "answers") }

func (c *Cache) answerPath(word string) string {
	return filepath.Join(c.answersDir(), fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(c.header+word))))
}

// LoadSearch returns what was last remembered for a word.
func (c *Cache) LoadSearch(word string) (answer registry.CachedSearch, found bool) {
	content, err := os.ReadFile(c.answerPath(word))
	if err != nil || json.Unmarshal(content, &answer, lenient) != nil {
		return registry.CachedSearch{}, false
	}
	return answer, true
}

// SaveSearch stores an answer, and drops the oldest beyond maxAnswers.
func (c *Cache) SaveSearch(word string, answer registry.CachedSearch) error {
	content, err := json.Marshal(answer, lenient)
	if err != nil {
		return err
	}
	c.keepAnswers(maxAnswers - 1)
	return files.Replace(c.answerPath(word), content)
}

// keepAnswers ignores errors, since another process may be doing the same.
func (c *Cache) keepAnswers(most int) {
	entries, _ := os.ReadDir(c.answersDir())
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
		_ = os.Remove(filepath.Join(c.answersDir(), entry.Name()))
	}
}
