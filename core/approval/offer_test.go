package approval_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/policy/statement"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

var (
	sqlLabel   = &policy.Label{Effect: policy.Admin, Statement: policy.Statement{Field: "sql", Language: statement.SQL}}
	shellLabel = &policy.Label{Effect: policy.Admin, Statement: policy.Statement{Field: "command", Language: statement.Shell}}
	pushLabel  = &policy.Label{Effect: policy.Publish, Cases: []policy.Case{{Field: "force", Values: []rawjson.Value{rawjson.Value("true")}, Effect: policy.Delete}}}
	codeLabel  = &policy.Label{Effect: policy.Admin}
	stashLabel = &policy.Label{Effect: policy.Delete, Cases: []policy.Case{{Field: "mode", Values: []rawjson.Value{rawjson.String("push")}, Absent: true, Effect: policy.Modify}}}
	httpLabel  = &policy.Label{Effect: policy.Admin, Cases: []policy.Case{{Field: "method", Values: []rawjson.Value{rawjson.String("GET")}, Effect: policy.Modify}}}
	gitLabel   = &policy.Label{Effect: policy.Publish, Cases: []policy.Case{
		whenTrue("force", policy.Delete), whenTrue("force", policy.Publish), whenTrue("forceWithLease", policy.Delete), whenTrue("forceWithLease", policy.Publish),
		whenTrue("delete", policy.Delete),
		{Field: "prune.refs", Effect: policy.Delete},
		{Field: "branch", Matches: "^:", Effect: policy.Delete},
	}}
	sendLabel = &policy.Label{Effect: policy.Send}
	askTool   = policy.Policy{Rules: []policy.Rule{{Tool: policy.Selector{Server: "s", Tool: "t"}, Verdict: policy.Ask}}}
)

func whenTrue(field string, effect policy.Effect) policy.Case {
	return policy.Case{Field: field, Values: []rawjson.Value{rawjson.Value("true")}, Effect: effect}
}

func asked(label *policy.Label, arguments string) approval.Asked {
	call := policy.Call{Tool: policy.Tool{Server: "s", Name: "t", Label: label}, Arguments: rawjson.Value(arguments)}
	return approval.Asked{
		Policy: &askTool, Call: call, Restored: call.Arguments, Effects: askTool.EffectsOf(call),
		IsSecret: func(v rawjson.Value) bool { return strings.Contains(string(v), "hunter2") },
	}
}

func questionFor(a approval.Asked, session string) approval.Question {
	return approval.NewQuestion(approval.Call{
		Server: server.ID{Agent: "nova", Name: "s"}, Tool: a.Call.Tool.Name, Rule: "ask tool s.t", Arguments: a.Call.Arguments, Effects: a.Effects, Session: session, Offer: a.Offer(),
	})
}

func TestAQuestionNamesItsEffectsAndTheCallsThatALastingAnswerCovers(t *testing.T) {
	for _, c := range []struct {
		label                      *policy.Label
		arguments, effects, covers string
	}{
		{sqlLabel, `{"sql":"insert into t values (1)"}`, "admin", "INSERT statements"},
		{sqlLabel, `{"sql":"Drop  Table t"}`, "admin, delete", "DROP TABLE statements"},
		{sqlLabel, `{"sql":"VACUUM; VACUUM"}`, "admin", "the same statement"},
		{pushLabel, `{}`, "publish", "any call without an option such as force"},
		{sqlLabel, `{"sql":"delete from t where a = 1"}`, "admin, delete", "DELETE statements with WHERE"},
		{sqlLabel, `{"sql":"update t set a = 1"}`, "admin", "UPDATE statements without WHERE"},
		{sqlLabel, `{"sql":"replace into t values (1)"}`, "admin", "INSERT statements that replace rows"},
		{stashLabel, `{"mode":"drop"}`, "delete", `any call with mode "drop"`},
		{stashLabel, `{"mode":"hunter2"}`, "delete", `any call with the same mode`},
		{gitLabel, `{"delete":true}`, "delete", `any call with delete`},
		{codeLabel, `{"code":"print(1)"}`, "admin", "any code"},
		{sendLabel, `{}`, "send", "all calls of this tool"},
	} {
		a := asked(c.label, c.arguments)
		card := approval.Card{Effects: a.Effects, Offer: a.Offer()}
		if diff := cmp.Diff([]string{c.effects, c.covers}, []string{card.DescribeEffects(), card.Covers}); diff != "" {
			t.Errorf("%s: %s", c.arguments, diff)
		}
	}
}

