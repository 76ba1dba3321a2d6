package configtext

import (
	"strings"
	"testing"
)

func TestNestingIsLimited(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, over := range []int{0, 1} {
		if _, err := JSON([]byte(nested(100 + over))); (err != nil) != (over == 1) {
			t.Errorf("JSON of %d levels: %v", 100+over, err)
		}
		if _, err := TOML([]byte("a = " + nested(40+over))); (err != nil) != (over == 1) {
			t.Errorf("TOML of %d levels: %v", 40+over, err)
		}
	}
}
