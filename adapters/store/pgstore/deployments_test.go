package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers/postgres"
	"github.com/toolgate/toolgate/ports"
)

// readOnlyKeys reads the store as the doctor does.
func readOnlyKeys(t *testing.T, url string) string {
	t.Helper()
	s := pgstore.New(secret.New(url), pgstore.Options{ReadOnly: true})
	defer s.Close()
	return fmt.Sprint(keys(t, s))
}

// lead writes a key as the leader, however many tries that takes.
func lead(t *testing.T, s *pgstore.Store, key string) {
	t.Helper()
	eventually(t, "the leader to write "+key, func() bool {
		return s.Lead(t.Context(), "leader", func(ctx context.Context) error { return put(ctx, s, key) }) == nil
	})
}

func worksThroughSessionPooler(t *testing.T, direct string) {
	url := postgres.Pooler(t, direct, "pool_mode=session")
	a, b := open(t, url), open(t, url)
	must(t, put(t.Context(), a, "a"))
	before := revision(t, b, "t")
	lead(t, a, "b")
	if revision(t, b, "t") == before {
		t.Error("a change went unnoticed")
	}
	if got := readOnlyKeys(t, url); got != "[a b]" {
		t.Errorf("the keys are %s", got)
	}
	// The pooler hands the sessions of these two to their successor, which must find no lock or setting in them.
	a.Close()
	b.Close()
	successor := open(t, url)
	lead(t, successor, "c")
	must(t, successor.AuditLog(key).Append(called))

	wantError(t, put(t.Context(), open(t, strings.Replace(url, postgres.Password, "wrong", 1)), "d"), "refused the user or the password")
	wantError(t, put(t.Context(), open(t, url+"&jit=off"), "d"), "ignore_startup_parameters")
	err := put(t.Context(), open(t, strings.Replace(url, "?", "x?", 1)), "d")
	if wantError(t, err, "pooler"); strings.Contains(fmt.Sprint(err), "fleet") {
		t.Errorf("%v names the database", err)
	}
}

func refusesTransactionPooler(t *testing.T, direct string) {
	for _, settings := range []string{"pool_mode=transaction", "pool_mode=transaction server_round_robin=1", "pool_mode=statement"} {
		url := postgres.Pooler(t, direct, strings.Fields(settings)...)
		for range 3 {
			wantError(t, put(t.Context(), open(t, url), "a"), "transaction or statement mode")
		}
		if left := postgres.Query(t, url, `select current_setting('enable_seqscan') || ' ' || count(*) from pg_tables where schemaname = 'toolgate'`); left[0] != "on 0" {
			t.Errorf("with %s, the pooler's next client finds %q", settings, left)
		}
	}
}

func TestAStoreFollowsAFailoverToAStandby(t *testing.T) {
	t.Parallel()
	primary := postgres.Start(t)
	direct := primary.Database(t)
	standby := primary.Standby(t)
	onStandby := strings.Replace(direct, primary.Address, standby.Address, 1)
	url := strings.Replace(direct, primary.Address, standby.Address+","+primary.Address, 1) + "&target_session_attrs=read-write"

	s, other := open(t, url), open(t, url)
	must(t, put(t.Context(), s, "before"))
	lead(t, s, "before")
	log := s.AuditLog(key)
	must(t, log.Append(called))
	if got := readOnlyKeys(t, url); got != "[before]" {
		t.Errorf("a read-only store finds %s", got)
	}
	written := postgres.Query(t, direct, `select pg_current_wal_flush_lsn()`)[0]
	eventually(t, "the standby to catch up", func() bool {
		return postgres.Query(t, onStandby, `select pg_last_wal_replay_lsn() >= '`+written+`'`)[0] == "t"
	})
	wantError(t, put(t.Context(), open(t, onStandby), "refused"), "target_session_attrs=read-write")

	primary.Stop()
	err := put(t.Context(), s, "refused")
	if wantError(t, err, "standby"); !errors.Is(err, ports.ErrUnreachable) {
		t.Errorf("without a primary, %v is no outage", err)
	}

	standby.Promote(t)
	before := revision(t, other, "t")
	lead(t, s, "after")
	must(t, log.Append(called))
	if revision(t, other, "t") == before {
		t.Error("a change went unnoticed")
	}
	if got := readOnlyKeys(t, url); got != "[after before]" || len(records(t, log)) != 2 {
		t.Errorf("the keys are %s, with %d audit records", got, len(records(t, log)))
	}
}
