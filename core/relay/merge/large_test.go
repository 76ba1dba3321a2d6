//go:build !race

package merge_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/mcp"
)

func TestAServerThatDoesNotFitIntoAListingIsLeftOut(t *testing.T) {
	run(t, false, func(r *testClient) {
		for name, size := range map[string]int{"a": 62 << 20, "b": 1<<20 - 1<<10, "c": 1 << 10} {
			r.add(name, &fakeServer{results: map[string]string{mcp.ListPrompts: `"prompts":[{"name":"p","description":"` + strings.Repeat("x", size) + `"}]`}})
		}
		r.has(strings.ReplaceAll(r.ask(mcp.ListPrompts, ""), "x", ""), "a__p", "b__p", "!c__p", "larger than 63 MiB")
	})
}
