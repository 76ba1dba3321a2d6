package pgstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers/postgres"
	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

const endSessions = `select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database() and application_name = 'toolgate'`

func createsSchemaOnce(t *testing.T, url string) {
	var group sync.WaitGroup
	for range 6 {
		group.Go(func() {
			s := open(t, url)
			for range 5 {
				if _, err := porttest.Increment(t.Context(), s); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if n, err := porttest.Increment(t.Context(), open(t, url)); n != 31 {
		t.Errorf("counted %d, %v", n, err)
	}
}

func refusesNewerFormat(t *testing.T, url string) {
	must(t, put(t.Context(), open(t, url), "a"))
	postgres.Query(t, url, `update toolgate.format set version = 2; drop table toolgate.records`)
	s := open(t, url)
	wantError(t, put(t.Context(), s, "b"), "format 2, from a newer Toolgate")
	_, err := s.Revision()
	wantError(t, err, "format 2")
}

func readOnlyCreatesNothing(t *testing.T, url string) {
	s := pgstore.New(secret.New(url), pgstore.Options{ReadOnly: true})
	defer s.Close()
	report, err := s.AuditLog(key).Verify(t.Context())
	must(t, err)
	wantError(t, put(t.Context(), s, "a"), "reading only")
	if keys(t, s) != nil || report.Records > 0 || postgres.Query(t, url, `select 1 from pg_namespace where nspname = 'toolgate'`) != nil {
		t.Error("it found or made something")
	}
	must(t, put(t.Context(), open(t, url), "a"))
	if len(keys(t, s)) != 1 {
		t.Error("it does not see what was made since")
	}
}

func scansInPages(t *testing.T, url string) {
	s, want := open(t, url), []string{"B", "Z", "a", "a\x00", "a b", "a-b", "ab", "é", strings.Repeat("é", 1023) + "x"}
	for i := range 1500 {
		want = append(want, fmt.Sprint("n", i))
	}
	slices.Sort(want)
	must(t, s.Update(t.Context(), func(tx ports.Tx) (err error) {
		wantError(t, tx.Put("t", strings.Repeat("é", 1024), nil), "1 to 2047 bytes")
		for i, key := range want {
			value := []byte(key)
			if i < 5 {
				value = bytes.Repeat(value, 600<<10)
			}
			err = errors.Join(err, tx.Put("t", key, value))
		}
		return err
	}))
	var backward []string
	must(t, s.View(t.Context(), func(tx ports.Tx) error {
		for key, value := range tx.ScanBack("t", "", "") {
			if backward = append(backward, key); len(backward)%100 == 0 && !bytes.Equal(value, tx.Get("t", key)) {
				t.Errorf("%s differs when read during a scan", key)
			}
		}
		return nil
	}))
	slices.Reverse(backward)
	if diff := cmp.Diff(want, keys(t, s)) + cmp.Diff(want, backward); diff != "" {
		t.Error(diff)
	}
}

func failsOnFailedRead(t *testing.T, url string) {
	s := open(t, url)
	must(t, put(t.Context(), s, "fingerprint"))
	work := func(tx ports.Tx) error {
		_ = tx.Put("t", "lost", nil) // a view refuses
		postgres.Query(t, url, endSessions)
		tx.Get("t", "fingerprint")
		t.Error("the work went on")
		return nil
	}
	wantError(t, s.View(t.Context(), work), "cannot be reached")
	wantError(t, s.Update(t.Context(), work), "cannot be reached")
	keys(t, s)
	postgres.Query(t, url, endSessions) // an idle connection that has died costs nobody an error
	if got := keys(t, s); len(got) != 1 {
		t.Errorf("the store holds %q", got)
	}
}

func keepsURLSecret(t *testing.T, url string) {
	const hush = "hush7Qx9"
	with := func(password string) string { return strings.Replace(url, postgres.Password, password, 1) }
	for address, want := range map[string]string{
		with(hush):                             "refused the user or the password",
		with("a@" + hush):                      "write @ as %40",
		with("1/" + hush):                      "write @ as %40",
		with("1?" + hush):                      "write @ as %40",
		with("%" + hush):                       "write % in a password as %25",
		"password=" + hush:                     "must have the form",
		url + "x" + hush:                       "cannot be used",
		"mysql://u:" + hush:                    "must have the form",
		strings.Replace(url, "?", hush+"?", 1): "does not exist",
		strings.Replace(url, "=disable", "=require", 1): "offers no TLS",
	} {
		err := put(t.Context(), open(t, address), "a")
		if wantError(t, err, want); strings.Contains(fmt.Sprintf("%+v", err), hush) {
			t.Errorf("%v holds a piece of the URL", err)
		}
	}
}

func TestSecretFilesNameWhatOpensTheDatabase(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PGPASSFILE", "/etc/passes")
	got := pgstore.SecretFiles(secret.New("postgres://u@/db?host=" + home + "&port=7&servicefile=/etc/a+b%20c"))
	for _, want := range []string{filepath.Join(home, ".pgpass"), "/etc/passes", "/etc/a+b c", filepath.Join(home, ".s.PGSQL.7")} {
		if !slices.Contains(got, want) {
			t.Errorf("%s is not among %q", want, got)
		}
	}
}

// BenchmarkUpdate reads and writes one record. Updates take turns, so this is a whole fleet's rate.
func BenchmarkUpdate(b *testing.B) {
	s := pgstore.New(secret.New(postgres.Start(b, "fsync=on").Database(b)), pgstore.Options{})
	defer s.Close()
	for b.Loop() {
		if _, err := porttest.Increment(b.Context(), s); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "updates/s")
}
