//go:build unix

package auditlog

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/peers/child"
)

func TestMain(m *testing.M) {
	child.Main(m, child.Roles{"append": appendMany, "fill": appendToFullDisk})
}

func appendMany(args []string) error {
	l := New(args[0], testKey, Options{RotateAt: 64 << 10})
	times, _ := strconv.Atoi(args[2])
	for n := range times {
		record := audit.Record{Event: audit.ToolCalled, Agent: args[1], Tool: strconv.Itoa(n)}
		if err := l.Append(slices.Repeat([]audit.Record{record}, 5)...); err != nil {
			return err
		}
		fmt.Println(n)
	}
	return l.Close()
}

func appendToFullDisk(args []string) error {
	l := New(args[0], testKey, Options{})
	info, err := os.Stat(l.path)
	if err != nil {
		return err
	}
	free, err := child.FillDisk(uint64(info.Size()) + 50)
	if err != nil {
		return err
	}
	for range 2 {
		if err := l.Append(call(0)); !errors.Is(err, syscall.EFBIG) {
			return errors.Join(errors.New("want a full disk"), err)
		}
	}
	return errors.Join(free(), l.Append(call(3)), l.Close())
}

func TestProcessesShareOneChainWhileItIsVerified(t *testing.T) {
	l := open(t, newPath(t), 0)
	var writers []*child.Process
	for i := range 6 {
		writers = append(writers, child.Start(t, "append", l.path, strconv.Itoa(i), "100"))
	}
	for _, writer := range writers {
		writer.Line()
		wantFindings(t, l)
	}
	for _, writer := range writers {
		writer.Wait()
	}
	wantFindings(t, l)
	counts := map[string]int{}
	all := records(t, l, audit.Filter{}, 0)
	for i, record := range all {
		if record.Tool != strconv.Itoa(counts[record.Agent]/5) || record.Agent != all[i-i%5].Agent {
			t.Fatalf("record %d is out of place: %v", i, record)
		}
		counts[record.Agent]++
	}
	if len(all) != 6*100*5 {
		t.Errorf("got %d records", len(all))
	}
}

func TestAKillLosesNothingAcknowledgedAndIsNoTampering(t *testing.T) {
	l := open(t, newPath(t), 0)
	acknowledged := map[string]int{}
	for round := range 20 {
		agent := strconv.Itoa(round)
		writer := child.Start(t, "append", l.path, agent, "500")
		writer.Line()
		time.Sleep(time.Duration(round) * 50 * time.Microsecond)
		acknowledged[agent] = 5 * (1 + len(writer.Kill()))
	}
	report, err := l.Verify(t.Context())
	must(t, errors.Join(err, report.Err()))
	for _, record := range records(t, l, audit.Filter{}, 0) {
		acknowledged[record.Agent]--
	}
	for agent, lost := range acknowledged {
		if lost > 0 {
			t.Errorf("round %s lost %d records", agent, lost)
		}
	}
}

func TestAFullDiskFailsUntilFreedAndLeavesNoHalfLine(t *testing.T) {
	l := open(t, written(t, 2, 0), 0)
	child.Start(t, "fill", l.path).Wait()
	wantFindings(t, l)
	if got := lines(t, l.path); len(got) != 3 {
		t.Errorf("got %q", got)
	}
}
