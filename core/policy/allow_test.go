package policy_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestAFittedRuleStopsTheQuestionAndLiftsNoBlock(t *testing.T) {
	fitted := 0
	check(t, func(t *rapid.T) {
		p, _, tool := drawCase(t)
		for _, arguments := range everyCall() {
			call := policy.Call{Tool: tool, Arguments: arguments}
			rule, _ := p.Narrowest(call)
			rule.When = pick(t, nil, policy.Conditions{is("a", policy.Eq, "1")}, policy.Conditions{is("b", policy.Eq, "2")})
			rule, err := p.FitAllow(rule, p.EffectsOf(call), arguments)
			if err != nil {
				continue
			}
			fitted++
			q := p
			q.Rules = append(slices.Clone(p.Rules), rule)
			if d := q.Decide(policy.Normal, tool, arguments); d.Verdict != allow || !q.Allows(tool.Server, tool.Name, p.EffectsOf(call), arguments) {
				t.Fatalf("%s: with %s it gets %+v", arguments, rule, d)
			}
			for _, other := range everyCall() {
				if before := p.Decide(policy.Normal, tool, other); before.Verdict == block && q.Decide(policy.Normal, tool, other).Verdict != block {
					t.Fatalf("%s lifts %s for %s", rule, before.Rule, other)
				}
			}
		}
	})
	if fitted < 1000 {
		t.Errorf("only %d rules fitted", fitted)
	}
}

func TestFitAllowSaysWhatStandsInTheWay(t *testing.T) {
	one, two := is("a", policy.Eq, "1"), is("a", policy.Eq, "2")
	for want, c := range map[string]struct {
		rules rules
		when  policy.Conditions
	}{
		"allow tool s.t.":                           {rules{onEffect(policy.Delete, ask)}, nil},
		"allow tool s.t only for delete.":           {rules{onTool("t", ask)}, nil},
		"only for delete.":                          {rules{onEffect(policy.Purchase, block)}, nil},
		"a rule blocks this call":                   {rules{onEffect(policy.Delete, block)}, nil},
		`"ask tool s.t when a eq" would outrank it`: {rules{onTool("t", ask, one)}, nil},
		`lift the rule "block effect delete when a`: {rules{onEffect(policy.Delete, block, two)}, nil},
		"allow tool s.t when a eq only for delete.": {rules{onEffect(policy.Delete, block, two)}, policy.Conditions{one}},
	} {
		p := policy.Policy{Rules: c.rules}
		rule, err := p.FitAllow(onTool("t", allow, c.when...), []policy.Effect{policy.Delete}, rawjson.Value(`{"a":1}`))
		got := rule.String() + "."
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSubsetHoldsForAFieldThatNamesNobodyElse(t *testing.T) {
	for want, calls := range map[string][]string{
		yes:   {`{}`, `{"cc":null}`, `{"cc":[]}`, `{"cc":"ann"}`, `{"cc":["bob","ann"]}`},
		no:    {`{"cc":"eve"}`, `{"cc":["ann","eve"]}`, `{"cc":"ann, eve"}`},
		doubt: {`{"CC":"eve"}`, `{"cc":"ann","Cc":"eve"}`, `{"cc":["ann",["eve"]]}`, `{"cc":{"name":"eve"}}`},
	} {
		for _, arguments := range calls {
			top, nested := is("cc", policy.Subset, `["ann","bob"]`), is("mail.cc", policy.Subset, `["ann","bob"]`)
			if a, b := truthOf(top, arguments), truthOf(nested, `{"mail":`+arguments+`}`); a != want || b != want {
				t.Errorf("%s: got %s, and %s when nested; want %s", arguments, a, b, want)
			}
		}
	}
}

func TestTheOperatorsThatKeepARuleToOneKindOfCall(t *testing.T) {
	for _, c := range []struct {
		condition      policy.Condition
		yes, no, doubt string
	}{
		{is("a.b", policy.Given, "false"), `{}`, `{"a":{"b":""}}`, `{"A":{"b":1}}`},
		{is("a", policy.Given, "true"), `{"a":false}`, `{"a":null}`, `{"A":1}`},
		{is("m", policy.Keys, `["to"]`), `{"m":{"to":1,"cc":[]}}`, `{"m":{"TO":1}}`, `{"m":"{}"}`},
		{is("m.*", policy.Keys, `["to"]`), `{"m":[{"to":1,"all":false}]}`, `{"m":[{"cc":1}]}`, `{"m":[{"to":1},{"cc":1}]}`},
		{is("*", policy.Keys, `["f.id"]`), `{"f":{"id":[1]},"o":{"p":false}}`, `{"f":{"id":{}}}`, strings.Repeat(`{"a":`, 20) + `1` + strings.Repeat(`}`, 20)},
		{is("m.*.to", policy.Subset, `["a"]`), `{"m":[{"to":"a"},{}]}`, `{"m":[{"to":"b"}]}`, `{"m":[{"to":"a"},{"to":"b"}]}`},
		{is("*", policy.Off, `["*","o.*","!m.*.a","!x=-f"]`), `{"m":[{"a":true,"b":false}],"x":["-f"]}`, `{"m":[{"b":true}]}`, `{"o":"{}"}`},
		{is("*", policy.Off, `["a","b.c"]`), `{"a":false,"d":true}`, `{"b":{"c":true}}`, `{"a":1}`},
		{is("c", policy.Exactly, `["ls","/"]`), `{"c":["ls","/"]}`, `{"c":["/","ls"]}`, `{"c":"ls /"}`},
		{is("q", policy.SQLTable, `"T"`), `{"q":"truncate t"}`, `{"q":"truncate u"}`, `{"q":"truncate u, t"}`},
		{is("q", policy.SQL, `"delete"`), `{"q":"delete from t where a"}`, `{"q":"truncate t"}`, `{"q":"delete from t"}`},
		{is("q", policy.SQL, `"alter table"`), `{"q":"alter table t add a int"}`, `{"q":"drop table t"}`, `{"q":"call x()"}`},
		{is("q", policy.SQL, `"alter table drop"`), `{"q":"alter table t drop a"}`, `{"q":"alter table t add a int"}`, `{"q":"alter table t add a int, drop b"}`},
	} {
		for want, arguments := range map[string]string{yes: c.yes, no: c.no, doubt: c.doubt} {
			if got := truthOf(c.condition, arguments); got != want {
				t.Errorf("%s %s of %s: %s, want %s", c.condition.Op, c.condition.Value, arguments, got, want)
			}
		}
	}
}
