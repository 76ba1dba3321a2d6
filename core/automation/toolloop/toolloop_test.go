package toolloop

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// echoServer is a server whose tools answer with their name and arguments.
type echoServer []string

func (p echoServer) Call(_ context.Context, request jsonrpc.Message) jsonrpc.Message {
	if request.Method == mcp.CallTool {
		block := map[string]string{"type": "text", "text": textOf(request.Body.Get("name")) + " " + string(request.Body.Get("arguments"))}
		return jsonrpc.NewResult(request.ID, rawjson.Object{}.With("content", rawjson.Array(rawjson.Encode(block))))
	}
	var tools []rawjson.Value
	for _, name := range p {
		tools = append(tools, rawjson.Encode(map[string]string{"name": name}))
	}
	return jsonrpc.NewResult(request.ID, rawjson.Object{}.With("tools", rawjson.Array(tools...)))
}

func (echoServer) Close()         {}
func (echoServer) UseToolSearch() {}

// searchable lists only the tool search once UseToolSearch has been called.
type searchable struct{ echoServer }

func (s *searchable) UseToolSearch() { s.echoServer = echoServer{"search_tools", "call_tool"} }

func TestTheToolSearchReplacesTooManyOrRefusedTools(t *testing.T) {
	for _, tt := range []struct {
		tools, accepted int
		offered         string
	}{{128, 128, "[128] <nil>"}, {129, 128, "[2] <nil>"}, {5, 4, "[5 2] <nil>"}, {5, 0, "[5 2] the tools were refused"}} {
		var output strings.Builder
		run := job(nil, &output)
		run.Open = func(func(string, error)) ports.ToolSession { return &searchable{make(echoServer, tt.tools)} }
		var offered []int
		err := runLoop(t.Context(), run, func(_ context.Context, request rawjson.Value) (rawjson.Value, error) {
			if offered = append(offered, len(request.Get("tools").Elements())); offered[len(offered)-1] > tt.accepted {
				return nil, ports.ErrToolsRefused
			}
			return completion(`{"content":"done"}`), nil
		})
		if got := fmt.Sprint(offered, err); got != tt.offered || strings.Contains(output.String(), "gets a search") != (tt.tools > tt.accepted) {
			t.Errorf("%+v: got %s, and printed %q", tt, got, &output)
		}
	}
}

func job(tools echoServer, output *strings.Builder) ports.Job {
	return ports.Job{
		Agent: &agent.Agent{Run: agent.Run{OpenAI: agent.OpenAI{MaxTurns: 3}}}, Servers: []string{"down", "s"}, Stdout: output, Stderr: output,
		Open: func(missing func(string, error)) ports.ToolSession {
			missing("down", errors.New("it is down"))
			return tools
		},
	}
}

func completion(message string) rawjson.Value {
	return rawjson.Value(`{"choices":[{"message":` + message + `}]}`)
}

func TestEveryToolIsOfferedWithASchemaThatAPIsTakeAndCanBeCalled(t *testing.T) {
	tools := echoServer{"s__one", "s__two"}
	var output strings.Builder
	var called echoServer
	err := runLoop(t.Context(), job(tools, &output), func(_ context.Context, request rawjson.Value) (rawjson.Value, error) {
		if messages := request.Get("messages").Elements(); len(messages) > 2 {
			for _, result := range messages[3:] {
				called = append(called, strings.TrimSuffix(textOf(result.Get("content")), ` {"n":1}`))
			}
			return completion(`{"content":[{"type":"text","text":"all done"}]}`), nil
		}
		var calls []string
		for _, tool := range request.Get("tools").Elements() {
			name := textOf(tool.Get("function", "name"))
			if !tool.Get("function", "parameters", "properties").IsObject() {
				t.Errorf("an API would refuse %s", tool)
			}
			calls = append(calls, fmt.Sprintf(`{"function":{"name":%q,"arguments":{"n":1}}}`, name))
		}
		return completion(`{"tool_calls":[` + strings.Join(calls, ",") + `]}`), nil
	})
	if diff := cmp.Diff(tools, called); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	if text := output.String(); !strings.HasPrefix(text, "The tools of down are missing: it is down\n") || !strings.HasSuffix(text, "all done\n") {
		t.Errorf("printed %q", text)
	}
}

func TestTheLoopEndsWithAnAnswerOrSaysWhyNot(t *testing.T) {
	call, done := completion(`{"tool_calls":[{"id":"1","function":{"name":"s__t","arguments":""}}]}`), completion(`{"content":"done"}`)
	for want, answers := range map[string][]rawjson.Value{
		"<nil>":                 {call, call, done},
		"after 3 turns":         {call, call, call},
		"cut the model's":       {rawjson.Value(`{"choices":[{"finish_reason":"length","message":{"content":"half"}}]}`)},
		"not a chat completion": {rawjson.Value(`{"choices":[]}`)},
	} {
		err := runLoop(t.Context(), job(echoServer{"t"}, new(strings.Builder)), func(context.Context, rawjson.Value) (next rawjson.Value, _ error) {
			next, answers = answers[0], answers[1:]
			return next, nil
		})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestARefusedKeyHasTheRemedyOfStoringOneForThatAgent(t *testing.T) {
	run := job(nil, new(strings.Builder))
	run.Agent.Name = "nova"
	err := runLoop(t.Context(), run, func(context.Context, rawjson.Value) (rawjson.Value, error) {
		return nil, problem.New(problem.SignInNeeded, "the endpoint answered 401")
	})
	if got := commandline.Describe(err); got != "the endpoint answered 401: store its key with `toolgate model-key set --agent nova`" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyAWholeAnswerWithTextIsASuccess(t *testing.T) {
	const call, empty = `{"message":{"tool_calls":[{"id":"1","function":{"name":"s__t"}}]}}`, `{"finish_reason":"stop","message":{"content":null}}`
	for _, test := range []struct {
		want    string
		choices []string
	}{
		{"<nil>", []string{`{"finish_reason":"STOP","message":{"content":"Done.","refusal":null}}`}},
		{`the reason "error"`, []string{`{"finish_reason":"error","message":{"content":"Half"}}`}},
		{`the reason "error"`, []string{`{"finish_reason":"error"}`}},
		{`the reason "abort"`, []string{call, `{"finish_reason":"abort","message":{"tool_calls":[{}]}}`}},
		{"refused the task", []string{`{"message":{"refusal":"No."}}`}},
		{"is empty", []string{empty}},
		{"has no call", []string{call, `{"finish_reason":"tool_calls","message":{"content":"I will look."}}`}},
		{"has no call", []string{`{"finish_reason":"tool_calls","message":{"content":" \n","tool_calls":[]}}`}},
		{"is empty", []string{call, empty, empty}},
		{"<nil>", []string{call, empty, `{"message":{"content":"I called it."}}`}},
	} {
		left := test.choices
		err := runLoop(t.Context(), job(echoServer{"t"}, new(strings.Builder)), func(context.Context, rawjson.Value) (answer rawjson.Value, _ error) {
			answer, left = rawjson.Value(`{"choices":[`+left[0]+`]}`), left[1:]
			return answer, nil
		})
		if !strings.Contains(fmt.Sprint(err), test.want) || len(left) > 0 {
			t.Errorf("%s: got %v with %d answers left, want %s", test.choices, err, len(left), test.want)
		}
	}
}
