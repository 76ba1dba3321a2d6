package auditlog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testKey() ([]byte, error) { return bytes.Repeat([]byte{7}, 32), nil }

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "home", "audit.jsonl") }

func open(t testing.TB, path string, rotateAt int64) *Log {
	l := New(path, testKey, Options{RotateAt: rotateAt})
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func call(n int) audit.Record {
	return audit.Record{Event: audit.ToolCalled, Agent: "agent" + strconv.Itoa(n%2), Tool: strconv.Itoa(n)}
}

func add(t *testing.T, l *Log, from, to int) {
	t.Helper()
	for n := from; n <= to; n++ {
		must(t, l.Append(call(n)))
	}
}

func records(t *testing.T, l *Log, filter audit.Filter, last int) (all []audit.Record) {
	t.Helper()
	for record, err := range l.Records(t.Context(), filter, last) {
		must(t, err)
		all = append(all, record)
	}
	return all
}

func content(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// wantFindings takes them as "flaw file:line seq-through".
func wantFindings(t *testing.T, l *Log, want ...string) {
	t.Helper()
	report, err := l.Verify(t.Context())
	must(t, err)
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprintf("%s %s:%d %d-%d", f.Flaw, filepath.Base(f.File), f.Line, f.Seq, f.Through))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
}

func TestContract(t *testing.T) {
	porttest.AuditLog(t, func(t *testing.T) (ports.AuditLog, func() []audit.Record) {
		l := open(t, newPath(t), 1000)
		return l, func() []audit.Record { return records(t, l, audit.Filter{}, 0) }
	})
}

func TestAnUnusedLogTouchesNothing(t *testing.T) {
	l := New(newPath(t), func() ([]byte, error) { return nil, errors.New("the key was asked for") }, Options{})
	wantFindings(t, l)
	records(t, l, audit.Filter{}, 3)
	must(t, l.Close())
	if _, err := os.Stat(filepath.Dir(l.path)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the home: %v", err)
	}
	if err := l.Append(call(1)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestAnAgentsTextStaysBoundedText(t *testing.T) {
	limit := strings.Repeat("x", chain.MaxField)
	for tool, want := range map[string]string{
		limit:                         limit,
		limit + "y":                   limit + "…",
		limit[1:] + "é":               limit[1:] + "…",
		"a\xffb":                      "a\ufffdb",
		"größe 😀":                     "größe 😀",
		"\x1b[2J\x00\u202e\U000e0041": "\x1b[2J\x00\u202e\U000e0041",
		"\"}\n" + `,"event":"audit_log_marker_lost"\`: "\"}\n" + `,"event":"audit_log_marker_lost"\`,
	} {
		l := open(t, newPath(t), 0)
		must(t, l.Append(audit.Record{Event: audit.ToolCalled, Tool: tool}))
		if got := records(t, l, audit.Filter{}, 0); len(got) != 1 || got[0].Tool != want {
			t.Errorf("%q came back as %q", tool, got)
		}
		if line := strings.TrimSuffix(content(t, l.path), "\n"); strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("unprintable: %q", line)
		}
		wantFindings(t, l)
	}
}

func TestTheLongestRecordIsReadBothWays(t *testing.T) {
	path, x := newPath(t), strings.Repeat("\x01", 2*chain.MaxField)
	for range 5 {
		must(t, open(t, path, 0).Append(audit.Record{Event: audit.Event(x), Agent: x, Server: x, Tool: x, Method: x, Effect: x, Verdict: x, Rule: x, Host: x, Auth: x, By: x, Detail: x}))
	}
	l := open(t, path, 0)
	wantFindings(t, l)
	if got := len(records(t, l, audit.Filter{}, 4)); got != 4 {
		t.Errorf("got %d records", got)
	}
}

func TestAPathThatIsNoFileFailsUntilMended(t *testing.T) {
	for name, occupy := range map[string]func(string) error{
		"is a directory":     func(path string) error { return os.Mkdir(path, 0o700) },
		"not a regular file": func(path string) error { return os.Symlink(os.DevNull, path) },
	} {
		l := open(t, newPath(t), 0)
		add(t, l, 1, 2)
		must(t, os.Rename(l.path, l.path+".away"))
		must(t, occupy(l.path))
		for range 2 {
			if err := l.Append(call(3)); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("got %v, want %s", err, name)
			}
		}
		must(t, os.Remove(l.path))
		must(t, os.Rename(l.path+".away", l.path))
		add(t, l, 3, 3)
		wantFindings(t, l)
	}
}

func TestAMissingKeyFailsUntilMended(t *testing.T) {
	l, lost := open(t, newPath(t), 0), errors.New("lost")
	l.key = func() ([]byte, error) { return nil, lost }
	if err := l.Append(call(1)); !errors.Is(err, lost) {
		t.Errorf("got %v", err)
	}
	l.key = testKey
	add(t, l, 1, 1)
}

func TestSyncsAreCoalescedAndAFailedOneStopsAppends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			syncs  atomic.Int32
			broken atomic.Bool
		)
		l, failure := open(t, newPath(t), 0), errors.New("input/output error")
		l.fsync = func(*os.File) error {
			if syncs.Add(1); broken.Load() {
				return failure
			}
			return nil
		}
		add(t, l, 1, 50)
		early := syncs.Load()
		time.Sleep(time.Minute)
		if early != 0 || syncs.Load() != 1 {
			t.Errorf("%d syncs on the call path, %d in all", early, syncs.Load())
		}

		broken.Store(true)
		add(t, l, 51, 51)
		time.Sleep(time.Minute)
		for range 3 {
			if err := l.Append(call(52)); !errors.Is(err, failure) {
				t.Errorf("got %v", err)
			}
		}
		broken.Store(false)
		add(t, l, 52, 52)
		wantFindings(t, l)
		broken.Store(true)
		if err := l.Close(); !errors.Is(err, failure) {
			t.Errorf("Close returned %v", err)
		}
	})
}

func TestAStuckHolderTimesOut(t *testing.T) {
	l := open(t, newPath(t), 0)
	add(t, l, 1, 1)
	l.sync()
	holder, err := openHandle(l.path, os.O_RDONLY)
	must(t, err)
	_, err = files.TryLock(holder.File)
	must(t, err)
	l.lockTimeout = 10 * time.Millisecond
	if err := l.Append(call(2)); !errors.Is(err, errBusy) {
		t.Errorf("got %v", err)
	}
	holder.release()
	add(t, l, 2, 2)
}

func BenchmarkAppend(b *testing.B) {
	record := audit.Record{Event: audit.ToolCalled, Agent: "default", Server: "github", Tool: "create_issue", Effect: "modify", Verdict: "allow"}
	for _, n := range []int{1, 32} {
		b.Run(fmt.Sprint(n, " records"), func(b *testing.B) {
			l, batch := open(b, newPath(b), 0), slices.Repeat([]audit.Record{record}, n)
			b.ReportAllocs()
			for b.Loop() {
				if err := l.Append(batch...); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestTrailContract(t *testing.T) {
	porttest.AuditTrail(t, func(t *testing.T, key func() ([]byte, error)) porttest.Trail {
		l := New(newPath(t), key, Options{RotateAt: 500})
		t.Cleanup(func() { must(t, l.Close()) })
		return l
	})
}
