package registrycache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/ports"
)

const rowsPerFrame = 200

// Update appends each page to the index, and afterwards rewrites it if replaced rows make up a third.
func (c *Cache) Update(ctx context.Context, pass func(ports.IndexState, ports.AddToIndex) error) error {
	unlock, err := files.Lock(ctx, c.indexPath()+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	file, err := files.OpenShared(c.indexPath(), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	x := c.load(file, registry.SearchTerms{})
	if err = file.Truncate(x.size); err == nil && x.size == 0 {
		x.size = int64(len(c.header))
		_, err = file.WriteAt([]byte(c.header), 0)
	}
	if err == nil {
		err = pass(x.state(), func(listings []registry.Listing, next registry.Checkpoint) (ports.IndexState, error) {
			if slices.ContainsFunc(listings, func(l registry.Listing) bool { return l.Deleted() && x.has(l.Name) }) {
				c.pruneSearches(0)
			}
			err := x.add(file, listings, next)
			return x.state(), err
		})
	}
	if err != nil || 2*x.written <= 3*len(x.rows) {
		return errors.Join(err, file.Close())
	}
	content, err := c.compact(file, x)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return files.Replace(c.indexPath(), content)
}

func (x *index) add(file *os.File, listings []registry.Listing, next registry.Checkpoint) (err error) {
	var rows []byte
	for _, listing := range listings {
		if rows, err = appendRow(rows, listing); err != nil {
			return err
		}
	}
	frame, err := newFrame(next, rows)
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(frame, x.size); err != nil {
		return fmt.Errorf("write the local index: %w", err)
	}
	x.apply(frame)
	return nil
}

// compact returns a file of the current rows. Only its last frame has the
// checkpoint, so that damage before it leads to a whole new pass.
func (c *Cache) compact(file *os.File, x *index) ([]byte, error) {
	content := []byte(c.header)
	current := slices.SortedFunc(maps.Values(x.rows), func(a, b row) int { return cmp.Compare(a.offset, b.offset) })
	for chunk := range slices.Chunk(current, rowsPerFrame) {
		var rows []byte
		for _, r := range chunk {
			line, err := r.read(file)
			if err != nil {
				return nil, err
			}
			rows = append(rows, line...)
		}
		frame, err := newFrame(registry.Checkpoint{}, rows)
		if err != nil {
			return nil, err
		}
		content = append(content, frame...)
	}
	last, err := newFrame(x.checkpoint, nil)
	return append(content, last...), err
}
