package merge_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestOddNamesAreCalledWithNoEarlierListAndJudgedByTheirRealOnes(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		odd := []string{"a.b", "a/b", "a_b", "_lead", "größe", strings.Repeat("x", 60), "b__t"}
		r.add("1_", &fakeServer{tools: odd})
		aliases := r.tools()
		r.wantEqual("tools", len(odd), len(aliases))
		for i, alias := range aliases {
			r.connect()
			r.has(r.call(alias), fmt.Sprintf(`{"name":%q}`, odd[i]))
		}
		r.rule("1_", "a.b", policy.Block)
		r.connect()
		r.has(r.call(aliases[0]), "block tool 1_.a.b")
		for _, unknown := range []string{"a.c", "b__u", "", aliases[0] + "0", "search_tools"} {
			r.has(r.call(unknown), "-32602")
		}
	})
}

func TestTheSameURIOnTwoServersReachesTheRightOne(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		offer := func(own string) map[string]string {
			return map[string]string{
				mcp.ListResources:         `"resources":[{"uri":"file:///x"},{"uri":"` + own + `://y"}]`,
				mcp.ListResourceTemplates: `"resourceTemplates":[{"uriTemplate":"` + own + `://n/{id}"}]`,
				"links":                   `"content":[{"type":"resource_link","\u0075ri":"toolgate:a/file:///x"},{"resource":{"ur\u0069":"q:"}}]`,
			}
		}
		a, b := r.add("a", &fakeServer{tools: []string{"t"}, results: offer("a")}), r.add("b", &fakeServer{tools: []string{"links"}, results: offer("b"), modern: true})
		r.has(r.ask(mcp.ListResources, ""), `"toolgate:a/file:///x"`, `"toolgate:b/file:///x"`)
		r.has(r.ask(mcp.ListResourceTemplates, ""), `"toolgate:b/b://n/{id}"`)
		r.has(r.call("b__links"), `"toolgate:b/toolgate:a/file:///x"`, `"toolgate:b/q:"`)
		for uri, want := range map[string]string{
			"toolgate:a/file:///x": `"from":"a","got":{"uri":"file:///x"}`, "toolgate:b/file:///x": `"from":"b"`,
			"b://y": `"from":"b"`, "a://n/7": `"from":"a"`, "file:///x": "several servers", "toolgate:c/x": "no server lists",
		} {
			r.has(r.ask(mcp.ReadResource, fmt.Sprintf(`"uri":%q`, uri)), want)
		}
		r.has(r.ask(mcp.Complete, `"ref":{"type":"ref/resource","uri":"toolgate:b/b://n/{id}"}`), `"from":"b"`, `"uri":"b://n/{id}"`)
		r.has(r.ask(mcp.Complete, `"ref":{"type":"ref/prompt","name":"a__p"}`), `"from":"a"`, `"name":"p"`)
		r.has(r.ask(mcp.GetPrompt, `"name":"b__p"`), `"from":"b"`, `"name":"p"`)

		for _, f := range []*fakeServer{a, b} {
			uri := `"toolgate:` + f.name + `/file:///x"`
			if r.modern {
				r.start(r.Context(), mcp.Listen, `"notifications":{"resourceSubscriptions":[`+uri+`,"nobody:"]}`)
				r.has(r.takeMessages(), `"resourceSubscriptions":[`+uri+`]`)
			} else {
				r.ask(mcp.Subscribe, `"uri":`+uri)
			}
			time.Sleep(2 * idleTimeout)
			f.announce(mcp.ResourceUpdated, `"uri":"file:///x"`)
			r.wantEqual("updates", 1, strings.Count(r.takeMessages(), uri))
		}
	})
}

func TestServerRequestsProgressLogsAndCancellationsKeepToTheirServer(t *testing.T) {
	run(t, false, func(r *testClient) {
		a, b := r.add("a", &fakeServer{tools: []string{"hang"}, results: map[string]string{"hang": ""}}), r.add("b", &fakeServer{tools: []string{"t"}})
		r.ask(mcp.SetLogLevel, `"level":"debug"`)
		r.tools()
		r.has(b.received(), `"level":"debug"`, `"elicitation":{}`)
		r.takeMessages()
		ctx, cancel := context.WithCancel(r.Context())
		hanging := r.start(ctx, mcp.CallTool, `"name":"a__hang","_meta":{"progressToken":7}`)
		for i, f := range []*fakeServer{a, b} {
			f.send(fmt.Sprintf(`"method":%q,"params":{"progressToken":7,"progress":%d}`, mcp.Progress, i))
			f.send(`"method":"notifications/message","params":{"logger":"a"}`)
			f.send(`"id":1,"method":"elicitation/create","params":{"message":"Who?","_meta":{"progressToken":1}}`)
		}
		r.has(r.takeMessages(), `"progress":0`, `!"progress":1`, `"logger":"a/a"`, `"logger":"b/a"`, `"progressToken":"b/1"`, `!"id":1,`)
		r.merger.Notify(r.Context(), jsonrpc.NewNotification(mcp.Progress, rawjson.Value(`{"progressToken":"b/1"}`).Object()))
		cancel()
		<-hanging
		r.has(a.received(), `"id":1,"result":{"to":"[a] Who?"}`, mcp.Cancelled, "![b]", "!"+mcp.Progress)
		r.has(b.received(), `"id":1,"result":{"to":"[b] Who?"}`, `{"progressToken":1}`, "!"+mcp.Cancelled)
	})
}

