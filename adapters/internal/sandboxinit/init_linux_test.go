package sandboxinit

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

// The steps themselves are tested through package sandbox, in real sandboxes.
func TestStepsArriveWholeOrNotAtAll(t *testing.T) {
	steps := []Step{
		{Op: AddArg},
		{Op: MakeLink, Text: "two\nlines", Target: "\x00\xff"},
		{Op: AddEnv, Text: strings.Repeat("x", 300)},
	}
	encoded := Encode(steps)
	if got := decode(bytes.NewReader(encoded)); !slices.Equal(got, steps) {
		t.Errorf("got %q, want %q", got, steps)
	}
	for size := range len(encoded) {
		if got := decode(bytes.NewReader(encoded[:size])); got != nil {
			t.Fatalf("the first %d bytes gave %q", size, got)
		}
	}
}
