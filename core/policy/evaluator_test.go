package policy_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/policy"
)

func TestAHeldOrLookalikeToolIsBlockedAndUnlistedWhateverTheRulesSay(t *testing.T) {
	p := policy.Policy{Rules: rules{onTool("t", allow)}}
	for words, tool := range map[string]policy.Tool{
		"awaits review":    {Server: "s", Name: "t", Held: true},
		"another spelling": {Server: "s", Name: "t", Lookalike: true},
	} {
		e := p.In(policy.Normal)
		if d := e.Decide(policy.Call{Tool: tool}); d.Verdict != block || !strings.Contains(d.Rule, words) || e.Lists(tool) {
			t.Errorf("%+v: got %+v, and listed: %t", tool, d, e.Lists(tool))
		}
	}
}

func TestACallThatDisclosesRedactedValuesIsNeverSimplyAllowed(t *testing.T) {
	for verdict, want := range map[policy.Verdict]string{allow: "ask for a placeholder", policy.Ask: "ask tool s.t", block: "block tool s.t"} {
		p := policy.Policy{Rules: rules{onTool("t", verdict)}}
		d := p.In(policy.Normal).Decide(policy.Call{Tool: policy.Tool{Server: "s", Name: "t"}, Discloses: true})
		if d.Verdict != min(verdict, policy.Ask) || !strings.HasPrefix(d.Rule, want) {
			t.Errorf("under %s: got %+v", verdict, d)
		}
	}
}

func TestAServerIsHiddenOnlyIfNoRuleCanLiftItsBlock(t *testing.T) {
	all := onTool(policy.EveryTool, block)
	for name, test := range map[string]struct {
		rules  rules
		hidden bool
	}{
		"all blocked":           {rules{all}, true},
		"an effect allowed":     {rules{all, onEffect(policy.Modify, allow)}, true},
		"all allowed as well":   {rules{all, onTool(policy.EveryTool, allow)}, true},
		"one tool allowed":      {rules{all, onTool("t", allow)}, false},
		"some calls ask":        {rules{all, onTool(policy.EveryTool, policy.Ask, is("a", policy.Eq, "1"))}, false},
		"only one tool blocked": {rules{onTool("other", block)}, false},
	} {
		p := policy.Policy{Rules: test.rules}
		e := p.In(policy.Normal)
		if hidden, listed := e.HidesServer("s"), e.Lists(policy.Tool{Server: "s", Name: "t"}); hidden != test.hidden || listed == hidden {
			t.Errorf("%s: hidden is %t, and its tool listed %t", name, hidden, listed)
		}
	}
}

func TestOfSeveralPlainRulesForOneTargetTheStrictestCounts(t *testing.T) {
	p := policy.Policy{Rules: rules{
		onTool("t", block), onTool("t", allow), onEffect(policy.Send, allow), onEffect(policy.Send, policy.Ask),
		onTool("u", block, is("a", policy.Eq, "1")),
	}}
	if got := p.PlainVerdicts(); !maps.Equal(got, map[string]policy.Verdict{"s.t": block, "send": policy.Ask}) {
		t.Errorf("got %v", got)
	}
}

func TestANestedPrincipalCannotWidenTheLane(t *testing.T) {
	outer := policy.WithPrincipal(t.Context(), policy.Principal{Agent: "nova", Lane: policy.Explore})
	inner := policy.WithPrincipal(outer, policy.Principal{Agent: "vega", Person: "ada"})
	if got := policy.PrincipalOf(inner, policy.Normal); got != (policy.Principal{Agent: "vega", Lane: policy.Explore, Person: "ada"}) {
		t.Errorf("got %+v", got)
	}
}
