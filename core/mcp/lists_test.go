package mcp

import (
	"strconv"
	"testing"

	"github.com/toolgate/toolgate/core/rawjson"
)

func TestAListingHas1000PagesAtMost(t *testing.T) {
	for _, pages := range []int{1000, 1001} {
		read := 0
		err := WalkPages(func(rawjson.Object) (page rawjson.Object, _ error) {
			if read++; read < pages {
				page = page.With("nextCursor", rawjson.String(strconv.Itoa(read)))
			}
			return page, nil
		})
		if read != 1000 || (err == nil) != (pages == 1000) {
			t.Errorf("of %d pages %d were read: %v", pages, read, err)
		}
	}
}
