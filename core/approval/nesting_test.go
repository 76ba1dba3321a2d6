package approval_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// sampleArguments has a schema, and then some values, for each argument of a made-up tool.
var sampleArguments = [][]string{
	{"table", `{"type":"string"}`, `"tmp"`, `"users"`},
	{"id", `{"type":"string"}`, `"1"`, `"2"`, `{"$ne":null}`, `["--all"]`},
	{"to", `{"type":"array"}`, `["a@x.test"]`, `["a@x.test","e@y.test"]`, `[]`},
	{"body", `{"type":"string"}`, `"hi"`, `"bye"`},
	{"force", `{"type":"boolean"}`, `true`, `false`, `1`},
	{"dryRun", `{"type":"boolean"}`, `true`, `false`},
	{"backup", `{"type":"boolean","default":true}`, `true`, `false`},
	{"unlisted", ``, `true`, `false`},
	{"role", `{"type":"string"}`, `"reader"`, `"owner"`, `""`},
	{"args", `{"type":"array"}`, `["--force"]`, `["--dry-run"]`, `["x"]`},
	{"command", `{"type":"string"}`, `"make"`, `"make clean"`},
	{"options", `{"type":"object"}`, `{}`, `{"prune":false}`, `{"prune":true}`, `"{\"prune\":true}"`},
}

// wrappers put arguments, and their schema, within an object or a list.
var wrappers = []struct{ arguments, schema, prefix string }{
	{`{"w":%s}`, `{"properties":{"w":%s}}`, "w."},
	{`{"w":[%s]}`, `{"properties":{"w":{"items":%s}}}`, "w."},
	{`{"w":[{"v":%s}]}`, `{"properties":{"w":{"items":{"properties":{"v":{"$ref":"#/$defs/V"}}}}},"$defs":{"V":%s}}`, "w.v."},
}

// answersCovering names the answers to the first call that cover the later one.
func answersCovering(t *testing.T, first, later approval.Asked) (answers []string) {
	t.Helper()
	now, limits := time.Unix(0, 0), approval.Limits{TTL: time.Minute, MaxPending: 9}
	approved, next := questionFor(first, "one"), questionFor(later, "one")
	stands := func(d approval.Decision) bool {
		var l approval.Ledger
		l.Advance(approved, "id", limits, now)
		d.Approve, d.By = true, "ada"
		_, err := l.Decide("id", d, now)
		return err == nil && l.Next(next, limits, now).Action == approval.Pass
	}
	if stands(approval.Decision{For: time.Hour}) {
		answers = append(answers, "span")
	}
	if stands(approval.Decision{Session: "one"}) {
		answers = append(answers, "session")
	}
	for _, offered := range approved.Card.Always {
		rule, _, err := approved.Card.RuleFor(first.Policy, offered.Fields)
		if err != nil {
			t.Fatal(err)
		}
		p := policy.Policy{Rules: append(slices.Clone(first.Policy.Rules), rule)}
		if p.In(policy.Normal).Decide(later.Call).Verdict == policy.Allow {
			answers = append(answers, strings.TrimSpace("always "+strings.Join(offered.Fields, " ")))
		}
	}
	return answers
}

// widerAnswers returns the answers for wrapped arguments that are not among those for plain ones.
func widerAnswers(wrapped, plain []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(wrapped), func(answer string) bool {
		fields := strings.Fields(strings.ReplaceAll(answer, prefix, ""))
		if at := slices.Index(fields, "w"); at >= 0 { // The recipients go by the name of the outermost argument.
			fields[at] = "to"
		}
		return slices.Contains(plain, strings.Join(fields, " "))
	})
}

func agree(answers []string) bool {
	return slices.Contains(answers, "session") == slices.Contains(answers, "always")
}

