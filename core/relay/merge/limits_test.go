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
		run(t, false, func(r *testClient) {
			handshake := `"protocolVersion":"2025-11-25","serverInfo":{"name":"fake"},"capabilities":{"tools":{}},"instructions":"` + strings.Repeat("x", size) + `"`
			r.add("a", &fakeServer{tools: []string{"t"}, results: map[string]string{mcp.Initialize: handshake}})
			r.tools()
			r.has(r.connect(), strings.Repeat("x", 8<<10), want)
		})
	}
}

func TestAQueryHas2000BytesAtMost(t *testing.T) {
	run(t, false, func(r *testClient) {
		r.editAgent(func(a *agent.Agent) { a.ToolSearch = true })
		r.add("a", &fakeServer{tools: []string{"note"}})
		for size, want := range map[int]string{2000: "a__note", 2001: "at most 2000 bytes"} {
			r.has(r.ask(mcp.CallTool, `"name":"search_tools","arguments":{"query":"note`+strings.Repeat(" ", size-4)+`"}`), want)
		}
	})
}

func TestAtMost1024MessagesWaitForAServerThatDoesNotRead(t *testing.T) {
	run(t, false, func(r *testClient) {
		a := r.add("a", &fakeServer{tools: []string{"t"}})
		r.tools()
		blocked := make(chan struct{})
		a.set(func() { a.blocked = blocked })
		var answers []<-chan string
		for range 1 + 1024 + 1 { // the first is being written
			answers = append(answers, r.start(r.Context(), mcp.CallTool, `"name":"a__t"`))
			synctest.Wait()
		}
		close(blocked)
		var all strings.Builder
		for _, answer := range answers {
			all.WriteString(<-answer)
		}
		r.wantEqual("answered", 1+1024, strings.Count(all.String(), `"from":"a"`))
		r.wantEqual("refused", 1, strings.Count(all.String(), "not reading"))
	})
}
