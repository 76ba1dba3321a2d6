package merge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/fixtures/peers"
)

// With -artifacts it keeps what a model would read, for a tokenizer to count.
func TestTheSearchSavesMostOfARealListing(t *testing.T) {
	paths, _ := filepath.Glob(peers.SharedData("tools/*.json"))
	if len(paths) == 0 {
		t.Skip("the real servers' listings are not on this machine")
	}
	folder := t.ArtifactDir()
	run(t, false, func(r *testClient) {
		read := func(path string) []byte {
			text, err := os.ReadFile(path)
			r.wantEqual("the error", nil, err)
			return text
		}
		keep := func(name string, text []byte) int {
			r.wantEqual("the error", nil, os.WriteFile(filepath.Join(folder, name), text, 0o600))
			return len(text)
		}
		for _, path := range paths {
			listing := `"tools":` + string(rawjson.Value(read(path)).Canonical())
			r.add(strings.TrimSuffix(filepath.Base(path), ".json"), &fakeServer{results: map[string]string{mcp.ListTools: listing}})
		}
		listing := r.ask(mcp.ListTools, "")
		r.has(listing, `!"toolgate/missing"`)
		whole := keep("whole", rawjson.Value(listing).Get("tools"))
		r.editAgent(func(a *agent.Agent) { a.ToolSearch = true })
		short, found := keep("short", rawjson.Value(r.ask(mcp.ListTools, "")).Get("tools")), 0
		queries := strings.Split(strings.TrimSpace(string(read("testdata/fresh.txt"))), "\n")[1:]
		for i, line := range queries {
			query, _, _ := strings.Cut(line, " | ")
			result := rawjson.Value(r.ask(mcp.CallTool, fmt.Sprintf(`"name":"search_tools","arguments":{"query":%q}`, query)))
			text, _ := result.Get("content").Elements()[0].Get("text").Text()
			found += keep(fmt.Sprint("search", i), []byte(text))
		}
		r.Logf("%d tools in %d bytes; the search's two in %d, and a search in %d", len(namesIn(listing)), whole, short, found/len(queries))
		r.wantEqual("whether nine tenths are saved", true, short+found/len(queries) < whole/10)
	})
}

func TestAnUnusedServerCostsUnderAKibibyteAndNoGoroutine(t *testing.T) {
	const clients, servers = 200, 50
	run(t, false, func(r *testClient) {
		for i := range servers {
			r.add(fmt.Sprint("s", i), new(fakeServer))
		}
		heap := func() int {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc)
		}
		before, goroutines := heap(), runtime.NumGoroutine()
		for range clients {
			merger := merge.New(r.Context(), r.config, r)
			defer merger.Close()
			merger.Admit()
		}
		each := (heap() - before) / clients / servers
		if r.Logf("%d bytes each", each); each > 1<<10 || runtime.NumGoroutine() >= goroutines+clients {
			r.Errorf("%d bytes each, and %d goroutines", each, runtime.NumGoroutine()-goroutines)
		}
	})
}
