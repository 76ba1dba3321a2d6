package search

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/ports"
)

const (
	// overlap is how far each sync reaches back before the last one. It covers the
	// registry's own caching, and a clock that is a little ahead.
	overlap = 5 * time.Minute
	// maxServers and maxSyncPages stop a registry that never ends.
	maxServers, maxSyncPages = 1_000_000, 50_000
)

// Sync brings the index up to date, and reports its state after each page. Every
// page is kept as it arrives, so a sync that ctx or an error cuts short goes on
// from there the next time.
func (f *Finder) Sync(ctx context.Context, report func(ports.IndexState)) error {
	return f.Cache.Update(ctx, func(state ports.IndexState, add ports.AddToIndex) error {
		point := state.Checkpoint
		if point.Cursor != "" {
			err := f.syncPages(ctx, &point, add, report)
			switch {
			case errors.Is(err, registry.ErrRefused): // The registry no longer knows the cursor.
			case err != nil, f.isFresh(point.Synced):
				return err
			}
		}
		// A pass that began long ago is followed by one for what has changed since.
		point = registry.Checkpoint{Synced: point.Synced, Since: point.Since, Began: f.Now()}
		return f.syncPages(ctx, &point, add, report)
	})
}

func (f *Finder) syncPages(ctx context.Context, point *registry.Checkpoint, add ports.AddToIndex, report func(ports.IndexState)) error {
	followed := map[string]bool{}
	for len(followed) < maxSyncPages {
		followed[point.Cursor] = true
		page, err := f.Registry.List(ctx, registry.Query{Since: point.Since, IncludeDeleted: true, Cursor: point.Cursor})
		if err != nil {
			return err
		}
		if page.Next != "" && followed[page.Next] {
			return errors.New("the registry's pages go round in a circle")
		}
		listings, err := f.current(ctx, page.Entries)
		if err != nil {
			return err
		}
		advance(point, page)
		state, err := add(listings, *point)
		if err != nil {
			return err
		}
		if report(state); page.Next == "" {
			return nil
		}
		if state.Servers > maxServers {
			break
		}
	}
	return fmt.Errorf("the registry has more than %d servers or %d pages, which is more than the index holds", maxServers, maxSyncPages)
}

// current returns the latest version of each server on a page. When the registry deletes a latest version, it
// does not report the older one that takes its place, so that one is fetched and given the time of the deletion.
func (f *Finder) current(ctx context.Context, entries []registry.Entry) ([]registry.Listing, error) {
	newest := slices.DeleteFunc(slices.Clone(entries), func(e registry.Entry) bool { return e.Superseded })
	for _, gone := range entries {
		if gone.Obstacle().Reason != registry.Deleted || slices.ContainsFunc(newest, func(e registry.Entry) bool { return e.Name == gone.Name }) {
			continue
		}
		next, err := f.Registry.Get(ctx, gone.Name, "")
		switch {
		case errors.Is(err, registry.ErrNotFound), errors.Is(err, registry.ErrRefused):
			next = gone
		case err != nil:
			return nil, err
		case next.Updated.Before(gone.Updated):
			next.Updated = gone.Updated
		}
		newest = append(newest, next)
	}
	return latest(newest), nil
}

// advance moves the checkpoint past a page. Pages are in the order of names, so
// a change made during a pass may be missed: the next pass starts before this
// one began. The newest change seen bounds that, should our clock be far ahead.
func advance(point *registry.Checkpoint, page registry.Page) {
	for _, entry := range page.Entries {
		if entry.Updated.After(point.Newest) {
			point.Newest = entry.Updated
		}
	}
	if point.Cursor = page.Next; page.Next != "" {
		return
	}
	since := point.Began.Add(-overlap)
	if point.Newest.Before(since) {
		since = point.Newest
	}
	if since.Before(point.Since) {
		since = point.Since
	}
	*point = registry.Checkpoint{Synced: point.Began, Since: since}
}