func TestNestingTheArgumentsWidensNoAnswerAndSessionAgreesWithAlways(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var properties rawjson.Object
	for _, sample := range sampleArguments {
		if sample[1] != "" {
			properties = properties.With(sample[0], rawjson.Value(sample[1]))
		}
	}
	schema := fmt.Sprintf(`{"type":"object","properties":%s}`, properties.Value())
	change := func(arguments rawjson.Object) rawjson.Object {
		sample := sampleArguments[random.IntN(len(sampleArguments))]
		if at := 1 + random.IntN(len(sample)-1); at > 1 {
			return slices.Clone(arguments).With(sample[0], rawjson.Value(sample[at]))
		}
		return slices.Clone(arguments).Without(sample[0])
	}
	seen := map[string]int{}
	for range 250 {
		label := []*policy.Label{deleteLabel, sendLabel, codeLabel}[random.IntN(3)]
		call := func(arguments, schema string) approval.Asked {
			a := asked(label, arguments)
			a.Schema = rawjson.Value(schema)
			return a
		}
		var arguments rawjson.Object
		for range 1 + random.IntN(5) {
			arguments = change(arguments)
		}
		first, later := string(arguments.Value()), string(change(change(arguments)).Value())
		if first == later {
			continue
		}
		plain := answersCovering(t, call(first, schema), call(later, schema))
		seen[fmt.Sprint(min(len(plain), 4))]++
		w := wrappers[random.IntN(len(wrappers))]
		laterCalls := []string{fmt.Sprintf(w.arguments, later)}
		if w.arguments == `{"w":[%s]}` { // An element that is covered must not vouch for another.
			laterCalls = append(laterCalls, fmt.Sprintf(w.arguments, first+","+later))
		}
		wrappedFirst := call(fmt.Sprintf(w.arguments, first), fmt.Sprintf(w.schema, schema))
		for _, wrappedLater := range laterCalls {
			wrapped := answersCovering(t, wrappedFirst, call(wrappedLater, string(wrappedFirst.Schema)))
			if wider := widerAnswers(wrapped, plain, w.prefix); len(wider) > 0 {
				t.Errorf("after %s, %q cover %s, but unwrapped only %q do", wrappedFirst.Call.Arguments, wider, wrappedLater, plain)
			}
			if !agree(plain) || !agree(wrapped) {
				t.Errorf("after %s, %s is covered by %q, and wrapped by %q", first, later, plain, wrapped)
			}
		}
	}
	if seen["0"] == 0 || seen["1"] == 0 || seen["4"] == 0 {
		t.Errorf("the calls vary too little in how many answers cover them: %v", seen)
	}
}

func TestAnAnswerHoldsNestedSwitchesChoicesAndItems(t *testing.T) {
	const all = "span,session,always"
	for _, c := range []struct{ first, later, want string }{
		{`{"table":"t","options":{"dryRun":true}}`, `{"table":"t","options":{"dryRun":true,"cascade":false}}`, all + ",always table"},
		{`{"table":"t","options":{"dryRun":true}}`, `{"table":"t","options":{"dryRun":false}}`, "span"},
		{`{"table":"t","options":{"dryRun":true}}`, `{"table":"t"}`, "span"},
		{`{"items":[{"recursive":true}]}`, `{"items":[{"recursive":true},{}]}`, all},
		{`{"items":[{"recursive":true}]}`, `{"items":[{"permanent":true}]}`, ""},
		{`{"items":[{"recursive":true}]}`, `{"items.*.recursive":true}`, ""},
		{`{"steps":[{"action":"archive"},{"action":"tag"}]}`, `{"steps":[{"action":"tag"}]}`, all},
		{`{"steps":[{"action":"archive"}]}`, `{"steps":[{"action":"archive"},{"action":"delete"}]}`, "span"},
		{`{"flags":["--force"]}`, `{"flags":[]}`, all},
		{`{}`, `{"args":["x","-f"]}`, ""},
		{`{}`, `{"flags":"force"}`, ""},
		{`{}`, strings.Repeat(`{"a":`, 40) + `true` + strings.Repeat(`}`, 40), ""},
		{`{"table":"t","filter":{"id":3}}`, `{"table":"t","filter":{"id":4}}`, all + ",always table"},
		{`{"table":"t","filter":{"id":3}}`, `{"table":"t","filter":{}}`, all},
		{`{"table":"t","filter":{"id":3}}`, `{"table":"t","filter":{"id":{"$ne":null}}}`, all},
		{`{"table":"t","filter":{"id":3}}`, `{"table":"t","filter":{"id":[]}}`, all},
		{`{"table":"t","owner":{"id":3}}`, `{"table":"t","owner":{"id":4}}`, all},
		{`{"table":"t","options":{}}`, `{"table":"t","options":{"prune":false},"more":[{}]}`, all + ",always table"},
	} {
		if got := strings.Join(answersCovering(t, asked(deleteLabel, c.first), asked(deleteLabel, c.later)), ","); got != c.want {
			t.Errorf("after %s, %s is covered by %q, want %q", c.first, c.later, got, c.want)
		}
	}
}

