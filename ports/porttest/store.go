// Package porttest has a contract suite for each port, which its fakes and its
// adapters all pass.
package porttest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/ports"
)

// Store tests the promises of [ports.Store]; open returns an empty one.
func Store(t *testing.T, open func(*testing.T) ports.Store) {
	for name, promise := range map[string]func(*testing.T, ports.Store){
		"a new store has empty tables":            storeStartsEmpty,
		"values come back as they were put":       storeKeepsValues,
		"a scan is ordered and keeps to a prefix": storeScans,
		"a scan back starts before a key":         storeScansBack,
		"tables are listed":                       storeListsTables,
		"a revision ignores other tables":         storeRevisionIsPerTable,
		"a failed update changes nothing":         storeRollsBack,
		"a caller's panic is its own":             storePassesPanics,
		"a view cannot write":                     storeViewsOnly,
		"updates take effect one after another":   storeSerializes,
		"every change gives another revision":     storeChangesRevision,
		"an ended context starts no transaction":  storeRespectsContext,
	} {
		t.Run(name, func(t *testing.T) { promise(t, open(t)) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, s ports.Store, keys ...string) {
	t.Helper()
	must(t, s.Update(t.Context(), func(tx ports.Tx) (err error) {
		for _, key := range keys {
			err = errors.Join(err, tx.Put("t", key, []byte("of "+key)))
		}
		return err
	}))
}

func wantKeys(t *testing.T, s ports.Store, prefix string, want ...string) {
	t.Helper()
	var got []string
	must(t, s.View(t.Context(), func(tx ports.Tx) error {
		for key, value := range tx.Scan("t", prefix) {
			if got = append(got, key); string(value) != "of "+key {
				t.Errorf("%s holds %q", key, value)
			}
		}
		return nil
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("keys under %q (-want +got):\n%s", prefix, diff)
	}
}

func storeStartsEmpty(t *testing.T, s ports.Store) {
	wantKeys(t, s, "")
	must(t, s.Update(t.Context(), func(tx ports.Tx) error {
		if value := tx.Get("t", "a"); value != nil {
			t.Errorf("got %q", value)
		}
		return tx.Delete("t", "a")
	}))
}

func storeKeepsValues(t *testing.T, s ports.Store) {
	values := map[string][]byte{"empty": {}, "binary": {0, 255, '\n'}, "large": bytes.Repeat([]byte("x"), 1<<20)}
	check := func(tx ports.Tx) error {
		for key, want := range values {
			if got := tx.Get("t", key); got == nil || !bytes.Equal(got, want) || tx.Get("other", key) != nil {
				return errors.New(key + " did not come back from its own table alone")
			}
		}
		return nil
	}
	must(t, s.Update(t.Context(), func(tx ports.Tx) error {
		for key, value := range values {
			reused := bytes.Clone(value)
			must(t, tx.Put("t", key, reused))
			clear(reused)
		}
		return check(tx)
	}))
	must(t, s.View(t.Context(), check))
}

func storeScans(t *testing.T, s ports.Store) {
	put(t, s, "b/2", "a/1", "b/10", "b", "b0", "b/gone")
	must(t, s.Update(t.Context(), func(tx ports.Tx) error {
		for range tx.Scan("t", "") {
			break
		}
		return tx.Delete("t", "b/gone")
	}))
	wantKeys(t, s, "b/", "b/10", "b/2")
	wantKeys(t, s, "", "a/1", "b", "b/10", "b/2", "b0")
	wantKeys(t, s, "c")
}

func storeRollsBack(t *testing.T, s ports.Store) {
	refusal := errors.New("no")
	fail := func() {
		err := s.Update(t.Context(), func(tx ports.Tx) error {
			return errors.Join(tx.Put("t", "new", nil), tx.Delete("t", "old"), refusal)
		})
		if !errors.Is(err, refusal) {
			t.Errorf("got %v, want the caller's error", err)
		}
	}
	fail()
	put(t, s, "old")
	fail()
	wantKeys(t, s, "", "old")
}

func storePassesPanics(t *testing.T, s ports.Store) {
	put(t, s, "old")
	defer func() {
		if got := recover(); got != "mine" {
			t.Errorf("recovered %v", got)
		}
		wantKeys(t, s, "", "old")
	}()
	must(t, s.Update(t.Context(), func(tx ports.Tx) error {
		must(t, tx.Put("t", "new", nil))
		for range tx.Scan("t", "") {
			panic("mine")
		}
		return nil
	}))
}

func storeViewsOnly(t *testing.T, s ports.Store) {
	for range 2 {
		must(t, s.View(t.Context(), func(tx ports.Tx) error {
			if tx.Put("t", "new", nil) == nil || tx.Delete("t", "old") == nil {
				t.Error("a view wrote")
			}
			return nil
		}))
		put(t, s, "old")
	}
	wantKeys(t, s, "", "old")
}

// Increment adds one to a counter in a store and returns the sum.
func Increment(ctx context.Context, s ports.Store) (n int, err error) {
	err = s.Update(ctx, func(tx ports.Tx) error {
		n, _ = strconv.Atoi(string(tx.Get("counter", "n")))
		n++
		return tx.Put("counter", "n", []byte(strconv.Itoa(n)))
	})
	return n, err
}

func storeSerializes(t *testing.T, s ports.Store) {
	const writers = 20
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			if _, err := Increment(t.Context(), s); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if n, err := Increment(t.Context(), s); n != writers+1 {
		t.Errorf("counted %d, %v", n, err)
	}
}

func storeChangesRevision(t *testing.T, s ports.Store) {
	seen := map[uint64]bool{}
	for range 20 {
		revision, err := s.Revision()
		must(t, err)
		if seen[revision] {
			t.Fatalf("revision %d came again after a change", revision)
		}
		seen[revision] = true
		_, err = Increment(t.Context(), s)
		must(t, err)
	}
}

func storeRespectsContext(t *testing.T, s ports.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	work := func(ports.Tx) error { return errors.New("it ran") }
	for _, err := range []error{s.View(ctx, work), s.Update(ctx, work)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

func storeScansBack(t *testing.T, s ports.Store) {
	put(t, s, "b/2", "a/1", "b/10", "b", "b0", "b/é")
	for _, tt := range []struct {
		prefix, before string
		want           []string
	}{
		{"b/", "", []string{"b/é", "b/2", "b/10"}},
		{"b/", "b/2", []string{"b/10"}},
		{"b/", "z", []string{"b/é", "b/2", "b/10"}},
		{"b/", "b/10", nil},
		{"", "b/", []string{"b", "a/1"}},
		{"b0", "", []string{"b0"}},
		{"c", "", nil},
	} {
		var got []string
		must(t, s.View(t.Context(), func(tx ports.Tx) error {
			for key := range tx.ScanBack("t", tt.prefix, tt.before) {
				got = append(got, key)
			}
			return nil
		}))
		if !slices.Equal(got, tt.want) {
			t.Errorf("under %q before %q: got %q, want %q", tt.prefix, tt.before, got, tt.want)
		}
	}
}

func storeListsTables(t *testing.T, s ports.Store) {
	put(t, s, "a")
	_, err := Increment(t.Context(), s)
	must(t, err)
	must(t, s.View(t.Context(), func(tx ports.Tx) error {
		if got := tx.Tables(); !slices.Equal(got, []string{"counter", "t"}) {
			t.Errorf("got %q", got)
		}
		return nil
	}))
}

func storeRevisionIsPerTable(t *testing.T, s ports.Store) {
	revision := func(tables ...string) uint64 {
		t.Helper()
		n, err := s.Revision(tables...)
		must(t, err)
		return n
	}
	put(t, s, "a")
	quiet, busy, part := revision("t"), revision("t", "counter"), revision(ports.Partition("t", "a"))
	_, err := Increment(t.Context(), s)
	must(t, err)
	if revision("t") != quiet || revision("t", "counter") == busy {
		t.Error("a revision did not follow its own tables alone")
	}
	must(t, s.Update(t.Context(), func(tx ports.Tx) error { return tx.Delete("t", "a") }))
	if revision("t") == quiet || revision(ports.Partition("t", "a")) == part {
		t.Error("a deletion went unnoticed")
	}
}
