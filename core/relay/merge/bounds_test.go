package merge_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
)

func TestInstructionsAreCutAt8KiB(t *testing.T) {
	for size, want := range map[int]string{8 << 10: "!cut short", 8<<10 + 1: "cut short"} {
		run(t, false, func(r *rig) {
			greeting := `"protocolVersion":"2025-11-25","serverInfo":{"name":"fake"},"capabilities":{"tools":{}},"instructions":"` + strings.Repeat("x", size) + `"`
			r.add("a", &fake{tools: []string{"t"}, results: map[string]string{mcp.Initialize: greeting}})
			r.tools()
			r.has(r.connect(), strings.Repeat("x", 8<<10), want)
		})
	}
}

func TestAQueryHas2000BytesAtMost(t *testing.T) {
	run(t, false, func(r *rig) {
		r.settings(func(a *agent.Agent) { a.ToolSearch = true })
		r.add("a", &fake{tools: []string{"note"}})
		for size, want := range map[int]string{2000: "a__note", 2001: "at most 2000 bytes"} {
			r.has(r.ask(mcp.CallTool, `"name":"search_tools","arguments":{"query":"note`+strings.Repeat(" ", size-4)+`"}`), want)
		}
	})
}

func TestSoManyMessagesWaitForAServerThatDoesNotRead(t *testing.T) {
	run(t, false, func(r *rig) {
		a := r.add("a", &fake{tools: []string{"t"}})
		r.tools()
		deaf := make(chan struct{})
		a.set(func() { a.deaf = deaf })
		var answers []<-chan string
		for range 1 + 1024 + 1 { // the first is being written
			answers = append(answers, r.start(r.Context(), mcp.CallTool, `"name":"a__t"`))
			synctest.Wait()
		}
		close(deaf)
		var all strings.Builder
		for _, answer := range answers {
			all.WriteString(<-answer)
		}
		r.same("answered", 1+1024, strings.Count(all.String(), `"from":"a"`))
		r.same("refused", 1, strings.Count(all.String(), "not reading"))
	})
}
