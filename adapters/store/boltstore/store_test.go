package boltstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fresh(t testing.TB) *Store { return New(filepath.Join(t.TempDir(), "home", "toolgate.db")) }

// filled has an inline table and one of several pages.
func filled(t testing.TB) *Store {
	s := fresh(t)
	must(t, s.Update(t.Context(), func(tx ports.Tx) (err error) {
		for i := range 12 {
			err = errors.Join(err, tx.Put("t", fmt.Sprint("key", i), []byte(strings.Repeat("v", 500))))
		}
		return err
	}))
	_, err := porttest.Increment(t.Context(), s)
	must(t, err)
	return s
}

func readAll(tx ports.Tx) error {
	for key := range tx.Scan("t", "") {
		tx.Get("t", key)
	}
	tx.Get("counter", "n")
	return nil
}

func TestContract(t *testing.T) {
	porttest.Store(t, func(t *testing.T) ports.Store { return fresh(t) })
	porttest.Locks(t, func(t *testing.T) ports.Locks { return fresh(t) })
}

func TestReadingAMissingStoreCreatesNothing(t *testing.T) {
	s := fresh(t)
	must(t, s.View(t.Context(), readAll))
	_, err := s.Revision()
	must(t, err)
	if _, err := os.Stat(filepath.Dir(s.path)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the home: %v", err)
	}
}

func TestReadingLeavesTheRevision(t *testing.T) {
	s := filled(t)
	longAgo := time.Now().Add(-time.Hour)
	must(t, os.Chtimes(s.path, longAgo, longAgo))
	before, _ := s.Revision()
	must(t, s.View(t.Context(), readAll))
	if after, err := s.Revision(); after != before || err != nil {
		t.Errorf("revision %d became %d, %v", before, after, err)
	}
}

func TestATemporaryFileLeftByACrashIsIgnored(t *testing.T) {
	s := fresh(t)
	must(t, os.MkdirAll(filepath.Dir(s.path), 0o700))
	must(t, os.WriteFile(s.path+".new", []byte("half"), 0o644))
	_, err := porttest.Increment(t.Context(), s)
	must(t, err)
	info, err := os.Stat(s.path)
	must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

func BenchmarkView(b *testing.B) {
	s := filled(b)
	for b.Loop() {
		must(b, s.View(b.Context(), func(tx ports.Tx) error { tx.Get("t", "key1"); return nil }))
	}
}

func TestAScanBackCrossesPagesThatItsTransactionEmptied(t *testing.T) {
	const records = 600
	for _, kept := range []int{0, 100} { // at each end
		s := New(filepath.Join(t.TempDir(), "toolgate.db"))
		err := s.Update(t.Context(), func(tx ports.Tx) (err error) {
			for i := range records {
				err = errors.Join(err, tx.Put("t", fmt.Sprintf("%04d", i), make([]byte, 100)))
			}
			return err
		})
		seen := 0
		err = errors.Join(err, s.Update(t.Context(), func(tx ports.Tx) (err error) {
			for i := kept; i < records-kept; i++ {
				err = errors.Join(err, tx.Delete("t", fmt.Sprintf("%04d", i)))
			}
			for range tx.ScanBack("t", "", "") {
				seen++
			}
			return err
		}))
		if err != nil || seen != 2*kept {
			t.Errorf("saw %d of %d records, %v", seen, 2*kept, err)
		}
	}
}

func BenchmarkAWriteBesideRecords(b *testing.B) {
	for _, records := range []int{100, 100_000} {
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			s := New(filepath.Join(b.TempDir(), "toolgate.db"))
			err := s.Update(b.Context(), func(tx ports.Tx) (err error) {
				for i := 0; i < records && err == nil; i++ {
					err = tx.Put("t", fmt.Sprintf("%09d", i), make([]byte, 500))
				}
				return err
			})
			for b.Loop() {
				if err != nil {
					b.Fatal(err)
				}
				_, err = porttest.Increment(b.Context(), s)
			}
		})
	}
}
