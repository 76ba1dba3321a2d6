package pgstore_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/pgstore"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/fixtures/postgres"
)

func oneChain(t *testing.T, url string) {
	const writers, each = 30, 40
	logs := []*pgstore.AuditLog{open(t, url).AuditLog(key), open(t, url).AuditLog(key), open(t, url).AuditLog(key)}
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			for range each {
				if err := logs[i%3].Append(audit.Record{Event: audit.ToolCalled}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	followed := 0
	for _, err := range logs[0].Follow(t.Context(), audit.Filter{}, 0) {
		must(t, err)
		if followed++; followed == writers*each {
			break
		}
	}
	group.Wait()
	if report, err := logs[1].Verify(t.Context()); err != nil || report.Records != writers*each || report.Findings != nil {
		t.Errorf("got %+v, %v", report, err)
	}
	if transactions := postgres.Query(t, url, `select distinct xmin::text from toolgate.audit`); len(transactions) >= writers*each {
		t.Error("no two calls shared a transaction")
	}
}

func showsTampering(t *testing.T, url string) {
	for change, want := range map[string][]string{
		`update toolgate.audit set line = replace(encode(line, 'escape'), 'block', 'allow')::bytea where place = 2`: {"edited 2-2"},
		`delete from toolgate.audit where place <= 2`:                                                               {"removed 1-2"},
		`delete from toolgate.audit where place >= 3`:                                                               {"removed 3-4"},
		`insert into toolgate.audit (line) select line from toolgate.audit where place = 1`:                         {"reordered 1-1"},
		`delete from toolgate.audit_head`:                                                                           {"marker_lost 5-5"},
	} {
		postgres.Query(t, url, `drop schema if exists toolgate cascade`)
		log := open(t, url).AuditLog(key)
		for range 4 {
			must(t, log.Append(audit.Record{Verdict: "block"}))
		}
		postgres.Query(t, url, change)
		for range 2 {
			report, err := log.Verify(t.Context())
			var got []string
			for _, f := range report.Findings {
				got = append(got, fmt.Sprintf("%s %d-%d", f.Flaw, f.Seq, f.Through))
			}
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("after %s: %v\n%s", change, err, diff)
			}
			must(t, log.Append(audit.Record{}))
		}
	}
}
