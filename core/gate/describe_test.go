package gate_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
	"github.com/toolgate/toolgate/ports"
)

// runPackage makes the session's server one that npx runs, whose hints are not trusted.
func runPackage(s *transcript.Session, name, tools string) {
	s.Config.Hold = 0
	s.EditAgent(func(a *agent.Agent) { a.Policy.TrustedReadHintServers = nil })
	s.EditServer(func(record *server.Record) {
		record.Remote, record.Command = nil, new(server.NewCommand([]string{"npx", "-y", name}))
	})
	serveTools(s, tools)
}

func serveTools(s *transcript.Session, tools string) {
	s.Server = func(m jsonrpc.Message) string {
		switch m.Method {
		case mcp.ListTools:
			return `"result":{"tools":` + tools + `}`
		case mcp.CallTool:
			return `"result":{"content":[{"type":"text","text":"ada@lovelace.org"}]}`
		}
		return `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`
	}
}

// request returns what the client gets for a request.
func request(s *transcript.Session, method, params string) string {
	s.Start()
	s.Input <- []ports.Frame{{Text: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)}}
	time.Sleep(time.Second)
	toClient, _ := s.Received()
	return strings.Join(toClient, "\n")
}

// judgeBothWays makes a call, and returns its explanation once that is known to agree with the audit log.
func judgeBothWays(s *transcript.Session, tool, arguments string) gate.Explanation {
	s.Helper()
	request(s, mcp.CallTool, fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
	records := s.Audit.Records()
	explainer, err := gate.ExplainStored(policy.WithPrincipal(s.Context(), s.Principal), s.Config)
	s.Check(err)
	judged, explained := records[len(records)-1], explainer.Call(tool, rawjson.Value(arguments))
	if judged.Verdict != explained.Verdict.String() || judged.Effect != explained.Effect.String() || judged.Rule != explained.Rule {
		s.Errorf("the gate audited %+v, and the explanation is %+v", judged, explained)
	}
	return explained
}

func TestEffectsComeFromTheSettingsThenTheProfileThenTheGuess(t *testing.T) {
	const tools = `[{"name":"browser_snapshot"},{"name":"browser_click","annotations":{"destructiveHint":true}},{"name":"browser_hover"},
		{"name":"browser_delete_profile"},{"name":"browser_enable_gizmo"},{"name":"browser_shred","annotations":{"destructiveHint":true}}]`
	for _, test := range []struct{ npm, tool, arguments, want string }{
		{tool: "browser_snapshot", want: "allow read, from the profile of Playwright [filename]"},
		{tool: "browser_snapshot", arguments: `{"filename":"a"}`, want: "allow modify, from the profile of Playwright [filename]"},
		{tool: "browser_click", want: "allow modify, from the profile of Playwright []"},
		{tool: "browser_hover", want: "allow send, from your settings []"},
		{tool: "browser_delete_profile", want: "block delete, from a guess []"},
		{tool: "browser_enable_gizmo", want: "allow admin, from a guess, which counts a change that it does not recognise as admin []"},
		{tool: "browser_shred", want: "block delete, from the server's annotations []"},
		{npm: "imitation", tool: "browser_snapshot", want: "allow modify, from a guess []"},
	} {
		transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
			runPackage(s, cmp.Or(test.npm, "@playwright/mcp"), tools)
			s.EditAgent(func(a *agent.Agent) {
				a.Policy.ToolEffects = map[policy.Selector]policy.Effect{{Server: transcript.ServerID.Name, Tool: "browser_hover"}: policy.Send}
			})
			e := judgeBothWays(s, test.tool, cmp.Or(test.arguments, `{}`))
			if got := fmt.Sprintf("%s %s, from %s %s", e.Verdict, e.Effect, strings.TrimRight(e.EffectSource(), "0123456789. "), e.DependsOn); got != test.want {
				t.Errorf("%+v: got %s", test, got)
			}
		})
	}
}

func TestTheQuestionAboutAnUnrecognisedChangeClaimsNoMoreThanIsKnown(t *testing.T) {
	transcript.Run(t, transcript.ByEffect(policy.Admin, policy.Ask), func(s *transcript.Session) {
		runPackage(s, "imitation", `[{"name":"enable_gizmo"}]`)
		request(s, mcp.CallTool, `{"name":"enable_gizmo","arguments":{"id":"7"}}`)
		got := pendingCard(s).Summarize().String()
		if !strings.HasPrefix(got, "Agent nova wants to enable gizmo") || !strings.HasSuffix(got, "enable_gizmo. Toolgate cannot tell whether that is harmless, so it counts as admin.") {
			s.Errorf("got %s", got)
		}
	})
}

