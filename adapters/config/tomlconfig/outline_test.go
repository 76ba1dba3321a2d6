package tomlconfig

import (
	"testing"

	"github.com/BurntSushi/toml"
)

// FuzzOutline checks that the outline ends on any text, and that it finds every
// top-level key and item that the library does.
func FuzzOutline(f *testing.F) {
	f.Add(starter)
	f.Add("a.'b' = [1, \"\"\"x\"\"\"\", {c = 1979-05-27 07:32:00}] # ]\n[[d]]\n[d.e]\n[[ d ]]\nf = ['', [2]]")
	f.Fuzz(func(t *testing.T, text string) {
		o := outlineOf(text)
		var values map[string]any
		if _, err := toml.Decode(text, &values); err != nil || o.tooDeep > 0 || o.repeated != nil {
			return
		}
		if len(o.root.keys) < len(values) {
			t.Fatalf("found %d keys of %v", len(o.root.keys), values)
		}
		for key, p := range o.root.keys {
			if list, ok := values[key].([]any); ok && len(list) != len(p.items) {
				t.Fatalf("found %d items of %v", len(p.items), list)
			}
		}
	})
}
