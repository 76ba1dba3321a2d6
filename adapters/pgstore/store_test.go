package pgstore_test

import (
	"testing"

	"github.com/toolgate/toolgate/adapters/pgstore"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/fixtures/postgres"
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

func key() ([]byte, error) { return []byte("key"), nil }

func records(t *testing.T, log *pgstore.AuditLog) (all []audit.Record) {
	t.Helper()
	for record, err := range log.Records(t.Context(), audit.Filter{}, 0) {
		must(t, err)
		all = append(all, record)
	}
	return all
}

func TestContracts(t *testing.T) {
	t.Parallel()
	server := postgres.Start(t)
	porttest.Store(t, func(t *testing.T) ports.Store { return open(t, server.Database(t)) })
	porttest.Locks(t, func(t *testing.T) ports.Locks { return open(t, server.Database(t)) })
	porttest.AuditLog(t, func(t *testing.T) (ports.AuditLog, func() []audit.Record) {
		log := open(t, server.Database(t)).AuditLog(key)
		return log, func() []audit.Record { return records(t, log) }
	})
	porttest.AuditTrail(t, func(t *testing.T, key func() ([]byte, error)) porttest.Trail {
		return open(t, server.Database(t)).AuditLog(key)
	})
}
