package admin_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/store/audit"
)

func TestAPolicyChangeIsAuditedWithWhatChanged(t *testing.T) {
	f := newFixture(t)
	audited := func(method string, record audit.Record) {
		t.Helper()
		record.Event, record.Method, record.Agent, record.By = audit.MethodCalled, method, "nova", local.Name
		want(f, f.lastRecord(audit.MethodCalled), record)
	}
	must(f, admin.PolicySetRule, admin.RuleChange{Agent: "nova", Tool: "notes.read_note", Verdict: "block"})
	audited("policy.set_rule", audit.Record{Server: "notes", Tool: "read_note", Verdict: "block"})
	must(f, admin.PolicySetRule, admin.RuleChange{Agent: "nova", Effect: "delete", Verdict: admin.Unset})
	audited("policy.set_rule", audit.Record{Effect: "delete", Verdict: "none"})
	must(f, admin.PolicySetEffect, admin.EffectChange{Agent: "nova", Tool: "notes.read_note", Effect: "send"})
	audited("policy.set_effect", audit.Record{Server: "notes", Tool: "read_note", Effect: "send"})
	must(f, admin.PolicyTrust, admin.TrustChange{Agent: "nova", Server: "notes", Trusted: new(true)})
	audited("policy.trust", audit.Record{Server: "notes", Verdict: "trusted"})
}

func TestARuleReplacesTheToolsPlainRuleAndKeepsItsConditionalOne(t *testing.T) {
	f := newFixture(t)
	must(f, admin.PolicyReplaceFile, admin.FileChange{Agent: "nova", Base: must(f, admin.PolicyReadFile, nova).Digest, Text: new(`[capabilities]
action_rules = [
  { tool = "notes.read_note", verdict = "block", when = [{ field = "id", op = "eq", value = "diary" }] },
  { tool = "notes.read_note", verdict = "ask" },
]`)})
	verdicts := func(verdict string) (all []string) {
		for _, rule := range must(f, admin.PolicySetRule, admin.RuleChange{Agent: "nova", Tool: "notes.read_note", Verdict: verdict}).Rules {
			all = append(all, fmt.Sprint(rule.Verdict, " ", rule.Conditional))
		}
		return all
	}
	want(f, verdicts("allow"), []string{"block true", "allow false"})
	want(f, verdicts(admin.Unset), []string{"block true"})
}

func TestAFileIsReplacedOnlyByAValidTextAndIfItIsUnchanged(t *testing.T) {
	f := newFixture(t)
	f.breakSettings("nova")
	broken := must(f, admin.PolicyReadFile, nova)
	if broken.Problem == "" {
		t.Error("the broken file has no problem")
	}
	wantField(f, "text", admin.PolicyReplaceFile, admin.FileChange{Agent: "nova", Base: broken.Digest})
	wantField(f, "text", admin.PolicyReplaceFile, admin.FileChange{Agent: "nova", Base: broken.Digest, Text: new("[wrong]")})
	must(f, admin.PolicyReplaceFile, admin.FileChange{Agent: "nova", Base: broken.Digest, Text: new("# first")})
	wantField(f, "base", admin.PolicyReplaceFile, admin.FileChange{Agent: "nova", Base: broken.Digest, Text: new("# second")})
	want(f, must(f, admin.PolicyReadFile, nova).Text, "# first")
}
