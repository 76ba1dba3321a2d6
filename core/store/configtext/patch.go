package configtext

import (
	"cmp"
	"slices"
	"strings"
)

// Patch is a text that takes the place of a range of bytes.
type Patch struct {
	Span
	Text string
}

// Patched applies patches in one pass. Those that insert at one offset keep their order, and
// come before one that replaces from there.
func Patched(text string, patches []Patch) string {
	slices.SortStableFunc(patches, func(a, b Patch) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	var out strings.Builder
	done := 0
	for _, p := range patches {
		out.WriteString(text[done:max(done, p.Start)])
		out.WriteString(p.Text)
		done = max(done, p.End)
	}
	return out.String() + text[done:]
}
