package catalogue_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/fixtures/peers"
)

func TestEveryListedToolHasAnEffectAndOnlyTheDangerousOnesAsk(t *testing.T) {
	starting := agent.Agent{}
	for _, effect := range []policy.Effect{policy.Delete, policy.Purchase, policy.Admin} {
		starting.Policy.Rules = append(starting.Policy.Rules, policy.Rule{Effect: effect, Verdict: policy.Ask})
	}
	for name, want := range map[string][]string{
		"playwright": {"browser_evaluate", "browser_run_code_unsafe"},
		"memory":     {"delete_entities", "delete_observations", "delete_relations"},
		"filesystem": nil,
	} {
		text, err := os.ReadFile(peers.SharedData("tools/") + name + ".json")
		if err != nil {
			t.Skip("the tool lists are not here")
		}
		listed, _ := rawjson.Parse(text)
		entry, _ := catalogue.Find(name)
		rules := starting.Amended(agent.Amendment{Add: entry.Clauses("s", &starting)}).Policy
		var asks []string
		for _, raw := range listed.Elements() {
			tool := policy.Tool{Server: "s", Hints: policy.HintsOf(raw.Object())}
			tool.Name, _ = raw.Get("name").Text()
			if rules.In(policy.Normal).Preview(tool).Verdict != policy.Allow {
				asks = append(asks, tool.Name)
			}
			if _, found := rules.ToolEffects[policy.Selector{Server: "s", Tool: tool.Name}]; !found {
				t.Errorf("%s has no effect for %s", name, tool.Name)
			}
		}
		if slices.Sort(asks); !cmp.Equal(want, asks) || len(rules.ToolEffects) != len(listed.Elements()) {
			t.Errorf("%s: %d effects for %d tools, and %v ask", name, len(rules.ToolEffects), len(listed.Elements()), asks)
		}
	}
}

func TestNoBrowserToolThatNavigatesOrWritesAFileIsRead(t *testing.T) {
	for name, want := range map[string][]string{
		"playwright":  nil,
		"browserbase": {"browserbase_stagehand_extract", "browserbase_stagehand_observe", "browserbase_stagehand_get_url", "browserbase_screenshot"},
	} {
		if entry, _ := catalogue.Find(name); !slices.Equal(entry.Effects[policy.Read], want) {
			t.Errorf("%s reads with %v", name, entry.Effects[policy.Read])
		}
	}
}

func TestAWildcardOfTheUsersIsNotOverridden(t *testing.T) {
	all := policy.Selector{Server: "files", Tool: policy.EveryTool}
	current := &agent.Agent{
		Policy:    policy.Policy{ToolEffects: map[policy.Selector]policy.Effect{all: policy.Delete}},
		Redaction: agent.Redaction{RestoreTools: []policy.Selector{all}},
	}
	entry, _ := catalogue.Find("Filesystem")
	if c := entry.Clauses("files", current); len(c.ToolEffects)+len(c.RestoreTools) > 0 {
		t.Errorf("adds %+v", c)
	}
	if c := entry.Clauses("other", current); len(c.ToolEffects) == 0 || len(c.RestoreTools) == 0 {
		t.Errorf("adds only %+v for another server", c)
	}
}

func TestTheAggregatorNoticeDependsOnTheHost(t *testing.T) {
	for host, want := range map[string]string{
		"mcp.zapier.com": "Zapier", "MCP.Zapier.com.:443": "Zapier", "backend.composio.dev": "Composio",
		"notzapier.com": "", "zapier.com.example.com": "", "": "",
	} {
		if got := catalogue.Notice(host); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: %q", host, got)
		}
	}
}
