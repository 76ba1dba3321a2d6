package install

import (
	"strings"
	"testing"
)

func TestVersionsAreOrderedWithPreReleasesFirst(t *testing.T) {
	for _, rising := range []string{"0.9.0 1.0.0-beta.2 1.0.0-beta.10 1.0.0-rc.1 1.0.0 v1.2.0 1.10.0", "1.2 1.3.dev1 1.3a1 1.3rc1 1.3 1.3.post1 1.3.1"} {
		versions := strings.Fields(rising)
		for i, a := range versions {
			for j, b := range versions {
				if isOlder(a, b) != (i < j) {
					t.Errorf("isOlder(%s, %s) is %v", a, b, i >= j)
				}
			}
		}
	}
}
