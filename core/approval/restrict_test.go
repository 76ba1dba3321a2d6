package approval_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// testTool has a name, a label and parameters. A parameter is a string, unless it ends in "?"
// for a switch, in "!" for one that is on by default, in "+" for a list of objects, or in "&" for a reference.
type testTool struct {
	name       string
	label      *policy.Label
	parameters string
}

var (
	deleteLabel   = &policy.Label{Effect: policy.Delete}
	kubectlDelete = testTool{"kubectl_delete", deleteLabel, "resourceType name namespace labelSelector allNamespaces? force? context"}
	kubectl       = testTool{"kubectl_generic", codeLabel, "command resourceType name namespace args"}
	execInPod     = testTool{"exec_in_pod", codeLabel, "name namespace command timeout"}
	runCommand    = testTool{"run_command", shellLabel, "command cwd"}
	gitPush       = testTool{"git_push", gitLabel, "path remote branch remoteBranch force? forceWithLease? delete? tags? dryRun? verify!"}
	gitClean      = testTool{"git_clean", deleteLabel, "path force? ignored? directories? dryRun?"}
	deleteMany    = testTool{"delete_many", deleteLabel, "items+ options&"}
	collaborator  = testTool{"add_collaborator", codeLabel, "owner repo username permission"}
	postMessage   = testTool{"post_message", sendLabel, "channel text thread_ts reply_broadcast?"}
	sendMail      = testTool{"send_email", sendLabel, "to cc subject body threadId inReplyTo replyTo"}
)

func (tool testTool) asked(arguments string) approval.Asked {
	a := asked(tool.label, arguments)
	a.Call.Tool.Name = tool.name
	a.Policy = &policy.Policy{Rules: []policy.Rule{{Tool: policy.Selector{Server: "s", Tool: tool.name}, Verdict: policy.Ask}}}
	var properties rawjson.Object
	for name := range strings.FieldsSeq(tool.parameters) {
		schema := map[byte]string{
			'?': `{"anyOf":[{"type":"boolean"},{"type":"null"}]}`, '!': `{"type":"boolean","default":true}`,
			'+': `{"type":"array","items":{"type":"object"}}`, '&': `{"anyOf":[{"$ref":"#/$defs/Options"},{"type":"null"}]}`,
		}[name[len(name)-1]]
		if schema == "" {
			schema = `{"type":"string"}`
		}
		properties = properties.With(strings.TrimRight(name, "?!+&"), rawjson.Value(schema))
	}
	a.Schema = rawjson.Object{}.With("properties", properties.Value()).Value()
	return a
}

// standsFor reports whether a standing approval of the first call covers a later one in its session.
func standsFor(t *testing.T, d approval.Decision, first, later approval.Asked) bool {
	t.Helper()
	now, limits := time.Unix(0, 0), approval.Limits{TTL: time.Minute, MaxPending: 9}
	var l approval.Ledger
	l.Advance(questionFor(first, "one"), "id", limits, now)
	d.Approve, d.By = true, "ada"
	if _, err := l.Decide("id", d, now); err != nil {
		t.Fatal(err)
	}
	return l.Next(questionFor(later, "one"), limits, now).Action == approval.Pass
}

func TestNoLastingAnswerCoversAFurtherSwitch(t *testing.T) {
	for _, c := range []struct {
		tool           testTool
		first          string
		covered, other []string
	}{
		{gitClean, `{"force":true}`, []string{`{}`, `{"force":true,"ignored":false}`}, []string{`{"force":true,"ignored":true,"directories":true}`, `{"ignored":1}`, `{"Ignored":true}`}},
		{gitClean, `{"force":false}`, []string{`{}`}, []string{`{"force":true}`, `{"force":"true"}`}},
		{deleteMany, `{"items":[{"id":"a"}]}`, []string{`{"items":[{"id":"true"},{"id":"c","purge":false}],"options":{"limit":1}}`}, []string{
			`{"items":[{"id":"a"},{"id":"b","purge":true}]}`, `{"items":[],"options":{"how":{"purge":true}}}`, `{"options":"{\"purge\":true}"}`, `{"Options":{"purge":true}}`,
		}},
		{gitPush, `{"forceWithLease":true}`, []string{`{"forceWithLease":true,"tags":false,"verify":true}`}, []string{`{"force":true}`, `{"forceWithLease":true,"verify":false}`}},
	} {
		first := c.tool.asked(c.first)
		for _, arguments := range slices.Concat(c.covered, c.other) {
			later, want := c.tool.asked(arguments), slices.Contains(c.covered, arguments)
			got := []bool{standsFor(t, approval.Decision{For: time.Hour}, first, later), standsFor(t, approval.Decision{Session: "one"}, first, later), allowsAfter(t, first, nil, later)}
			if slices.Contains(got, !want) {
				t.Errorf("after %s, a span, the session and always cover %s: %v", c.first, arguments, got)
			}
		}
	}
}

