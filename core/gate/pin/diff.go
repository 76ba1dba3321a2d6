package pin

import (
	"bytes"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxDiffDepth is where Diff stops looking into objects and reports them whole.
const maxDiffDepth = 8

// Difference is one member that was added, removed or replaced.
type Difference struct {
	// Path leads to the member. Its names are JSON strings, since they are the server's text.
	Path   []rawjson.Value `json:"path"`
	Before rawjson.Value   `json:"before,omitzero"`
	After  rawjson.Value   `json:"after,omitzero"`
}

// Diff compares two canonical definitions, of which the first may be absent.
// Every byte in which they differ is within one of the differences.
func Diff(before, after rawjson.Value) []Difference {
	if len(before) == 0 {
		before = rawjson.Value("{}")
	}
	return diff(nil, nil, before, after)
}

func diff(found []Difference, path []rawjson.Value, before, after rawjson.Value) []Difference {
	if bytes.Equal(before, after) {
		return found
	}
	if !before.IsObject() || !after.IsObject() || len(path) == maxDiffDepth {
		return append(found, Difference{Path: path, Before: before, After: after})
	}
	pairs := map[string][2]rawjson.Value{}
	for side, object := range []rawjson.Value{before, after} {
		for _, m := range object.Object() {
			name := string(m.Quoted())
			pair := pairs[name]
			pair[side] = m.Value
			pairs[name] = pair
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		found = diff(found, append(slices.Clip(path), rawjson.Value(name)), pairs[name][0], pairs[name][1])
	}
	return found
}
