package pgstore_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/fixtures/peers/postgres"
	"github.com/toolgate/toolgate/ports"
)

func TestTLSIsUsedAndVerified(t *testing.T) {
	t.Parallel()
	server := postgres.Start(t)
	plain := server.Database(t)
	trusting := func(root string) string {
		return strings.Replace(plain, "=disable", "=verify-full&sslrootcert="+root, 1)
	}
	earlier, root := server.OfferTLS(t), server.OfferTLS(t)

	s := open(t, trusting(root))
	eventually(t, "the certificate to be served", func() bool { return put(t.Context(), s, "a") == nil })
	revision(t, s, "t")
	must(t, s.AuditLog(key).Append(called))
	ours := postgres.Query(t, plain, `select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'toolgate'`)
	if len(ours) != 1 || ours[0] != "t" {
		t.Errorf("the connections' use of TLS is %q", ours)
	}
	wantError(t, put(t.Context(), open(t, trusting(earlier)), "b"), "not trusted")
	wantError(t, put(t.Context(), open(t, strings.Replace(trusting(root), "127.0.0.1", "localhost", 1)), "b"), "not trusted for that host")
}

func hidesRefusals(t *testing.T, url string) {
	wantError(t, put(t.Context(), open(t, url+"&role=fleet"), "a"), "refused the connection (SQLSTATE")
	postgres.Query(t, url, `do $$ begin execute format('alter database %I connection limit 0', current_database()); end $$`)
	if err := put(t.Context(), open(t, url), "a"); !errors.Is(err, ports.ErrUnreachable) || strings.Contains(err.Error(), "fleet") {
		t.Errorf("a full database gave %v", err)
	}
}

// caughtUp is a store whose revisions include all finished updates, which otherwise takes a
// moment.
type caughtUp struct{ *pgstore.Store }

func (a caughtUp) Revision(parts ...string) (uint64, error) {
	for errors.Is(a.CatchUp(context.Background()), ports.ErrUnreachable) {
		continue // a loaded machine has delayed the heartbeat
	}
	return a.Store.Revision(parts...)
}

func storedAgents(t *testing.T, url string) func() ports.Agents {
	home, keys := t.TempDir(), &memory.Keys{}
	return func() ports.Agents {
		s := caughtUp{open(t, url)}
		return tomlconfig.NewStoredAgents(home, vault.New(s, keys), s)
	}
}

func TestConnectingToASilentDatabaseTimesOut(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	began := time.Now()
	err = put(t.Context(), open(t, "postgres://toolgate@"+silent.Addr().String()+"/toolgate?sslmode=disable"), "key")
	if !errors.Is(err, ports.ErrUnreachable) || time.Since(began) < 5*time.Second {
		t.Errorf("got %v after %v", err, time.Since(began))
	}
}

func TestNoLockIsTakenFor2SecondsAfterAReconnection(t *testing.T) {
	t.Parallel()
	url := postgres.Start(t).Database(t)
	s := open(t, url)
	lock := func() bool {
		unlock, err := s.Lock(t.Context(), "name")
		if err == nil {
			unlock()
		}
		return err == nil
	}
	eventually(t, "a lock", lock)
	began := time.Now()
	postgres.Query(t, url, `select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database() and application_name = 'toolgate'`)
	eventually(t, "a lock after the reconnection", lock)
	if waited := time.Since(began); waited < 2*time.Second {
		t.Errorf("a lock was taken after %v", waited)
	}
}