func TestAFlagWithASecretIsNeverStored(t *testing.T) {
	for _, flag := range []string{"-phunter2", "--password=swordfish"} {
		offer := asked(deleteLabel, `{"args":["`+flag+`"]}`).Offer()
		if text := string(rawjson.Encode(offer)); strings.Contains(text, flag[2:]) || offer.Always != nil || offer.Scope == "" {
			t.Errorf("%s: %s", flag, text)
		}
	}
}

func TestAfterAReadTheSessionsAnswerIsKeptToWhereTheCallGoes(t *testing.T) {
	many := `"a","b","c","d","e","f","g","h","i","j","k"`
	for _, c := range []struct{ first, covered, other string }{
		{`{"to":["a@x.test"],"body":"1"}`, `{"to":["a@x.test"],"body":"2"}`, `{"to":["e@y.test"],"body":"1"}`},
		{`{"to":[` + many + `],"body":"1"}`, `{"to":[` + many + `],"body":"2"}`, `{"to":[` + many + `],"bcc":"e"}`},
		{`{"url":"https://a.test/1"}`, `{"url":"https://a.test/2"}`, `{"url":"https://e.test/1"}`},
		{`{"body":"1"}`, `{"body":"2"}`, `{"body":"1","to":"e@y.test"}`},
		{`{}`, `{"cc":[]}`, `{"to":"e@y.test"}`},
	} {
		for later, want := range map[string]bool{c.covered: true, c.other: false} {
			first, second := asked(sendLabel, c.first), asked(sendLabel, later)
			first.After, second.After = true, true
			if got := standsFor(t, approval.Decision{Session: "one"}, first, second); got != want {
				t.Errorf("after %s, %s is covered: %t", c.first, later, got)
			}
		}
	}
}

func TestAPurchaseFirstOffersTheRuleForItsRecipientAndAmount(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"to":"bob","amount":5.50}`: `Always, only for "bob", amount 5.50`,
		`{"sku":"a","amount":5}`:     `Always, only for amount 5, sku "a"`,
	} {
		if diff := cmp.Diff(want, asked(&policy.Label{Effect: policy.Purchase}, arguments).Offer().Always[0].Label()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestASessionsAnswerCoversACallThatFewerOfItsRulesAskAbout(t *testing.T) {
	now, limits := time.Unix(0, 0), approval.Limits{TTL: time.Minute, MaxPending: 9}
	push := func(arguments string, rules ...string) approval.Question {
		q := questionFor(asked(gitLabel, arguments), "one")
		q.Card.Rule, q.Card.RulesDigest, q.Card.AskRules = rules[0], strings.Join(rules, " "), rules
		return q
	}
	var l approval.Ledger
	l.Advance(push(`{"force":true}`, "delete", "publish"), "id", limits, now)
	if _, err := l.Decide("id", approval.Decision{Approve: true, By: "ada", Session: "one"}, now); err != nil {
		t.Fatal(err)
	}
	for rule, want := range map[string]bool{"publish": true, "another": false} {
		if got := l.Next(push(`{}`, "publish", rule), limits, now).Action == approval.Pass; got != want {
			t.Errorf("with the rule %q, a plain push is covered: %t", rule, got)
		}
	}
}

func TestASummarySaysWhenOnlyTheServerCallsAToolDestructive(t *testing.T) {
	for name, want := range map[string]string{
		"read_sheet":   `Agent nova wants to read sheet (path "/a") with s.read_sheet. Its server marks this tool as destructive.`,
		"delete_sheet": `Agent nova wants to delete "/a" with s.delete_sheet.`,
	} {
		a := testTool{name: name}.asked(`{"path":"/a"}`)
		a.Call.Tool.Hints.Destructive = true
		card := questionFor(a, "").Card
		card.State, card.Effect, card.Hinted = approval.Pending, policy.Delete, a.Policy.DeletesOnlyByHint(a.Call)
		if diff := cmp.Diff(want, card.Summarize().String()); diff != "" {
			t.Error(diff)
		}
	}
}
