package clientconfig

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/ports"
)

// Create writes a file with these entries, unless there is one. It stores nothing.
func (e *Editor) Create(ctx context.Context, path string, entries map[string]ports.ClientEntry) error {
	return failed(path, e.rewrite(ctx, path, maxFileSize, func(_ string, before []byte) (text []byte, err error) {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if before == nil && err == nil {
				text, err = plan(text, e.put(name, entries[name]))
			}
		}
		return text, err
	}))
}