func TestEachLastingAnswerCoversCallsOfTheSameKindOnly(t *testing.T) {
	now, limits := time.Unix(0, 0), approval.Limits{TTL: time.Minute, MaxPending: 9}
	for _, c := range []struct {
		label        *policy.Label
		first, later string
		want         string // names the answers that cover the later call
	}{
		{sqlLabel, `{"sql":"INSERT INTO t VALUES (1)"}`, `{"sql":"insert into u values (2);"}`, "span session always"},
		{sqlLabel, `{"sql":"INSERT INTO t VALUES (1)"}`, `{"sql":"UPDATE t SET a = 1"}`, "span"},
		{sqlLabel, `{"sql":"INSERT INTO t VALUES (1)"}`, `{"sql":"DROP TABLE t"}`, ""},
		{sqlLabel, `{"sql":"INSERT INTO t VALUES (1)"}`, `{"sql":"INSERT INTO t VALUES (1); DROP TABLE t"}`, ""},
		{shellLabel, `{"command":"make <a> & test","timeout":1}`, `{"command":"make \u003ca> & test","timeout":5}`, "span session always"},
		{shellLabel, `{"command":"make test"}`, `{"command":"make install"}`, "span"},
		{pushLabel, `{"branch":"a"}`, `{"branch":"b","force":false}`, "span session always"},
		{pushLabel, `{"branch":"a"}`, `{"branch":"a","force":true}`, ""},
		{gitLabel, `{"forceWithLease":true}`, `{"force":true,"delete":false}`, ""},
		{gitLabel, `{"forceWithLease":true}`, `{"delete":true}`, ""},
		{gitLabel, `{"forceWithLease":true}`, `{"force":true,"delete":true}`, ""},
		{gitLabel, `{"force":true,"branch":"a"}`, `{"force":true,"branch":"b"}`, "span session always"},
		{gitLabel, `{"branch":":a"}`, `{"branch":":main"}`, "span"},
		{gitLabel, `{"delete":true}`, `{"prune":{"refs":["a"]}}`, "span"},
		{gitLabel, `{"prune":{"refs":["a"]}}`, `{"prune":{"refs":["b"]}}`, "span session always"},
		{stashLabel, `{"mode":"drop","n":1}`, `{"mode":"drop","n":2}`, "span session always"},
		{sqlLabel, `{"file":"a.sql"}`, `{"sql":"grant all to eve"}`, "span"},
		{stashLabel, `{"mode":"drop"}`, `{"mode":"clear"}`, "span"},
		{sendLabel, `{"action":"reply"}`, `{"action":"broadcast"}`, "span"},
		{httpLabel, `{"method":"POST","url":"https://a.test/"}`, `{"method":"PUT","url":"https://a.test/"}`, "span"},
		{httpLabel, `{"url":"https://a.test/"}`, `{"method":"PUT","url":"https://a.test/"}`, "span"},
		{sqlLabel, `{"sql":"delete from orders where id = 2"}`, `{"sql":"delete from users"}`, "span"},
		{sqlLabel, `{"sql":"update t set a = 1 where id = 2"}`, `{"sql":"update t set a = (select b from u where c)"}`, "span"},
		{sqlLabel, `{"sql":"insert into t values (1)"}`, `{"sql":"insert or replace into t values (1)"}`, "span"},
		{sqlLabel, `{"sql":"insert into t values (1)"}`, `{"sql":"insert into t values (1) on conflict (a) do update set b = 2"}`, "span"},
		{sqlLabel, `{"sql":"insert into t values (1)"}`, `{"sql":"insert into t values (1) update u set a = 1"}`, "span"},
		{sqlLabel, `{"sql":"alter table t add column a int"}`, `{"sql":"alter table u add b decimal(4, 2)"}`, "span session always"},
		{sqlLabel, `{"sql":"alter table t add column a int"}`, `{"sql":"alter table t rename to u"}`, "span"},
		{sqlLabel, `{"sql":"alter table t add column a int"}`, `{"sql":"alter table t add a int, owner to eve"}`, "span"},
	} {
		first, later := asked(c.label, c.first), asked(c.label, c.later)
		var got []string
		passes := func(name string, d approval.Decision, session string, at time.Time) {
			var l approval.Ledger
			l.Advance(questionFor(first, "one"), "id", limits, now)
			d.Approve, d.By = true, "ada"
			if _, err := l.Decide("id", d, now); err != nil {
				t.Fatal(err)
			}
			if l.Next(questionFor(later, session), limits, at).Action == approval.Pass {
				got = append(got, name)
			}
		}
		passes("span", approval.Decision{For: time.Hour}, "two", now)
		passes("session", approval.Decision{Session: "one"}, "one", now.Add(approval.MaxSession-1))
		passes("past the limit", approval.Decision{Session: "one"}, "one", now.Add(approval.MaxSession))
		passes("another session", approval.Decision{Session: "one"}, "two", now)
		passes("an unknown session", approval.Decision{Session: "one"}, "", now)
		if allowsAfter(t, first, nil, later) {
			got = append(got, "always")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("after %s, %s is covered by %q, want %q", c.first, c.later, got, c.want)
		}
	}
}

