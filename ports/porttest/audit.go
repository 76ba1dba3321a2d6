package porttest

import (
	"bytes"
	"errors"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/ports"
)

// AuditLog tests the promises of [ports.AuditLog]; open returns an empty one
// and a way to read it.
func AuditLog(t *testing.T, open func(*testing.T) (ports.AuditLog, func() []audit.Record)) {
	t.Run("every member is kept and the time is the log's", func(t *testing.T) {
		log, read := open(t)
		want := audit.Record{Time: time.Unix(1, 0)}
		for field, value := range reflect.ValueOf(&want).Elem().Fields() {
			if field.Name != "Time" {
				value.SetString("the " + field.Name)
			}
		}
		must(t, log.Append())
		must(t, log.Append(want))
		got := read()
		if len(got) != 1 || time.Since(got[0].Time).Abs() > time.Hour {
			t.Fatalf("got %v", got)
		}
		want.Time = got[0].Time
		if diff := cmp.Diff(want, got[0]); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("the records of one call stay together", func(t *testing.T) {
		log, read := open(t)
		const writers = 20
		var group sync.WaitGroup
		for i := range writers {
			group.Go(func() {
				agent := strconv.Itoa(i)
				if err := log.Append(audit.Record{Event: audit.ToolCalled, Agent: agent}, audit.Record{Event: audit.ToolRefused, Agent: agent}); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		got := read()
		if len(got) != 2*writers {
			t.Fatalf("got %d records", len(got))
		}
		for i := 0; i < len(got); i += 2 {
			if got[i].Agent != got[i+1].Agent || got[i].Event != audit.ToolCalled {
				t.Errorf("%v came before %v", got[i], got[i+1])
			}
		}
	})
}

// Trail is an audit log that can be read, exported and imported.
type Trail interface {
	ports.AuditTrail
	ports.AuditArchive
}

// AuditTrail tests the promises of [ports.AuditTrail] and [ports.AuditArchive].
// open returns an empty log that asks key for its key.
func AuditTrail(t *testing.T, open func(t *testing.T, key func() ([]byte, error)) Trail) {
	keyed := func(t *testing.T, key *string) Trail {
		return open(t, func() ([]byte, error) { return []byte(*key), nil })
	}
	t.Run("a filter and a count select, oldest first", func(t *testing.T) {
		log := keyed(t, new("key"))
		wantIntact(t, log, 0)
		for i := range 100 {
			must(t, log.Append(audit.Record{Event: audit.ToolCalled, Tool: []string{"é\"", "é\"x"}[i%2], Detail: strconv.Itoa(i)}))
		}
		for last, want := range map[int][]string{1: {"98"}, 3: {"94", "96", "98"}} {
			if diff := cmp.Diff(want, details(t, log, audit.Filter{Tool: "é\""}, last)); diff != "" {
				t.Error(diff)
			}
		}
		for _, last := range []int{0, 50, 51} {
			if got := details(t, log, audit.Filter{Tool: "é\"x"}, last); len(got) != 50 || got[0] != "1" || got[49] != "99" {
				t.Errorf("the last %d are %q", last, got)
			}
		}
		wantIntact(t, log, 100)
	})
	t.Run("a writer continues from the end of an imported log, with its key", func(t *testing.T) {
		key := "old"
		from, to := keyed(t, new("new")), keyed(t, &key)
		must(t, from.Append(audit.Record{Detail: "a"}, audit.Record{Detail: "b"}))
		for range 5 {
			must(t, to.Append(audit.Record{Detail: "replaced"}))
		}
		key = "new"
		moved := export(t, from)
		for range 2 {
			must(t, to.Import(t.Context(), yielding(moved, nil)))
		}
		if diff := cmp.Diff(moved, export(t, to)); diff != "" {
			t.Error(diff)
		}
		must(t, to.Append(audit.Record{Detail: "c"}))
		if diff := cmp.Diff([]string{"a", "b", "c"}, details(t, to, audit.Filter{}, 0)); diff != "" {
			t.Error(diff)
		}
		wantIntact(t, to, 3)
	})
	t.Run("a failed import changes nothing, and an empty one empties the log", func(t *testing.T) {
		log, cut := keyed(t, new("key")), errors.New("cut short")
		empty := export(t, log)
		must(t, log.Append(audit.Record{}))
		if err := log.Import(t.Context(), yielding([][]byte{nil, []byte("line")}, cut)); !errors.Is(err, cut) {
			t.Errorf("got %v", err)
		}
		wantIntact(t, log, 1)
		must(t, log.Import(t.Context(), yielding(empty, nil)))
		wantIntact(t, log, 0)
		must(t, log.Append(audit.Record{}))
		wantIntact(t, log, 1)
	})
}

func wantIntact(t *testing.T, log Trail, records int) {
	t.Helper()
	report, err := log.Verify(t.Context())
	if err != nil || report.Records != records || len(report.Findings) > 0 {
		t.Errorf("got %+v, %v; want %d intact records", report, err, records)
	}
}

func details(t *testing.T, log Trail, filter audit.Filter, last int) (all []string) {
	t.Helper()
	for record, err := range log.Records(t.Context(), filter, last) {
		must(t, err)
		all = append(all, record.Detail)
	}
	return all
}

func export(t *testing.T, log Trail) (pieces [][]byte) {
	t.Helper()
	for piece, err := range log.Export(t.Context()) {
		must(t, err)
		pieces = append(pieces, bytes.Clone(piece))
	}
	return pieces
}

func yielding(pieces [][]byte, failure error) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		stopped := slices.ContainsFunc(pieces, func(piece []byte) bool { return !yield(piece, nil) })
		if !stopped && failure != nil {
			yield(nil, failure)
		}
	}
}
