package policy_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

const yes, no, doubt = "yes", "no", "doubt"

// truthOf returns a condition's result by its effects: doubt triggers a block rule, but does
// not count as a match.
func truthOf(c policy.Condition, arguments string) string {
	p := policy.Policy{Rules: rules{onTool("t", block, c)}}
	blocked := p.Decide(policy.Normal, policy.Tool{Server: "s", Name: "t"}, rawjson.Value(arguments)).Verdict == block
	switch matched := (policy.Conditions{c}).Match(rawjson.Value(arguments)); {
	case matched && blocked:
		return yes
	case matched:
		return "a match that does not block"
	case blocked:
		return doubt
	}
	return no
}

func TestOpsListsEveryOperator(t *testing.T) {
	source, err := os.ReadFile("op.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared []policy.Op
	for _, constant := range regexp.MustCompile(`Op = "(\w+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, policy.Op(constant[1]))
	}
	if !slices.Equal(declared, policy.Ops()) {
		t.Errorf("the constants are %v, but Ops, by which agent.toml is read, returns %v", declared, policy.Ops())
	}
}

func TestEachOperatorGivesYesNoOrDoubt(t *testing.T) {
	type values = []string
	for _, c := range []struct {
		op             policy.Op
		value          string
		yes, no, doubt values
	}{
		{policy.Eq, `"acme"`, values{`"acme"`, `"\u0061cme"`}, values{`"Acme"`, `""`}, values{`1`, `null`, `["acme"]`, `"acme\ud800"`}},
		{policy.Neq, `"acme"`, values{`"other"`}, values{`"acme"`}, values{`1`, `null`, `"\ud800"`}},
		{policy.Eq, `false`, values{`false`}, values{`true`}, values{`0`, `"false"`, `null`}},
		{policy.Eq, `1000`, values{`1e3`, `1000.00`, `0.1E+4`, `10000e-1`}, values{`-1000`, `100`, `1000.0000000000000000001`}, values{`"1000"`}},
		{policy.Eq, `0`, values{`-0`, `0.0e999`}, values{`1e-999999999`}, nil},
		{policy.Gt, `9007199254740992`, values{`9007199254740993`, `1e999999999`}, values{`9007199254740992`, `-1e999999999`}, values{`1e99999999999999999999`, `true`}},
		{policy.Gte, `-1.5`, values{`-1.5`, `-1.49`, `0`}, values{`-1.51`, `-15`}, nil},
		{policy.Lt, `0.1`, values{`0.09999999999999999999`}, values{`0.1`, `1`}, nil},
		{policy.Lte, `100`, values{`100`, `99`}, values{`101`}, values{`"5"`}},
		{policy.In, `["a",2]`, values{`"a"`, `2.0`}, values{`"b"`, `3`}, values{`true`, `["a"]`, `"\ud800"`}},
		{policy.Contains, `"rm"`, values{`"form"`, `["x","rm"]`, `[1,"rm"]`}, values{`"r m"`, `["form"]`, `[]`}, values{`1`, `{"rm":1}`, `[["rm"]]`, `"rm\ud800"`}},
		{policy.Contains, `7`, values{`[7]`}, values{`[8]`}, values{`"7"`, `7`}},
		{policy.Glob, `"*@acme.?om"`, values{`"@acme.com"`, `"a/\nb@acme.éom"`}, values{`"a@acme.com.evil"`, `"a@acme.om"`}, values{`1`}},
		{policy.Glob, `"a\\*\\[1]"`, values{`"a*[1]"`}, values{`"ab[1]"`}, nil},
		{policy.Glob, `"/tmp/*"`, values{`"/tmp/a..b"`}, values{`"/etc/x"`}, values{`"/tmp/../etc/x"`, `"/etc/../tmp/x"`}},
		{
			policy.Within, `"/srv/data/"`,
			values{`"/srv/data"`, `"/srv/data/a/../b"`, `"//srv/./data//x"`, `"/etc/../srv/data/x"`},
			values{`"/srv/database"`, `"/srv/data/../x"`, `"/srv"`, `"/"`},
			values{`"data/x"`, `"~/x"`, `""`, `"/srv/data/x\u0000"`, `"/srv/DATA/x"`, `"/srv/data/..\\x"`, `"C:/srv/data"`, `"/srv/data/\ud800"`, `["/srv/data"]`},
		},
		{policy.Within, `"/"`, values{`"/"`, `"/../x"`}, nil, values{`"x"`}},
		{policy.Within, `"C:\\proj"`, values{`"c:/proj/x"`, `"C:\\proj\\x"`}, values{`"C:\\proj\\..\\x"`, `"D:\\proj"`}, values{`"C:work"`, `"/proj"`, `"C:\\PROJ"`}},
	} {
		for want, arguments := range map[string]values{yes: c.yes, no: c.no, doubt: c.doubt} {
			for _, argument := range arguments {
				if got := truthOf(is("f", c.op, c.value), `{"f":`+argument+`}`); got != want {
					t.Errorf("%s %s %s: %s, want %s", argument, c.op, c.value, got, want)
				}
			}
		}
	}
}

func TestAFieldIsFoundByItsPathOrIsInDoubt(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"task":[{"id":1}]}`: yes, `{"t\u0061sk":{"0":{"id":1}}}`: yes, `{"task":[{"id":2},{"id":1}]}`: no,
		``: doubt, `null`: doubt, `[]`: doubt, `{}`: doubt, `{"task":[]}`: doubt, `{"task":"x"}`: doubt, `{"task.0.id":1}`: doubt,
		`{"Task":[{"id":1}]}`: doubt, `{"task":[{"id":1}],"TASK":0}`: doubt, `{"task":[{"id":2,"ID":1}]}`: doubt,
		`{"task":[{"id":1}],"taſk":0}`: doubt, `{"task":[{"id":1,"ıd":2}]}`: doubt,
	} {
		if got := truthOf(is("task.0.id", policy.Eq, "1"), arguments); got != want {
			t.Errorf("%s: %s, want %s", arguments, got, want)
		}
	}
}

func TestAllAndAnyCarryDoubt(t *testing.T) {
	leaf := map[string]policy.Condition{yes: is("a", policy.Eq, "1"), no: is("a", policy.Eq, "2"), doubt: is("b", policy.Eq, "1")}
	rising := []string{no, doubt, yes}
	for i, a := range rising {
		for j, b := range rising {
			both := policy.Conditions{leaf[a], leaf[b]}
			all, some := truthOf(policy.Condition{All: both}, `{"a":1}`), truthOf(policy.Condition{Any: both}, `{"a":1}`)
			if all != rising[min(i, j)] || some != rising[max(i, j)] {
				t.Errorf("%s, %s: all is %s and any is %s", a, b, all, some)
			}
		}
	}
}

func TestAnInvalidConditionIsReportedAndInDoubt(t *testing.T) {
	valid := is("a", policy.Eq, "1")
	deepest := valid
	const maxNesting = 8
	for range maxNesting - 1 {
		deepest = policy.Condition{All: policy.Conditions{deepest}}
	}
	if err := deepest.Check(); err != nil || truthOf(deepest, `{"a":1}`) != yes {
		t.Errorf("nesting at the limit: %v", err)
	}
	for _, c := range []policy.Condition{
		{},
		{Any: policy.Conditions{deepest}},
		{All: policy.Conditions{valid}, Any: policy.Conditions{valid}},
		{Field: "a", All: policy.Conditions{valid}},
		is("", policy.Eq, "1"), is("a.", policy.Eq, "1"), is("a..b", policy.Eq, "1"), is("a", "", "1"), is("a", "equals", "1"),
		is("a", policy.Neq, ""), is("a", policy.Eq, "[1]"), is("a", policy.In, "1"), is("a", policy.In, "[]"), is("a", policy.Gt, `"0"`),
		is("a", policy.Within, `"~/x"`), is("a", policy.Glob, `"*.{a,b}"`), is("a", policy.Glob, `"[ab]"`), is("a", policy.Glob, `"a\\"`),
		is("a", policy.Glob, `"`+strings.Repeat("*", 257)+`"`),
	} {
		if got := truthOf(c, `{"a":1}`); c.Check() == nil || got != doubt {
			t.Errorf("%+v: Check = %v, and it is judged %s", c, c.Check(), got)
		}
	}
}

func TestTheLongestGlobEndsOnALongText(t *testing.T) {
	c := is("a", policy.Glob, `"`+strings.Repeat("*a", 127)+`*b"`)
	if got := truthOf(c, `{"a":"`+strings.Repeat("a", 1<<20)+`"}`); got != no {
		t.Errorf("judged %s", got)
	}
}
