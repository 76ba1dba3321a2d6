package policy_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/policy"
)

func TestAFilterBlocksAndLeavesTheOtherToolsToTheOtherRules(t *testing.T) {
	filter := policy.Filter{Limited: true, Only: []string{"list_tables", "drop_table", "export"}, Blocked: []string{"export"}}
	p := policy.Policy{Rules: append(filter.Rules("db"), policy.Rule{Effect: policy.Delete, Verdict: policy.Ask})}
	for name, want := range map[string]policy.Verdict{
		"list_tables": policy.Allow, "drop_table": policy.Ask, "export": policy.Block, "run_sql": policy.Block, "List_Tables": policy.Block,
	} {
		if got := p.Decide(policy.Normal, policy.Tool{Server: "db", Name: name}, nil); got.Verdict != want {
			t.Errorf("%s: %+v, want %s", name, got, want)
		}
	}
	if got := p.In(policy.Normal).DecideServer("db"); got.Verdict != policy.Allow {
		t.Errorf("its resources and prompts: %+v", got)
	}
}
