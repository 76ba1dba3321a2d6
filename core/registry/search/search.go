// Package search finds servers in the registry and in a local index of it.
//
// The registry matches names only and is sometimes down, so each search joins
// its answer with the index's, and makes do with either. The index grows only
// while a caller runs [Finder.Sync]. A server that vanishes from the registry
// without being marked deleted stays in it.
package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxAge is how long a cached search is reused, and how long the index goes without a sync.
	maxAge = 10 * time.Minute
	// A search waits this long for the registry, and longer if there is no complete index to use instead.
	registryTimeout, registryTimeoutWithoutIndex = 3 * time.Second, 8 * time.Second
	maxQuery                                     = 200
	// The registry refuses a word below minWord bytes.
	minWord, maxWords = 3, 3
	// The registry returns names in alphabetical order, so more are fetched for ranking than are shown.
	minFetched, maxPages = 500, 100
)

// Finder searches one registry.
type Finder struct {
	Registry ports.Registry
	Cache    ports.RegistryCache
	Now      func() time.Time
}

// Result is what a search found, and how far to trust it.
type Result struct {
	// Listings has each name once, the best match first.
	Listings []registry.Listing
	// More is set if the limit cut matches off.
	More  bool
	Index ports.IndexState
	// Failure says why the registry's own answer is missing or incomplete.
	Failure error
	// SyncDue is set if the index is behind and the registry seems to work.
	SyncDue bool
}

// Search returns at most limit matches. It fails only if the registry does and
// nothing local can answer in its place.
func (f *Finder) Search(ctx context.Context, query string, limit int) (Result, error) {
	if len(query) > maxQuery {
		return Result{}, fmt.Errorf("a search is at most %d bytes long", maxQuery)
	}
	terms := registry.ParseSearchTerms(query)
	if terms.Empty() {
		return Result{}, errors.New("give a word to search for")
	}

	words := registryQueries(query)
	answers, failures := make([]registry.CachedSearch, len(words)), make([]error, len(words))
	asking, cancel := context.WithTimeout(ctx, registryTimeoutWithoutIndex)
	defer cancel()
	giveUp := time.AfterFunc(registryTimeout, cancel)
	defer giveUp.Stop()
	var group sync.WaitGroup
	for i, word := range words {
		group.Go(func() { answers[i], failures[i] = f.searchRegistry(asking, word, max(limit+1, minFetched)) })
	}
	indexed, state := f.Cache.Find(terms, limit+1)
	if state.Synced.IsZero() {
		giveUp.Stop()
	}
	group.Wait()
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}

	found := rank(terms, indexed, answers)
	result := Result{Listings: found[:min(limit, len(found))], More: len(found) > limit, Index: state, Failure: cmp.Or(failures...)}
	if result.Failure != nil && errors.Is(asking.Err(), context.Canceled) {
		result.Failure = errors.New("the registry did not answer in time")
	}
	works := result.Failure == nil || errors.Is(result.Failure, registry.ErrRefused)
	result.SyncDue = works && (state.Cursor != "" || !f.isFresh(state.Synced))
	if !works && len(found) == 0 && state.Synced.IsZero() {
		return Result{}, fmt.Errorf("%w; there is no complete local index to search instead", result.Failure)
	}
	return result, nil
}

// isFresh reports whether a time is recent. A time in the future is not, since it
// comes from a clock that was set back.
func (f *Finder) isFresh(at time.Time) bool {
	age := f.Now().Sub(at)
	return 0 <= age && age < maxAge
}

// registryQueries picks the words to ask the registry for. The registry matches each query as one piece of a name.
func registryQueries(query string) []string {
	words := strings.Fields(strings.ToLower(query))
	slices.SortFunc(words, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	words = slices.Compact(words)
	telling := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return len(word) < minWord || registry.IsStopWord(word) })
	if len(telling) == 0 {
		return words[:1]
	}
	return telling[:min(len(telling), maxWords)]
}

// searchRegistry returns the matches for one word, from the cache if they are fresh.
// After an error it also returns the pages fetched so far and any older cached matches.
func (f *Finder) searchRegistry(ctx context.Context, word string, wanted int) (registry.CachedSearch, error) {
	cached, found := f.Cache.LoadSearch(word)
	if found && f.isFresh(cached.At) && (!cached.Truncated || len(cached.Listings) >= wanted) {
		return cached, nil
	}
	answer, query := registry.CachedSearch{At: f.Now(), Truncated: true}, registry.Query{Search: word, IncludeDeleted: true}
	var entries []registry.Entry
	var err error
	for pages := 0; answer.Truncated && len(entries) < wanted && pages < maxPages; pages++ {
		var page registry.Page
		if page, err = f.Registry.List(ctx, query); err != nil {
			break
		}
		entries = append(entries, page.Entries...)
		answer.Truncated, query.Cursor = page.Next != "" && page.Next != query.Cursor, page.Next
	}
	answer.Listings = latest(entries)
	if err != nil {
		return registry.CachedSearch{Listings: append(cached.Listings, answer.Listings...)}, err
	}
	_ = f.Cache.SaveSearch(word, answer) // A home that cannot be written can still search.
	return answer, nil
}

// latest keeps one version of each name, for a registry that sends them all.
func latest(entries []registry.Entry) (listings []registry.Listing) {
	best := map[string]registry.Entry{}
	for _, entry := range entries {
		known, seen := best[entry.Name]
		if !seen || known.Superseded && !entry.Superseded || known.Superseded == entry.Superseded && !entry.Updated.Before(known.Updated) {
			best[entry.Name] = entry
		}
	}
	for _, name := range slices.Sorted(maps.Keys(best)) {
		listings = append(listings, best[name].Listing())
	}
	return listings
}

// rank returns the matches, best first. Of several listings with one name it keeps
// the newest, or else the later one. A listing from the registry counts as new as
// the time it was fetched, since the latest version may have become an older one.
func rank(terms registry.SearchTerms, indexed []registry.Listing, answers []registry.CachedSearch) []registry.Listing {
	newest, scores, asOf := map[string]registry.Listing{}, map[string]int{}, map[string]time.Time{}
	for _, answer := range append([]registry.CachedSearch{{Listings: indexed}}, answers...) {
		for _, listing := range answer.Listings {
			if at := slices.MaxFunc([]time.Time{listing.Updated, answer.At}, time.Time.Compare); !at.Before(asOf[listing.Name]) {
				newest[listing.Name], scores[listing.Name], asOf[listing.Name] = listing, terms.Score(listing.SearchKey()), at
			}
		}
	}
	maps.DeleteFunc(newest, func(name string, _ registry.Listing) bool { return scores[name] == 0 })
	return slices.SortedFunc(maps.Values(newest), func(a, b registry.Listing) int {
		return cmp.Or(scores[b.Name]-scores[a.Name], cmp.Compare(a.Name, b.Name))
	})
}

// Incomplete reports whether the Failure may have cost matches. The registry
// refuses a very short word, but a complete index makes up for that.
func (r Result) Incomplete() bool {
	return r.Failure != nil && (r.Index.Synced.IsZero() || !errors.Is(r.Failure, registry.ErrRefused))
}