func TestAnAnswerForACommandOrADryRunCoversNoOtherCall(t *testing.T) {
	for _, c := range []struct {
		tool           testTool
		first, covered string
		other          []string
	}{
		{runCommand, `{"command":"make","cwd":"/a"}`, `{"cwd":"/a","command":"make","args":[]}`, []string{`{"command":"make","cwd":"/b"}`, `{"command":"make"}`, `{"command":"make","cwd":"/a","env":{"A":"b"}}`}},
		{kubectl, `{"command":"delete","resourceType":"pod","name":"a"}`, `{"command":"delete","name":"a","resourceType":"pod","args":[]}`, []string{
			`{"command":"delete","resourceType":"node","name":"a"}`, `{"command":"delete","resourceType":"pod","name":"b"}`, `{"command":"delete","resourceType":"pod","name":"a","args":["--all"]}`,
		}},
		{execInPod, `{"name":"a","command":["ls","/"]}`, `{"name":"a","command":["ls","/"],"timeout":5}`, []string{
			`{"name":"a","command":["rm","-rf","/"]}`, `{"name":"a","command":["/","ls"]}`, `{"name":"a","command":["ls","/","/"]}`, `{"name":"b","command":["ls","/"]}`,
		}},
		{gitClean, `{"dryRun":true}`, `{"dryRun":true,"path":"/a"}`, []string{`{}`, `{"dryRun":false}`}},
		{collaborator, `{"username":"ann","permission":"read"}`, `{"username":"bob","permission":"read"}`, []string{`{"username":"ann","permission":"admin"}`}},
	} {
		first := c.tool.asked(c.first)
		for _, arguments := range append(c.other, c.covered) {
			later := c.tool.asked(arguments)
			if got := []bool{standsFor(t, approval.Decision{Session: "one"}, first, later), allowsAfter(t, first, nil, later)}; slices.Contains(got, arguments != c.covered) {
				t.Errorf("after %s, the session and always cover %s: %v", c.first, arguments, got)
			}
		}
	}
}

func TestANarrowRuleLeavesOnlyTheItemAndItsTextOpen(t *testing.T) {
	const pod, feat, repo = `"resourceType":"pod","namespace":"dev"`, `"path":"/a","remote":"o","branch":"feat"`, `"owner":"a","repo":"r"`
	graph := func(address, more string) string {
		return `{"message":{"subject":"` + address + `","toRecipients":[{"emailAddress":{"address":"` + address + `"}}]` + more + `}}`
	}
	for _, c := range []struct {
		tool           testTool
		first, field   string
		covered, other []string
	}{
		{kubectlDelete, `{` + pod + `,"name":"a"}`, "namespace", []string{`{` + pod + `,"name":"b","force":false}`}, []string{
			`{"resourceType":"namespace","namespace":"dev","name":"a"}`, `{` + pod + `,"name":"a","allNamespaces":true}`, `{` + pod + `,"name":"a","labelSelector":"x"}`, `{` + pod + `}`,
		}},
		{collaborator, `{` + repo + `,"username":"ann","permission":"read"}`, "repo", nil, []string{
			`{` + repo + `,"username":"eve","permission":"read"}`, `{` + repo + `,"username":"ann","permission":"admin"}`,
		}},
		{collaborator, `{` + repo + `,"target_org":"o","branch":"a"}`, "repo", []string{`{` + repo + `,"target_org":"o","branch":"b"}`}, []string{`{` + repo + `,"target_org":"p","branch":"a"}`}},
		{gitPush, `{` + feat + `}`, "branch", []string{`{` + feat + `,"tags":false}`}, []string{`{` + feat + `,"tags":true}`, `{` + feat + `,"verify":false}`}},
		{postMessage, `{"channel":"C1","text":"a"}`, "channel", []string{`{"channel":"C1","text":"b","thread_ts":"1.2"}`}, []string{`{"channel":"C1","reply_broadcast":true}`}},
		{sendMail, `{"to":["a@x.test"],"threadId":"1"}`, "to", []string{`{"to":["a@x.test"],"body":"b"}`, `{"to":["a@x.test"],"threadId":"2","inReplyTo":"<m@x.test>"}`}, []string{
			`{"to":["a@x.test"],"replyTo":"e@y.test"}`,
		}},
		{sendMail, `{"attendees":[{"email":"a@x.test"},{"email":"b@x.test"}]}`, "attendees", []string{`{"attendees":[{"email":"b@x.test"}]}`}, []string{
			`{"attendees":[{"email":"a@x.test"},{"email":"e@y.test"}]}`, `{"attendees":[{"email":"a@x.test"},{"id":"eve"}]}`,
			`{"attendees":[{"email":"a@x.test","delegate":"eve"}]}`, `{"attendees":["e@y.test"]}`, `{"attendees":{"*":{"email":"a@x.test"},"email":"e@y.test"}}`,
		}},
		{sendMail, graph("a@x.test", ""), "message", nil, []string{graph("e@y.test", ""), graph("a@x.test", `,"bccRecipients":[{"emailAddress":{"address":"e@y.test"}}]`)}},
		{sendMail, `{"path":"/a","edits":[{"oldText":"a","newText":""}]}`, "path", []string{`{"path":"/a","edits":[{"oldText":"c","newText":"d"}]}`}, []string{`{"path":"/b"}`}},
	} {
		for _, later := range slices.Concat([]string{c.first}, c.covered, c.other) {
			t.Run(c.tool.name, func(t *testing.T) {
				if got := allowsAfter(t, c.tool.asked(c.first), []string{c.field}, c.tool.asked(later)); got == slices.Contains(c.other, later) {
					t.Errorf("kept to %s of %s, it covers %s: %t", c.field, c.first, later, got)
				}
			})
		}
	}
}