func TestAStateOrTaskGoesBackOnlyToItsServer(t *testing.T) {
	run(t, true, func(r *testClient) {
		r.add("a", &fakeServer{tools: []string{"t", "ask", "job"}, modern: true, results: map[string]string{
			"ask":       `"resultType":"input_required","requestState":"b/s","inputRequests":{"k":{"params":{"message":"Who?"}}}`,
			"job":       `"resultType":"task","taskId":"1"`,
			mcp.GetTask: `"taskId":"1","result":{"content":[{"uri":"x:"}]}`,
		}})
		b := r.add("b", &fakeServer{tools: []string{"t"}, modern: true})
		r.has(r.call("a__ask"), `"requestState":"a/b/s"`, "[a] Who?")
		r.has(r.ask(mcp.CallTool, `"name":"a__t","requestState":"a/b/s"`), `"got":{"name":"t","requestState":"b/s"}`)
		r.has(r.ask(mcp.CallTool, `"name":"b__t","requestState":"a/b/s"`), "is not from b")
		r.has(r.call("a__job"), `"taskId":"a/1"`)
		r.has(r.ask(mcp.GetTask, `"taskId":"a/1"`), `"taskId":"a/1"`, "toolgate:a/x:")
		r.has(r.ask(mcp.CancelTask, `"taskId":"a/1"`), `"got":{"taskId":"1"}`)
		r.has(r.ask(mcp.GetTask, `"taskId":"1"`), "-32602")
		r.wantEqual("what b got", "", b.received())
	})
	run(t, false, func(r *testClient) {
		for _, name := range []string{"a", "b"} {
			r.add(name, &fakeServer{tools: []string{"job"}, results: map[string]string{"job": `"task":{"taskId":"1"}`, mcp.ListTasks: `"tasks":[{"taskId":"1"}]`}})
			r.has(r.call(name+"__job"), `{"taskId":"`+name+`/1"}`)
		}
		r.has(r.ask(mcp.ListTasks, ""), `"a/1"`, `"b/1"`)
		r.has(r.ask(mcp.TaskResult, `"taskId":"b/1"`), `"from":"b"`)
	})
}

func TestAServerThatStopsReadingHoldsUpNoOther(t *testing.T) {
	run(t, false, func(r *testClient) {
		a := r.add("a", &fakeServer{tools: []string{"t"}})
		r.add("b", &fakeServer{tools: []string{"t"}})
		r.tools()
		blocked := make(chan struct{})
		a.set(func() { a.blocked = blocked })
		stuck := r.start(r.Context(), mcp.CallTool, `"name":"a__t"`)
		r.has(r.call("b__t"), `"from":"b"`)
		r.wantEqual("tools", []string{"a__t", "b__t"}, r.tools())
		close(blocked)
		r.has(<-stuck, `"from":"a"`)
	})
}

func TestTheSearchHidesWhatAListingDoesAndItsCallIsGatedAsTheRealTool(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		r.editAgent(func(a *agent.Agent) { a.ToolSearch = true })
		r.rule("a", "note_burn", policy.Block)
		r.rule("a", "note.send", policy.Ask)
		a := r.add("a", &fakeServer{tools: []string{"note_read", "note_burn", "note.send"}})
		r.add("dead", &fakeServer{dead: true})
		r.has(r.ask(mcp.ListTools, ""), "servers are: a, dead.", `"destructiveHint":true`, "!note")
		r.wantEqual("starts", 0, a.count(&a.starts))
		search := func(arguments string) string {
			text, _ := rawjson.Value(r.ask(mcp.CallTool, `"name":"search_tools","arguments":`+arguments)).Get("content").Elements()[0].Get("text").Text()
			return text
		}
		r.has(search(`{"query":"notes"}`), "a__note_read", "9007199254740993", "!burn", `"dead":"it exited`)
		r.has(search(`{"query":"notes","limit":25}`), "a__note_read")
		r.has(search(`{"query":"notes","limit":26}`), "from 1 to 25")
		send := namesIn(search(`{"query":"note.send","limit":1}`))[0]

		call := func(arguments string) string { return `"name":"call_tool","arguments":` + arguments }
		r.has(r.ask(mcp.CallTool, call(`{"name":"a__note_burn"}`)), "block tool a.note_burn")
		r.has(r.ask(mcp.CallTool, call(`{"name":"a__note_read","path":"x"}`)), "go inside")
		r.has(r.ask(mcp.CallTool, call(`{"name":"call_tool"}`)), "-32602")
		r.has(a.received(), "!"+mcp.CallTool)
		waiting := r.start(r.Context(), mcp.CallTool, call(`{"name":"`+send+`","arguments":{"n":9007199254740993}}`))
		r.has(a.received(), "!"+mcp.CallTool)
		cards, _ := r.inbox.List(r.Context(), "nova")
		r.wantEqual("the card", `a note.send {"n":9007199254740993}`, fmt.Sprintf("%s %s %s", cards[0].Server, cards[0].Tool, cards[0].Arguments))
		_, err := r.inbox.Decide(r.Context(), cards[0].ID, approval.Decision{Approve: true, By: "ada"})
		r.wantEqual("the decision's error", nil, err)
		r.has(<-waiting, `{"name":"note.send","arguments":{"n":9007199254740993}}`)
		r.has(fmt.Sprint(r.audit.Records()), "note.send", "note_burn", "!call_tool")

		r.editAgent(func(a *agent.Agent) { a.StrictPinning = true })
		a.set(func() { a.tools = []string{"note_read", "note_new"} })
		a.announce(mcp.ToolsChanged, "")
		r.has(search(`{"query":"note_new"}`), "!note_new", "!note_send")
	})
}