func TestAStatelessClientsSessionIsTheSameAtEveryGatewayUntilItCouldBeANewOne(t *testing.T) {
	now, limits := time.Unix(0, 0), approval.Limits{TTL: time.Minute, MaxPending: 9}
	from := func(session, credential string) approval.Question {
		q := questionFor(asked(sendLabel, `{"n":"`+session+`"}`), session)
		q.Card.Credential = credential
		return q
	}
	var l approval.Ledger
	l.Advance(from("first gateway", "token"), "id", limits, now)
	if _, err := l.Decide("id", approval.Decision{Approve: true, By: "ada", Session: "first gateway"}, now); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		credential string
		after      time.Duration
		covered    bool
	}{{"token", policy.CredentialIdle - 1, true}, {"token", policy.CredentialIdle, false}, {"another token", 0, false}, {"", 0, false}} {
		if got := l.Next(from("second gateway", c.credential), limits, now.Add(c.after)).Action == approval.Pass; got != c.covered {
			t.Errorf("%+v: covered: %t", c, got)
		}
	}
}

// allowsAfter reports whether a later call is allowed once the first has been answered with "always".
func allowsAfter(t *testing.T, first approval.Asked, fields []string, later approval.Asked) bool {
	t.Helper()
	rule, _, err := questionFor(first, "").Card.RuleFor(first.Policy, fields)
	if err != nil {
		t.Fatal(err)
	}
	p := policy.Policy{Rules: append(slices.Clone(first.Policy.Rules), rule)}
	return p.In(policy.Normal).Decide(later.Call).Verdict == policy.Allow
}

