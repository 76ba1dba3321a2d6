package merge_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/policy"
)

// withApp is a server whose tool "show" has a page, which calls the other tool.
func withApp(forPage string) *fakeServer {
	const meta = `"_meta":{"ui":{"resourceUri":"ui://clock/view.html"},"ui/resourceUri":"ui:\/\/clock/view.html"}`
	return &fakeServer{results: map[string]string{
		mcp.ListTools: `"tools":[{"name":"show",` + meta + `},{"name":"` + forPage + `","_meta":{"ui":{"visibility":["app"]}}}]`,
		"show":        `"content":[],` + meta,
	}}
}

func TestAnAppsPageHasOneURIThatLeadsToItsServer(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		const ofA, ofB = `"ui://toolgate.a/clock/view.html"`, `"ui://toolgate.b/clock/view.html"`
		a := withApp("tick")
		a.results[mcp.ListResources] = `"resources":[{"uri":"ui://clock/view.html"}]`
		a.results[mcp.ReadResource] = `"contents":[{"uri":"ui://clock/view.html","text":"<p>"}]`
		r.add("a", a)
		r.add("b", withApp("tock"))
		listing := r.ask(mcp.ListTools, "")
		r.wantEqual("mentions of each page", []int{2, 2}, []int{strings.Count(listing, ofA), strings.Count(listing, ofB)})
		r.wantEqual("mentions in a result", 2, strings.Count(r.call("b__show"), ofB))
		r.has(r.ask(mcp.ListResources, ""), ofA, "!"+ofB)
		r.has(r.ask(mcp.ReadResource, `"uri":`+ofA), ofA, "<p>")
		r.has(r.ask(mcp.ReadResource, `"uri":`+ofB), `"from":"b","got":{"uri":"ui://clock/view.html"}`)
		r.has(r.ask(mcp.ReadResource, `"uri":"ui://clock/view.html"`), ofA)
	})
}

func TestABareNameIsRoutedAndJudgedAsItsOnlyServersTool(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		a, b := r.add("a", withApp("tick")), r.add("b", withApp("tock"))
		r.has(r.call("tick"), `"from":"a","got":{"name":"tick"}`)
		r.has(r.call("show"), "-32602", "call a__show or b__show")
		r.has(r.call("tack"), "-32602", "not among")
		r.rule("b", "tock", policy.Block)
		r.has(r.call("tock"), "block tool b.tock")

		r.rule("a", "show", policy.Block)
		r.has(r.call("show"), "several servers")
		a.set(func() { a.results[mcp.ListTools] = broken })
		r.wantEqual("tools", []string{"b__show"}, r.tools())
		r.has(r.call("show"), "several servers")
		r.has(b.received(), "!tools/call")
	})
}

func TestTheSearchFindsNoToolThatIsOnlyForAPage(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		r.editAgent(func(a *agent.Agent) { a.ToolSearch = true })
		r.add("a", withApp("show_again"))
		r.has(r.ask(mcp.CallTool, `"name":"search_tools","arguments":{"query":"show"}`), "a__show", "!show_again")
		r.has(r.call("show_again"), `"from":"a"`)
	})
}
