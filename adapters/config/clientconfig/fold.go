package clientconfig

import (
	"bytes"
	"crypto/rand"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/core/store/configtext"
)

// folds are the large values of a JSON text that an edit has no business with,
// in order. Each edit parses the text again, and ~/.claude.json has megabytes of them.
type folds struct {
	standIn []byte
	values  [][]byte
}

// fold puts a stand-in for each large value that none of the paths leads to. A
// text that is not JSON stays as it is.
func fold(text []byte, paths [][]string) ([]byte, folds) {
	const large = 256
	root, err := configtext.JSONTree(text)
	if err != nil {
		return text, folds{}
	}
	f := folds{standIn: []byte(quote(rand.Text()))}
	var folded []byte
	done := 0
	var visit func(object *hujson.Value, paths [][]string)
	visit = func(object *hujson.Value, paths [][]string) {
		for _, m := range members(object) {
			var onward [][]string
			name := stringOf(&m.Name)
			for _, path := range paths {
				if path[0] == name {
					onward = append(onward, path[1:])
				}
			}
			switch start, end := m.Value.StartOffset, m.Value.EndOffset; {
			case onward == nil && end-start > large:
				folded = append(append(folded, text[done:start]...), f.standIn...)
				f.values, done = append(f.values, text[start:end]), end
			case onward != nil && !slices.ContainsFunc(onward, func(rest []string) bool { return len(rest) == 0 }):
				visit(&m.Value, onward)
			}
		}
	}
	visit(root, paths)
	return append(folded, text[done:]...), f
}

func (f folds) unfold(text []byte) (whole []byte) {
	for _, value := range f.values {
		var before []byte
		before, text, _ = bytes.Cut(text, f.standIn)
		whole = append(append(whole, before...), value...)
	}
	return append(whole, text...)
}
