package pgstore_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers/postgres"
	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *pgstore.Store {
	t.Helper()
	s := pgstore.New(secret.New(url), pgstore.Options{})
	t.Cleanup(s.Close)
	return s
}

var called = audit.Record{Event: audit.ToolCalled}

func key() ([]byte, error) { return []byte("key"), nil }

func records(t *testing.T, log *pgstore.AuditLog) (all []audit.Record) {
	t.Helper()
	for record, err := range log.Records(t.Context(), audit.Filter{}, 0) {
		must(t, err)
		all = append(all, record)
	}
	return all
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), postgres.Password) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func put(ctx context.Context, s ports.Store, key string) error {
	return s.Update(ctx, func(tx ports.Tx) error { return tx.Put("t", key, nil) })
}

func keys(t *testing.T, s ports.Store) (all []string) {
	t.Helper()
	must(t, s.View(t.Context(), func(tx ports.Tx) error {
		for key := range tx.Scan("t", "") {
			all = append(all, key)
		}
		return nil
	}))
	return all
}

// TestPostgreSQL gives each subtest a database of its own in one cluster.
func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	server := postgres.Start(t)
	for name, test := range map[string]func(*testing.T, string){
		"the schema is made once, and updates run one at a time":   createsSchemaOnce,
		"a newer format is refused":                                refusesNewerFormat,
		"a read-only store creates nothing":                        readOnlyCreatesNothing,
		"scans page by count and size, and allow reads":            scansInPages,
		"a failed read is never a missing record":                  failsOnFailedRead,
		"no error holds the URL":                                   keepsURLSecret,
		"another process's change shows after catching up":         seesOtherProcessesChanges,
		"a frozen connection is noticed, and missed changes count": noticesFrozenConnection,
		"a frozen process loses its locks and cannot commit":       frozenLeaderLosesLock,
		"a slow update keeps its lock":                             keepsSlowUpdate,
		"waiting for locks takes no connection":                    waitsWithoutConnections,
		"a run is alive everywhere until its launcher is not":      knowsLiveRuns,
		"a watch reads again only for its own owner":               watchesByOwner,
		"a refusal names neither user nor database":                hidesRefusals,
		"PgBouncer in session mode works":                          worksThroughSessionPooler,
		"PgBouncer in any other mode is refused by name":           refusesTransactionPooler,
		"a log is imported while others write":                     importsWhileOthersWrite,
		"processes write one audit chain":                          oneChain,
		"a change to the audit log stays visible":                  showsTampering,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.Database(t))
		})
	}
	porttest.Store(t, func(t *testing.T) ports.Store { return open(t, server.Database(t)) })
	porttest.Agents(t, func(t *testing.T) func() ports.Agents { return storedAgents(t, server.Database(t)) })
	porttest.Locks(t, func(t *testing.T) ports.Locks { return open(t, server.Database(t)) })
	porttest.AuditLog(t, func(t *testing.T) (ports.AuditLog, func() []audit.Record) {
		log := open(t, server.Database(t)).AuditLog(key)
		return log, func() []audit.Record { return records(t, log) }
	})
	porttest.AuditTrail(t, func(t *testing.T, key func() ([]byte, error)) porttest.Trail {
		return open(t, server.Database(t)).AuditLog(key)
	})
}
