package porttest

import (
	"reflect"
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
