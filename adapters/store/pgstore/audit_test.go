package pgstore_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/peers/postgres"
)

func oneChain(t *testing.T, url string) {
	const writers, each = 30, 40
	logs := []*pgstore.AuditLog{open(t, url).AuditLog(key), open(t, url).AuditLog(key), open(t, url).AuditLog(key)}
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			for range each {
				if err := logs[i%3].Append(called); err != nil {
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

func importsWhileOthersWrite(t *testing.T, url string) {
	writer, restorer := open(t, url).AuditLog(key), open(t, url).AuditLog(key)
	must(t, writer.Append(called))
	must(t, writer.Append(called)) // from now on it writes with one statement
	waiting := func(n string) {
		eventually(t, n+" to wait", func() bool {
			return postgres.Query(t, url, `select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`)[0] == n
		})
	}
	// A third process holds the head, and both line up behind it.
	third, err := pgconn.Connect(t.Context(), url)
	must(t, err)
	must(t, third.Exec(t.Context(), `begin; update toolgate.audit_head set exact = exact`).Close())
	done := make(chan error, 2)
	go func() { done <- restorer.Import(t.Context(), func(func([]byte, error) bool) {}) }()
	waiting("1")
	go func() { done <- writer.Append(called) }()
	waiting("2")
	must(t, third.Close(t.Context()))
	must(t, errors.Join(<-done, <-done))
	deadlocks := postgres.Query(t, url, `select deadlocks from pg_stat_database where datname = current_database()`)
	if report, err := writer.Verify(t.Context()); err != nil || report.Records != 1 || report.Findings != nil || deadlocks[0] != "0" {
		t.Errorf("got %+v, %v after %s deadlocks", report, err, deadlocks)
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
