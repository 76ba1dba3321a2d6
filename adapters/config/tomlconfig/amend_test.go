package tomlconfig_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

var everyClause = agent.Clauses{
	Rules: []policy.Rule{{Tool: policy.Selector{Server: "new", Tool: "go"}, Verdict: policy.Allow, When: policy.Conditions{{Any: policy.Conditions{
		{Field: "path", Op: policy.Eq, Value: rawjson.String("a \"b\"\n\\")}, {Field: "n", Op: policy.In, Value: rawjson.Value("[1,2.5]")},
	}}}}},
	TrustedServers: []string{"new"},
	ToolEffects:    map[policy.Selector]policy.Effect{{Server: "new", Tool: "a.b"}: policy.Read, {Server: "new", Tool: `c"]`}: policy.Admin},
	RestoreTools:   []policy.Selector{{Server: "new", Tool: "go"}},
}

func amend(t *testing.T, agents *tomlconfig.Agents, m agent.Amendment) string {
	t.Helper()
	must(t, agents.Amend(t.Context(), "nova", func(*agent.Agent) (agent.Amendment, error) { return m, nil }))
	text, err := os.ReadFile(agents.Path("nova"))
	must(t, err)
	return string(text)
}

func TestAnAmendmentIsMadeAndUndoneInEveryLayout(t *testing.T) {
	starter, err := os.ReadFile("starter.toml")
	must(t, err)
	for name, text := range map[string]string{
		"starter":  string(starter),
		"one line": "[capabilities] # mine\ntrusted_read_hint_servers = ['a']\ntool_effects = { 'a.b' = 'read' } # why\naction_rules = [{ effect = 'send', verdict = 'ask' }]\n",
		"headers":  "# top\n[capabilities.tool_effects]\na.b = 'read' # why\n\n# about the rule\n" + oneRule,
		"nested":   "[capabilities.tool_effects.a]\nb = 'read'\n",
		"dotted":   "capabilities.tool_effects.'a.b' = 'read'\nredaction.detect = ['secrets']\n",
		"inline":   "capabilities = { tool_effects = { a.b = 'read' } }\nredaction = { detect = ['secrets'] }\n",
		"lines":    "[redaction]\nrestore_tools = [\n  'a.b', # ] one\n  # 'a.c',\n]\npatterns = [{ name = 'n', regexp = '''\n[capabilities]\n# x''' }]\n[capabilities]\npinning = 'strict'\n",
		"empty":    "",
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			t.Run(name, func(t *testing.T) {
				text := strings.ReplaceAll(text, "\n", newline)
				agents := withNova(t, text)
				amended := amend(t, agents, agent.Amendment{Add: everyClause})
				got, err := agents.Get("nova")
				must(t, err)
				if !got.Redaction.Restores("new", "go") || got.Policy.ToolEffects[policy.Selector{Server: "new", Tool: "a.b"}] != policy.Read ||
					!cmp.Equal(got.Policy.Rules[len(got.Policy.Rules)-1], everyClause.Rules[0]) {
					t.Errorf("not amended:\n%s", amended)
				}
				if text != "" && strings.Count(amended, "\n") != strings.Count(amended, newline) {
					t.Errorf("mixed line endings: %q", amended)
				}
				if diff := cmp.Diff(amended, amend(t, agents, agent.Amendment{Add: everyClause})); diff != "" {
					t.Errorf("adding again changed the file:\n%s", diff)
				}
				if diff := cmp.Diff(text, amend(t, agents, agent.Amendment{Remove: everyClause})); diff != "" {
					t.Errorf("not undone (-want +got):\n%s\nfrom:\n%s", diff, amended)
				}
			})
		}
	}
}