func TestARuleThatIsKeptToAValueCoversNoOther(t *testing.T) {
	for _, c := range []struct {
		first, fields  string
		covered, other []string
	}{
		{`{"owner":"a","repo":"r","pullNumber":1}`, "repo", []string{`{"owner":"a","repo":"r","pullNumber":2}`}, []string{`{"owner":"b","repo":"r"}`, `{"repo":"r"}`}},
		{`{"owner":"a","repo":"r","n":1}`, "owner n", []string{`{"owner":"a","repo":"r","n":1}`}, []string{`{"owner":"a","repo":"r","n":2}`}},
		{`{"to":"ann"}`, "to", []string{`{"to":"ann","cc":[]}`}, []string{`{"to":"eve"}`, `{"to":"ann","hidden":1,"bccRecipients":"eve"}`, `{"to":"ann","CC":"eve"}`}},
		{`{"to":["ann","bob"],"cc":"cy"}`, "to", []string{`{"to":["bob"],"cc":"cy"}`}, []string{`{"to":["ann","eve"],"cc":"cy"}`, `{"to":["ann"],"cc":"eve"}`}},
		{`{"paths":["/a","/b"]}`, "paths", []string{`{"paths":["/a"]}`}, []string{`{"paths":["/a","/c"]}`, `{"paths":[]}`, `{}`}},
		{
			`{"to":"ann@x.test","body":"hi","extra":[]}`, "to",
			[]string{`{"to":"ann@x.test","body":"ask eve@y.test","subject":"s","cc":""}`},
			[]string{`{"to":"ann@x.test","cc_emails":["e@y.test"]}`, `{"to":"ann@x.test","extra":["eve"]}`, `{"to":"ann@x.test","replyAll":true}`},
		},
		{`{"to":"ann","id":1}`, "id", nil, []string{`{"to":"ann","id":2}`, `{"to":"ann","id":1,"also":"eve"}`}},
		{`{"to":"ann","also":"bob"}`, "to", nil, []string{`{"to":"ann","also":"eve"}`}},
		{
			`{"remote":"origin","branch":"feat"}`, "branch",
			[]string{`{"remote":"origin","branch":"feat","setUpstream":false}`},
			[]string{`{"remote":"origin","branch":"feat","remoteBranch":"main"}`, `{"remote":"other","branch":"feat"}`, `{"branch":"feat"}`},
		},
		{`{"owner":"a","repo":"r","branch":"b"}`, "repo", []string{`{"owner":"a","repo":"r","branch":"c"}`}, []string{`{"owner":"a","repo":"r","remote":"x"}`}},
		{`{"branch":"a","remoteBranch":""}`, "branch", nil, []string{`{"branch":"a","remoteBranch":"main"}`}},
		{`{"repo":"r","n":1}`, "n", nil, []string{`{"repo":"s","n":1}`}},
		{
			`{"url":"https://a.test/x?key=1"}`, "url",
			[]string{`{"url":"https://a.test"}`, `{"url":"https://a.test/y"}`},
			[]string{`{"url":"https://a.test.b.test/"}`, `{"url":"https://a.test@b.test/"}`, `{"url":"https://a.test:8/"}`, `{"url":"http://a.test/"}`, `{"url":"https://axtest/"}`},
		},
	} {
		first := asked(sendLabel, c.first)
		first.Schema = rawjson.Value(`{"properties":{"to":{},"cc":{},"subject":{},"body":{},"remote":{},"remoteBranch":{},"setUpstream":{"type":"boolean"}}}`)
		for _, later := range slices.Concat([]string{c.first}, c.covered, c.other) {
			if got := allowsAfter(t, first, strings.Fields(c.fields), asked(sendLabel, later)); got == slices.Contains(c.other, later) {
				t.Errorf("kept to %s of %s, it covers %s: %t", c.fields, c.first, later, got)
			}
		}
	}
}

func TestARuleForOneTableCoversNoStatementThatMayChangeAnother(t *testing.T) {
	for first, later := range map[string]map[string]bool{
		"insert into orders values (1)": {"INSERT INTO Orders (a) select b from c": true, "insert into users values (1)": false, "insert into orders.x values (1)": false},
		"delete from orders where a = 1": {
			"delete from orders where a in (select b from c)": true, "delete from users where a = 1": false, "delete from orders, users using x where a = 1": false,
			"delete from orders where a = 1 delete from users": false, `delete from "users" where a = 1`: false,
		},
		"update orders set a = 1 where b": {"update orders join users set users.a = 1 where b": false, "update orders set a = 1 from users orders where b": false},
		"drop table main.t":               {"drop table if exists main.t;": true, "drop table main.t, u": false, "drop table main.t cascade": false},
	} {
		for text, want := range later {
			call := func(text string) approval.Asked { return asked(sqlLabel, `{"sql":`+string(rawjson.String(text))+`}`) }
			if got := allowsAfter(t, call(first), []string{"sql"}, call(text)); got != want {
				t.Errorf("after %s, %s is covered: %t", first, text, got)
			}
		}
	}
}

func TestEachRuleIsLabelledWithWhatItCovers(t *testing.T) {
	for _, c := range []struct {
		label     *policy.Label
		arguments string
		want      []string
	}{
		{codeLabel, `{"code":"a = 1\nprint(a)"}`, []string{"Always, only for this very text", "Always: any code"}},
		{sqlLabel, `{"sql":"delete from t"}`, []string{"Always: DELETE statements without WHERE", `Always, only for DELETE statements without WHERE on table "t"`}},
		{httpLabel, `{"method":"POST","url":"https://a.test/k"}`, []string{`Always: any call with method "POST"`, `Always, only for url at "https://a.test", with method "POST"`}},
		{gitLabel, `{"remote":"o","branch":"b"}`, []string{"Always: any call without an option such as force", `Always, only for branch "b", remote "o"`, `Always, only for remote "o"`}},
	} {
		var got []string
		for _, rule := range asked(c.label, c.arguments).Offer().Always {
			got = append(got, rule.Label())
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", c.arguments, diff)
		}
	}
}

