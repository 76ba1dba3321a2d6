package registrycache_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/registry/registrycache"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/ports"
)

var everything = registry.ParseSearchTerms("tool")

// addNext adds one server, and counts the servers in the cursor.
func addNext(t *testing.T, cache *registrycache.Cache) {
	t.Helper()
	err := cache.Update(t.Context(), func(state ports.IndexState, add ports.AddToIndex) error {
		next := strconv.Itoa(state.Servers + 1)
		_, err := add([]registry.Listing{{Name: "a/tool\t\n" + next}}, registry.Checkpoint{Cursor: next})
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

// count fails unless the index holds exactly as many listings as the checkpoint's cursor says.
func count(t *testing.T, cache *registrycache.Cache) int {
	t.Helper()
	listings, state := cache.Find(everything, 1000)
	if cursor, _ := strconv.Atoi(state.Cursor); cursor != state.Servers || len(listings) != cursor {
		t.Errorf("%d listings at %+v", len(listings), state)
	}
	return len(listings)
}

func TestDamageAnywhereOnlyMovesTheCheckpointBack(t *testing.T) {
	dir := t.TempDir()
	cache, path := registrycache.New(dir, "u"), filepath.Join(dir, "index")
	addNext(t, cache)
	addNext(t, cache)
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x10
		for _, damaged := range [][]byte{whole[:at], flipped} {
			if err := os.WriteFile(path, damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			left := count(t, cache)
			if addNext(t, cache); left == 2 || count(t, cache) != left+1 {
				t.Fatalf("damage at byte %d left %d servers, and then %d", at, left, count(t, cache))
			}
		}
	}
}

func TestWritersRunOneAtATimeAndReadersSeeWholePages(t *testing.T) {
	dir := t.TempDir()
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 20 {
				addNext(t, registrycache.New(dir, "u"))
				count(t, registrycache.New(dir, "u"))
			}
		})
	}
	group.Wait()
	if got := count(t, registrycache.New(dir, "u")); got != 80 {
		t.Errorf("the index has %d servers, want 80", got)
	}
}

func TestAnotherRegistrysDataIsAbsent(t *testing.T) {
	dir := t.TempDir()
	first, second := registrycache.New(dir, "first"), registrycache.New(dir, "second")
	addNext(t, first)
	addNext(t, first)
	if err := first.SaveSearch("word", registry.CachedSearch{}); err != nil {
		t.Fatal(err)
	}
	if _, found := second.LoadSearch("word"); found || count(t, second) != 0 {
		t.Error("the second registry sees the first one's data")
	}
	if addNext(t, second); count(t, second) != 1 {
		t.Error("the index was not built anew")
	}
}

func TestReplacedRowsDoNotPileUp(t *testing.T) {
	dir := t.TempDir()
	cache := registrycache.New(dir, "u")
	var sizes []int64
	for version := range 3 {
		var page []registry.Listing
		for i := range 450 {
			page = append(page, registry.Listing{Name: fmt.Sprint("a/tool-", i), Version: strconv.Itoa(version)})
		}
		err := cache.Update(t.Context(), func(_ ports.IndexState, add ports.AddToIndex) error {
			_, err := add(page, registry.Checkpoint{Cursor: "450"})
			return err
		})
		info, statErr := os.Stat(filepath.Join(dir, "index"))
		if err != nil || statErr != nil {
			t.Fatal(err, statErr)
		}
		sizes = append(sizes, info.Size())
	}
	best, _ := cache.Find(everything, 1)
	want := []registry.Listing{{Name: "a/tool-0", Version: "2", Packages: []registry.Kind{}, Inputs: []string{}}}
	if diff := cmp.Diff(want, best); diff != "" || count(t, cache) != 450 || sizes[2] > sizes[0]*11/10 {
		t.Error(diff, sizes)
	}
}

func TestAtMost64AnswersAreKept(t *testing.T) {
	dir := t.TempDir()
	cache := registrycache.New(dir, "u")
	for i := range 65 {
		if err := cache.SaveSearch(strconv.Itoa(i), registry.CachedSearch{}); err != nil {
			t.Fatal(err)
		}
	}
	kept, _ := os.ReadDir(filepath.Join(dir, "answers"))
	if _, found := cache.LoadSearch("64"); !found || len(kept) != 64 {
		t.Errorf("%d answers are kept; the newest: %t", len(kept), found)
	}
}
