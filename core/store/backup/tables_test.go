package backup

import (
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEveryTableHasAFateAndEveryFateATable(t *testing.T) {
	declaration := regexp.MustCompile(`(?:vault\.Table\[.*\]|ServerTable)(?: += |\()"(\w+)"`)
	source, declared := os.DirFS("../../.."), []string{}
	for _, root := range []string{"core", "adapters", "apps"} {
		err := fs.WalkDir(source, root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(source, path)
			for _, match := range declaration.FindAllSubmatch(text, -1) {
				declared = append(declared, string(match[1]))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(declared)
	if diff := cmp.Diff(declared, slices.Sorted(maps.Keys(fates()))); diff != "" {
		t.Errorf("tables.go must say what a restore does to each table (-declared +named):\n%s", diff)
	}
}
