package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/audit"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func (l *auditTrail) add(n int, at time.Time, event audit.Event, verdict string) {
	for range n {
		l.past = append(l.past, audit.Record{Time: at, Event: event, Verdict: verdict})
	}
}

func TestCountsCoverTheirSpanWithoutReadingTheWholeLog(t *testing.T) {
	log, first := &auditTrail{}, noon.Add(-time.Hour)
	log.add(50_000, first.Add(-1), audit.ToolCalled, "allow")
	log.add(3000, first, audit.ToolCalled, "allow")
	log.add(2, noon.Add(-1), audit.ToolRefused, "ask")
	log.add(1, noon, audit.ToolRefused, "block")
	log.add(1, noon, audit.ToolApproval, "denied")
	log.add(1, noon.Add(time.Hour), audit.ToolCalled, "allow") // It was written before the clock was set back.
	api := admin.New(admin.Dependencies{Audit: log, Now: func() time.Time { return noon.Add(time.Minute) }})

	got, err := admin.AuditCounts.Call(t.Context(), api, root, admin.CountFilter{Buckets: 2})
	if diff := cmp.Diff([]admin.Bucket{{Start: first, Allow: 3000, Ask: 2}, {Start: noon, Block: 1}}, got.Buckets); err != nil || diff != "" || log.read > 10_000 {
		t.Errorf("%v, after reading %d (-want +got):\n%s", err, log.read, diff)
	}
	for p, field := range map[admin.CountFilter]string{
		{Buckets: 1000, Step: "744h"}: "", {Buckets: 1001}: "buckets", {Buckets: -1}: "buckets", {Step: "745h"}: "step", {Step: "1ms"}: "step",
	} {
		if _, err := admin.AuditCounts.Call(t.Context(), api, root, p); problem.FieldOf(err) != field {
			t.Errorf("%+v: %v", p, err)
		}
	}
}

func TestPagesOfTheAuditLogGoBackWithoutGaps(t *testing.T) {
	f := newFixture(t)
	for verdict := range strings.FieldsSeq("1 2 3 4 5") {
		f.log.add(1, noon, audit.ToolCalled, verdict)
	}
	for offset, expected := range map[int]string{0: "54 true", 2: "32 true", 3: "21 false", 4: "1 false", 9: " false"} {
		page, got := must(f, admin.AuditList, admin.AuditFilter{Offset: offset, Limit: 2}), ""
		for _, record := range page.Records {
			got += record.Verdict
		}
		want(f, fmt.Sprint(got, " ", page.More), expected)
	}
	wantField(f, "limit", admin.AuditList, admin.AuditFilter{Limit: admin.MaxPage + 1})
}
