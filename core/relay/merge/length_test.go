package merge

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/rawjson"
)

func TestTheFirst4KiBOfADescriptionAreSearched(t *testing.T) {
	for end, want := range map[int]int{4 << 10: 1, 4<<10 + len("zebra"): 0} {
		definition := `{"name":"t","description":"` + strings.Repeat(".", end-len("zebra")) + `zebra"}`
		if found := Best([]Tool{{Server: "s", Name: "t", Definition: rawjson.Value(definition)}}, "zebra", 5); len(found) != want {
			t.Errorf("a word that ends at byte %d found %d tools", end, len(found))
		}
	}
}