func TestALabelSaysWhereARuleHoldsAndNoTwoRulesAreAlike(t *testing.T) {
	for _, c := range []struct {
		tool      testTool
		arguments string
		want      []string
	}{
		{gitClean, `{"path":".","force":true}`, []string{"Always: any call with force"}},
		{gitClean, `{"path":"/a","force":true}`, []string{"Always: any call with force", `Always, only for path "/a", with force`}},
		{gitPush, `{"remote":"o","branch":"b"}`, []string{
			"Always: any call without an option such as force", `Always, only for branch "b", remote "o", in any repository`, `Always, only for remote "o", in any repository`,
		}},
		{runCommand, `{"command":"make","cwd":"/a"}`, []string{`Always: the same statement, cwd "/a"`}},
		{sendMail, `{"path":"a"}`, []string{"Always: all calls of this tool", `Always, only for path "a", in any folder`}},
		{runCommand, `{"command":"make"}`, []string{`Always: the same statement, in any folder`}},
		{sendMail, `{"attendees":[{"email":"a@x.test"}],"location":"here"}`, []string{`Always, only for "a@x.test", location "here"`, "Always: all calls of this tool"}},
	} {
		var got []string
		for _, rule := range c.tool.asked(c.arguments).Offer().Always {
			got = append(got, rule.Label())
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", c.arguments, diff)
		}
	}
}

func TestASummaryNamesWhatDecidesTheCall(t *testing.T) {
	scale := testTool{"kubectl_scale", &policy.Label{Effect: policy.Modify, Cases: []policy.Case{{Field: "replicas", Values: []rawjson.Value{rawjson.Int(0)}, Effect: policy.Delete}}}, ""}
	for _, c := range []struct {
		tool            testTool
		arguments, want string
	}{
		{kubectl, `{"command":"delete","resourceType":"pod","name":"a"}`, `run "delete" (resourceType "pod", name "a")`},
		{kubectlDelete, `{"resourceType":"pod","name":"a","context":"prod"}`, `delete name "a" (context "prod", resourceType "pod")`},
		{execInPod, `{"name":"a","command":["sh","-c","ls /"]}`, `run "sh -c 'ls /'" (name "a")`},
		{scale, `{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"name":"web","replicas":0}`, `kubectl scale (name "web", replicas 0, a 1, b 2, c 3, d 4, and 2 more)`},
		{testTool{"query", sqlLabel, ""}, `{"sql":"vacuum","database":"prod","password":"p"}`, `run "vacuum" (database "prod", and 1 more)`},
		{runCommand, `{"command":"make","cwd":"/a"}`, `run "make" (cwd "/a")`},
		{collaborator, `{"repo":"r","username":"ann","permission":"admin"}`, `add collaborator (permission "admin", username "ann") in "r"`},
		{testTool{"delete_many", deleteLabel, ""}, `{"collection":"c","filter":{}}`, `delete many (collection "c", filter "{}")`},
		{gitPush, `{"branch":"a","force":true,"tags":true}`, `force git push (branch "a", tags true)`},
		{sendMail, `{"to":["a","b","c","d","e","f"],"bcc":["g"]}`, `send a message to 7 recipients, "a", "b", "c" and 4 more, with a blind copy to "g",`},
		{sendMail, `{"message":{"toRecipients":[{"emailAddress":{"name":"A","address":"a@x.test"}}]}}`, `send a message to "a@x.test"`},
	} {
		a := c.tool.asked(c.arguments)
		card := questionFor(a, "").Card
		card.State, card.Effect = approval.Pending, policy.MostDangerous(a.Effects)
		if got := card.Summarize().String(); !strings.HasPrefix(got, "Agent nova wants to "+c.want+" with s.") {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}