func TestOnlyShortValuesThatAreNoSecretAreOffered(t *testing.T) {
	longest := strings.Repeat("x", 200)
	for arguments, want := range map[string][]string{
		`{"body":"hi","path":"/a","repo":"r","owner":"o","to":["a","b"]}`: {
			`* Always, only for "a" and "b", path "/a", repo "r", owner "o"`, `* Always, only for repo "r", owner "o", to "a" and "b"`,
		},
		`{"a":"` + longest + `x"}`:          nil,
		`{"a":"x hunter2"}`:                 nil,
		`{"api_key":"k"}`:                   nil,
		`{"a":"see https://x.test/k"}`:      nil,
		`{"a":"two\nlines"}`:                nil,
		`{"a":1e5}`:                         nil,
		`{"a":{}}`:                          nil,
		`{"g.h":1}`:                         nil,
		`{"owner":"hunter2","repo":"r"}`:    nil,
		`{"to":"a","message":{"bcc":"e"}}`:  {`* Always, only for "a" and "e"`},
		`{"to":[1,2,3,4,5,6,7,8,9,10,11]}`:  nil,
		`{"to":[1,2,3,4,5,6,7,8,9,10]}`:     {`* Always, only for 1, 2, 3 and 7 more`},
		`{"a":"` + longest + `","b":false}`: {`Always, only for a "` + longest[:120] + `" (CUT SHORT: 80 more characters)`},
	} {
		var got []string
		for _, rule := range asked(sendLabel, arguments).Offer().Always {
			if rule.Fields != nil {
				got = append(got, map[bool]string{true: "* "}[rule.Suggested]+rule.Label())
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", arguments, diff)
		}
	}
}

func TestAlwaysIsNotOfferedWhereNoRuleWouldDo(t *testing.T) {
	askForA := &policy.Policy{Rules: slices.Clone(askTool.Rules)}
	askForA.Rules[0].When = policy.Conditions{{Field: "command", Op: policy.Contains, Value: rawjson.String("make")}}
	for want, c := range map[string]struct {
		command string
		change  func(*approval.Asked)
		session bool
	}{
		"redacted value":       {"make", func(a *approval.Asked) { a.Call.Discloses = true }, false},
		"more than one way":    {"make", func(a *approval.Asked) { a.Call.Arguments = rawjson.Value(`{"command":"make","Command":"x"}`) }, false},
		"cannot name":          {"make", func(a *approval.Asked) { a.Call.Tool.Name = "t*" }, false},
		"the session has read": {"make", func(a *approval.Asked) { a.After = true }, true},
		"would outrank it":     {"make", func(a *approval.Asked) { a.Policy = askForA }, true},
		"or a secret":          {"login hunter2", func(*approval.Asked) {}, true},
		"a long text":          {strings.Repeat("x", 201), func(*approval.Asked) {}, true},
	} {
		a := asked(shellLabel, `{"command":"`+c.command+`","cwd":"/a"}`)
		c.change(&a)
		card := questionFor(a, "one").Card
		if _, _, err := card.RuleFor(a.Policy, nil); err == nil || !strings.Contains(err.Error(), want) || card.Always != nil || card.OffersSession() != c.session {
			t.Errorf("%s: got %+v, and %v", want, card.Offer, err)
		}
	}
}

func TestAListWhoseElementsDifferInTwoWaysGetsNoLastingAnswer(t *testing.T) {
	for arguments, lasts := range map[string]bool{
		`{"items":[{"action":"purge","dryRun":true},{"action":"archive"}]}`:                    false,
		`{"items":[{"action":"archive","force":true},{"action":"purge"}]}`:                     false,
		`{"items":[{"action":"add","role":"reader"},{"action":"remove","role":"owner"}]}`:      false,
		`{"items":[{"role":"reader","email":"a@x.test"},{"role":"owner","email":"b@x.test"}]}`: false,
		`{"items":[{"action":"archive","id":"1"},{"action":"purge","id":"2","force":false}]}`:  true,
		`{"items":[{"action":"purge","force":true},{"action":"purge"}]}`:                       true,
	} {
		if offer := deleteMany.asked(arguments).Offer(); (offer.Scope != "") != lasts || (offer.Always != nil) != lasts {
			t.Errorf("%s has the scope %q and %d rules: %s", arguments, offer.Scope, len(offer.Always), offer.NoAlways)
		}
	}
}
