package toolloop

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/rawjson"
)

func TestAResultIsCutAt256KiB(t *testing.T) {
	box := toolbox{job: job(nil, &strings.Builder{}), session: parrot{}}
	for size, cut := range map[int]bool{256 << 10: false, 256<<10 + 1: true} {
		arguments := `{"a":"` + strings.Repeat("x", size-len(`t {"a":""}`)) + `"}`
		if got := box.call(t.Context(), "t", rawjson.Value(arguments)); strings.Contains(got, "cut off") != cut {
			t.Errorf("a result of %d bytes ends in %s", size, got[len(got)-60:])
		}
	}
}
