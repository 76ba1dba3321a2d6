package admin

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/ports"
)

const (
	pageSize, maxMatches = 20, 1000
	// syncPause keeps a registry that fails from being asked again at every keystroke.
	syncPause = time.Minute
)

// CatalogueEntry is a server that is known by a short name.
type CatalogueEntry struct {
	Name        string          `json:"name"`
	Title       string          `json:"title"`
	Description string          `json:"description"`
	Origin      registry.Origin `json:"origin"`
	// Hosted is set for an aggregator, which is connected and not run.
	Hosted bool `json:"hosted"`
}

// CatalogueEntries is the whole catalogue.
type CatalogueEntries struct {
	Servers []CatalogueEntry `json:"servers"`
}

func (call) catalogue(context.Context, None) (list CatalogueEntries, _ error) {
	for _, e := range catalogue.Entries() {
		list.Servers = append(list.Servers, CatalogueEntry{e.Name, e.Title, e.Description, e.Origin, e.Remote != nil})
	}
	return list, nil
}

// Search asks the registry and the home's index of it.
type Search struct {
	Query string `json:"query"`
	// Cursor is an earlier answer's NextCursor.
	Cursor string `json:"cursor"`
}

// SearchResults is a page of listings, the best first. Their texts are the publishers'.
type SearchResults struct {
	Servers    []registry.Listing `json:"servers"`
	NextCursor string             `json:"next_cursor,omitzero"`
	// Indexed is when the index was last whole. While it is zero, only names are searched in full.
	Indexed time.Time `json:"indexed,omitzero"`
	// Problem says why the registry's own answer is missing.
	Problem string `json:"problem,omitzero"`
}

func (c call) search(ctx context.Context, p Search) (SearchResults, error) {
	from, err := strconv.Atoi(cmp.Or(p.Cursor, "0"))
	switch {
	case err != nil || from < 0 || from >= maxMatches:
		return SearchResults{}, problem.InField("cursor", errors.New("that is no next_cursor of an earlier answer"))
	case strings.TrimSpace(p.Query) == "":
		return SearchResults{}, problem.InField("query", errors.New("give a word to search for"))
	}
	finder, err := c.Finder()
	if err != nil {
		return SearchResults{}, err
	}
	found, err := finder.Search(ctx, p.Query, from+pageSize)
	if err != nil {
		return SearchResults{}, err
	}
	page := SearchResults{Servers: found.Listings[min(from, len(found.Listings)):], Indexed: found.Index.Synced}
	if found.More && from+pageSize < maxMatches {
		page.NextCursor = strconv.Itoa(from + pageSize)
	}
	if found.Incomplete() {
		page.Problem = found.Failure.Error()
	}
	if found.SyncDue {
		select {
		case c.syncDue <- struct{}{}:
		default:
		}
	}
	return page, nil
}

// SyncIndex brings the registry's index up to date whenever a search has found
// it behind, until ctx ends. Without a search it asks the registry nothing.
func (api *API) SyncIndex(ctx context.Context, failed func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-api.syncDue:
		}
		finder, err := api.parts.Finder()
		if err == nil {
			err = finder.Sync(ctx, func(ports.IndexState) {})
		}
		if err != nil && ctx.Err() == nil {
			failed(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(syncPause):
		}
	}
}
