package policy_test

import (
	"fmt"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

func ExamplePolicy_Effects() {
	rules := policy.Policy{TrustedReadHintServers: []string{"notes"}}
	for _, tool := range []policy.Tool{
		{Server: "notes", Name: "get_note", Hints: policy.Hints{ReadOnly: true}},
		{Server: "stranger", Name: "get_note", Hints: policy.Hints{ReadOnly: true}},
		{Server: "notes", Name: "delete_note"},
	} {
		fmt.Printf("%s %s %v\n", tool.Server, tool.Name, rules.Effects(tool))
	}
	// Output:
	// notes get_note [read]
	// stranger get_note [modify]
	// notes delete_note [modify delete]
}

func ExamplePolicy_Decide() {
	drafts := policy.Conditions{{Field: "folder", Op: policy.Eq, Value: rawjson.String("drafts")}}
	tool, _ := policy.ParseSelector("notes.delete_note")
	rules := policy.Policy{Rules: []policy.Rule{
		{Effect: policy.Delete, Verdict: policy.Ask},
		{Tool: tool, When: drafts, Verdict: policy.Allow},
	}}
	for _, arguments := range []string{`{"folder":"drafts"}`, `{"folder":"taxes"}`} {
		decision := rules.Decide(policy.Normal, policy.Tool{Server: "notes", Name: "delete_note"}, rawjson.Value(arguments))
		fmt.Println(arguments, decision.Verdict)
	}
	// Output:
	// {"folder":"drafts"} allow
	// {"folder":"taxes"} ask
}
