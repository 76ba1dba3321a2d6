package merge

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/fixtures/peers"
)

func namesOf(tools []searchItem) (names []string) {
	for _, tool := range tools {
		names = append(names, tool.Server+"."+tool.Name)
	}
	return names
}

func TestWordsMatchInAnyFormAndAnExactNameComesFirst(t *testing.T) {
	var tools []searchItem
	for _, name := range []string{"listDirectories", "remove-file", "file", "größe_ändern"} {
		tools = append(tools, searchItem{Server: "s", Name: name, Definition: rawjson.Value(`{"description":7,"inputSchema":[]}`)})
	}
	for query, want := range map[string][]string{
		"listing a folder": {"s.listDirectories"}, "Deleted files": {"s.remove-file", "s.file"}, "file": {"s.file", "s.remove-file"},
		"Größe": {"s.größe_ändern"}, "weather": nil, "the ?!": nil,
	} {
		if diff := cmp.Diff(want, namesOf(rankTools(tools, query, 5))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", query, diff)
		}
	}
}

func realTools(t testing.TB) (tools []searchItem) {
	paths, _ := filepath.Glob(peers.SharedData("tools/*.json"))
	if len(paths) == 0 {
		t.Skip("the real servers' listings are not on this machine")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, definition := range rawjson.Value(text).Canonical().Elements() {
			name, _ := definition.Get("name").Text()
			tools = append(tools, searchItem{Server: strings.TrimSuffix(filepath.Base(path), ".json"), Name: name, Definition: definition})
		}
	}
	return tools
}

func TestTheRightToolIsAmongTheFirstFive(t *testing.T) {
	tools := realTools(t)
	for set, least := range map[string]int{"tuning": 45, "fresh": 39} {
		text, err := os.ReadFile("testdata/" + set + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		var first, five int
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")[1:]
		for _, line := range lines {
			query, labels, _ := strings.Cut(line, " | ")
			right := strings.Fields(labels)
			if slices.ContainsFunc(right, func(name string) bool { return !slices.Contains(namesOf(tools), name) }) {
				t.Fatalf("no such tool: %s", line)
			}
			found := namesOf(rankTools(tools, query, 5))
			switch slices.IndexFunc(found, func(name string) bool { return slices.Contains(right, name) }) {
			case -1:
				t.Logf("missed %q: %s", query, found)
			case 0:
				first++
				fallthrough
			default:
				five++
			}
		}
		report := fmt.Sprintf("%s: of %d queries over %d tools, %d first and %d in the first five", set, len(lines), len(tools), first, five)
		if t.Log(report); five < least {
			t.Errorf("want at least %d", least)
		}
	}
}

func BenchmarkSearch(b *testing.B) {
	tools := realTools(b)
	for b.Loop() {
		rankTools(tools, "get the diff of a pull request", 5)
	}
}

func TestTheFirst4KiBOfADescriptionAreSearched(t *testing.T) {
	for end, want := range map[int]int{4 << 10: 1, 4<<10 + len("zebra"): 0} {
		definition := `{"name":"t","description":"` + strings.Repeat(".", end-len("zebra")) + `zebra"}`
		if found := rankTools([]searchItem{{Server: "s", Name: "t", Definition: rawjson.Value(definition)}}, "zebra", 5); len(found) != want {
			t.Errorf("a word that ends at byte %d found %d tools", end, len(found))
		}
	}
}
