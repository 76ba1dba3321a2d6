package audit_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/store/audit"
)

func TestFilterNeedsEveryCondition(t *testing.T) {
	at := time.Unix(100, 0)
	record := audit.Record{Time: at, Event: audit.ToolCalled, Agent: "a", Server: "s", Tool: "t", Verdict: "allow"}
	for filter, want := range map[audit.Filter]bool{
		{}: true,
		{Agent: "a", Server: "s", Tool: "t", Event: audit.ToolCalled, Verdict: "allow", Since: at}: true,
		{Agent: "b", Server: "s"}:  false,
		{Server: "a"}:              false,
		{Tool: "tt"}:               false,
		{Event: audit.ToolRefused}: false,
		{Verdict: "block"}:         false,
		{Since: at.Add(1)}:         false,
		{Until: at}:                false,
		{Until: at.Add(1)}:         true,
		{Tool: "s.t"}:              true,
		{Tool: "a.t"}:              false,
		{Person: "ada"}:            false,
		{Verdict: audit.Approved}:  false,
	} {
		if filter.Match(record) != want {
			t.Errorf("%+v: want %v", filter, want)
		}
	}
}

func TestAReportFailsOnItsFirstTampering(t *testing.T) {
	findings := []audit.Finding{
		{Flaw: audit.Torn, File: "log", Line: 2, Seq: 2, Through: 2},
		{Flaw: audit.Removed, File: "log", Line: 5, Seq: 4, Through: 6},
		{Flaw: audit.Edited, File: "log", Line: 9, Seq: 11, Through: 11},
	}
	if err := (audit.Report{Findings: findings[:1]}).Err(); err != nil {
		t.Errorf("a crash gave %v", err)
	}
	if err := (audit.Report{Findings: findings}).Err(); err == nil || !strings.HasSuffix(err.Error(), "log:5: records 4 to 6 were removed") {
		t.Errorf("got %v", err)
	}
}

func TestEventsListsEveryEventInTheOrderOfItsDeclaration(t *testing.T) {
	source, err := os.ReadFile("events.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared []audit.Event
	for _, match := range regexp.MustCompile(`Event = "(\w+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, audit.Event(match[1]))
	}
	if diff := cmp.Diff(declared, audit.Events()); diff != "" {
		t.Errorf("(-declared +listed):\n%s", diff)
	}
}
