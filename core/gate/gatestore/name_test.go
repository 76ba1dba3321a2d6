package gatestore_test

import (
	"strings"
	"testing"
)

func TestAToolsNameHas512BytesAtMost(t *testing.T) {
	h := newHome(t)
	longest, longer := tool(strings.Repeat("t", 512), ""), tool(strings.Repeat("t", 513), "")
	h.list(longest, longer)
	h.usable(longest, modifying)
	h.held(longer, "no valid name")
}