func TestAnAmendmentLeavesWhatAPersonWrote(t *testing.T) {
	tool := policy.Selector{Server: "a", Tool: "b"}
	read := agent.Clauses{ToolEffects: map[policy.Selector]policy.Effect{tool: policy.Read}}
	const text = "[capabilities.tool_effects]\nmcp__a__b = 'delete' # mine"
	agents := withNova(t, text)
	for _, m := range []agent.Amendment{{Add: read}, {Remove: read}} {
		if got := amend(t, agents, m); got != text {
			t.Errorf("%+v gave %q", m, got)
		}
	}
	replace := agent.Amendment{Remove: agent.Clauses{ToolEffects: map[policy.Selector]policy.Effect{tool: policy.Delete}}, Add: read}
	if got, want := amend(t, agents, replace), "[capabilities.tool_effects]\nmcp__a__b = \"read\" # mine"; got != want {
		t.Errorf("replacing gave %q, want %q", got, want)
	}
}

func TestAVerdictIsChangedInPlace(t *testing.T) {
	ask := policy.Rule{Tool: policy.Selector{Server: "a", Tool: "b"}, Verdict: policy.Ask}
	block := ask
	block.Verdict = policy.Block
	for name, text := range map[string]string{
		"list": `[capabilities]
action_rules = [
  # Ada asked for this.
  { verdict = VERDICT, tool = 'a.b' }, # until May
  { effect = "send", verdict = "ask" },
]
`,
		"tables": `# Ada asked for this.
[[capabilities.action_rules]] # the first
tool    = "mcp__a__b"
# Allow it later.
verdict = VERDICT # until May

[[capabilities.action_rules]]
effect = "send"
verdict = "ask"
`,
	} {
		agents := withNova(t, strings.Replace(text, "VERDICT", `"ask"`, 1))
		got := amend(t, agents, agent.Amendment{Remove: agent.Clauses{Rules: []policy.Rule{ask}}, Add: agent.Clauses{Rules: []policy.Rule{block}}})
		if diff := cmp.Diff(strings.Replace(text, "VERDICT", `"block"`, 1), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestARuleIsRemovedFromAmongOthers(t *testing.T) {
	remove := agent.Amendment{Remove: agent.Clauses{Rules: []policy.Rule{{Effect: policy.Delete, Verdict: policy.Block}}}}
	const gone, stays = "{ effect = 'delete', verdict = 'block' }", "{ effect = 'send', verdict = 'ask' }"
	for text, want := range map[string]string{
		twoRules: strings.TrimPrefix(twoRules, oneRule),
		"capabilities.action_rules = [" + gone + ", " + stays + ", " + gone + "]": "capabilities.action_rules = [" + stays + "]",
	} {
		if got := amend(t, withNova(t, text), remove); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAFileFromWindowsIsAmended(t *testing.T) {
	const text = "# é\r\n[redaction]\r\ndetect = ['secrets']"
	wide := []byte{0xff, 0xfe}
	for _, r := range text {
		wide = append(wide, byte(r), 0)
	}
	for _, saved := range []string{text, "\ufeff" + text, string(wide)} {
		got := amend(t, withNova(t, saved), agent.Amendment{Add: agent.Clauses{RestoreTools: everyClause.RestoreTools}})
		if want := text + "\r\nrestore_tools = [\"new.go\"]\r\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNothingIsSavedOverAnEditOrIfItWouldNotReadBack(t *testing.T) {
	agents := withNova(t, oneRule)
	for cause, clauses := range map[string]agent.Clauses{
		"would then be invalid":    {TrustedServers: []string{"not a name"}},
		"cannot be changed safely": {RestoreTools: []policy.Selector{{Server: "a.b", Tool: "c"}}},
		"edited meanwhile":         everyClause,
	} {
		write(t, agents.Path("nova"), oneRule)
		want := oneRule
		err := agents.Amend(t.Context(), "nova", func(*agent.Agent) (agent.Amendment, error) {
			if cause == "edited meanwhile" {
				want += "# typed just now\n"
				write(t, agents.Path("nova"), want)
			}
			return agent.Amendment{Add: clauses}, nil
		})
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v, want %q", err, cause)
		}
		if text, _ := os.ReadFile(agents.Path("nova")); string(text) != want {
			t.Errorf("%s: the file is now %q", cause, text)
		}
	}
}