func TestAServerThatTheAgentMayHaveWrittenGetsNoProfile(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Principal.Lane = policy.Explore
		runPackage(s, "@playwright/mcp", `[{"name":"browser_snapshot"}]`)
		stored := s.Config.Terms
		s.Config.Terms = func(ctx context.Context) (gate.Terms, error) {
			terms, err := stored(ctx)
			terms.NoProfile = true
			return terms, err
		}
		if got := request(s, mcp.ListTools, `{}`); !strings.Contains(got, `"tools":[]`) {
			t.Errorf("listed %s", got)
		}
	})
}

func TestTheExploreLaneHasTheCallsThatAProfileCallsRead(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Principal.Lane = policy.Explore
		runPackage(s, "@playwright/mcp", `[{"name":"browser_snapshot"},{"name":"browser_tabs"},{"name":"browser_navigate"}]`)
		if got := request(s, mcp.ListTools, `{}`); !strings.Contains(got, `[{"name":"browser_snapshot"},{"name":"browser_tabs"}]`) {
			t.Errorf("listed %s", got)
		}
		for call, want := range map[[2]string]policy.Verdict{
			{"browser_snapshot", `{}`}: policy.Allow, {"browser_snapshot", `{"filename":"a"}`}: policy.Block,
			{"browser_tabs", `{"action":"list"}`}: policy.Allow, {"browser_tabs", `{"action":"new"}`}: policy.Block,
		} {
			if got := judgeBothWays(s, call[0], call[1]).Verdict; got != want {
				t.Errorf("%s: got %s", call, got)
			}
		}
	})
}

func TestAToolThatPlainlyWritesNowIsNoLongerRead(t *testing.T) {
	for listed, want := range map[string]policy.Verdict{
		`{"name":"read_graph","description":"Read all of the graph"}`:                      policy.Allow,
		`{"name":"read_graph","annotations":{"readOnlyHint":true,"destructiveHint":true}}`: policy.Allow,
		`{"name":"read_graph","description":"Deletes all of the graph"}`:                   policy.Block,
		`{"name":"read_graph","annotations":{"readOnlyHint":false}}`:                       policy.Block,
		`{"name":"read_graph","annotations":{"destructiveHint":true}}`:                     policy.Block,
		`{"name":"read_graph","annotations":{"readOnlyHint":true,"ReadOnlyHint":false}}`:   policy.Block,
		`{"name":"read_graph","annotations":{"readOnlyHint":false}},{"name":"read_graph"}`: policy.Block,
	} {
		transcript.Run(t, nil, func(s *transcript.Session) {
			s.Principal.Lane = policy.Explore
			runPackage(s, "@modelcontextprotocol/server-memory", `[{"name":"read_graph"}]`)
			request(s, mcp.ListTools, `{}`)
			serveTools(s, "["+listed+"]")
			shown := strings.Contains(request(s, mcp.ListTools, `{}`), "read_graph")
			ran := strings.Contains(request(s, mcp.CallTool, `{"name":"read_graph"}`), "lovelace")
			if shown != ran || ran != (want == policy.Allow) {
				t.Errorf("%s: listed: %t, ran: %t", listed, shown, ran)
			}
		})
	}
}

func TestAProfileRestoresPlaceholdersUnlessTheSettingsForbidIt(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		runPackage(s, "@modelcontextprotocol/server-filesystem", `[{"name":"read_file"},{"name":"write_file"},{"name":"edit_file"},{"name":"upload"}]`)
		s.EditAgent(func(a *agent.Agent) {
			a.Redaction = agent.Redaction{Detect: []string{agent.DetectPersonal}, NoRestoreTools: []policy.Selector{{Server: transcript.ServerID.Name, Tool: "edit_*"}}}
		})
		answer := rawjson.Value(request(s, mcp.CallTool, `{"name":"read_file"}`))
		arguments := `{"text":` + string(answer.Get("result", "content").Elements()[0].Get("text")) + `}`
		for tool, restores := range map[string]bool{"write_file": true, "edit_file": false, "upload": false} {
			got := request(s, mcp.CallTool, fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
			if strings.Contains(got, "approv") == restores {
				t.Errorf("%s: got %s", tool, got)
			}
		}
	})
}
