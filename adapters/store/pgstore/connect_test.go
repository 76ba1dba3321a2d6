package pgstore_test

import (
	"context"
	"errors"
	"strings"
	"testing"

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

// attentive has heard of all that the others have written, which else takes a moment.
type attentive struct{ *pgstore.Store }

func (a attentive) Revision(parts ...string) (uint64, error) {
	for errors.Is(a.CatchUp(context.Background()), ports.ErrUnreachable) {
		continue // a loaded machine has delayed the beat
	}
	return a.Store.Revision(parts...)
}

func storedAgents(t *testing.T, url string) func() ports.Agents {
	home, keys := t.TempDir(), &memory.Keys{}
	return func() ports.Agents {
		s := attentive{open(t, url)}
		return tomlconfig.NewStoredAgents(home, vault.New(s, keys), s)
	}
}
