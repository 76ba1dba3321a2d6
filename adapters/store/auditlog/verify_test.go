package auditlog

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/internal/chain"
)

// written returns the path of a closed log of the records 1 to n.
func written(t *testing.T, n int, rotateAt int64) string {
	l := open(t, newPath(t), rotateAt)
	add(t, l, 1, n)
	must(t, l.Close())
	return l.path
}

func lines(t *testing.T, path string) []string {
	return slices.Collect(strings.Lines(content(t, path)))
}

func rewrite(t *testing.T, path string, lines ...string) {
	must(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600))
}

// wantLasting checks the findings now, and again after more records have been appended.
func wantLasting(t *testing.T, path string, want ...string) {
	t.Helper()
	l := open(t, path, 0)
	wantFindings(t, l, want...)
	add(t, l, 100, 102)
	must(t, l.Close())
	wantFindings(t, l, want...)
}

func TestVerifyNamesTampering(t *testing.T) {
	foreign := lines(t, written(t, 6, 0))
	edit := func(line string) string { return strings.Replace(line, "agent0", "agent9", 1) }
	for name, c := range map[string]struct {
		change func(l []string) []string
		want   []string
	}{
		"nothing":        {func(l []string) []string { return l }, nil},
		"CRLF":           {func(l []string) []string { return []string{strings.ReplaceAll(strings.Join(l, ""), "\n", "\r\n")} }, nil},
		"edited":         {func(l []string) []string { l[1] = edit(l[1]); return l }, []string{"edited audit.jsonl:2 2-2"}},
		"last edited":    {func(l []string) []string { l[5] = edit(l[5]); return l }, []string{"edited audit.jsonl:6 6-6"}},
		"first removed":  {func(l []string) []string { return l[1:] }, []string{"removed audit.jsonl:1 1-1"}},
		"two removed":    {func(l []string) []string { return slices.Delete(l, 2, 4) }, []string{"removed audit.jsonl:3 3-4"}},
		"end cut":        {func(l []string) []string { return l[:4] }, []string{"removed audit.jsonl:5 5-6"}},
		"emptied":        {func([]string) []string { return nil }, []string{"removed audit.jsonl:1 1-6"}},
		"swapped":        {func(l []string) []string { l[2], l[3] = l[3], l[2]; return l }, []string{"reordered audit.jsonl:3 3-3"}},
		"repeated":       {func(l []string) []string { return slices.Insert(l, 4, l[1]) }, []string{"reordered audit.jsonl:5 2-2"}},
		"junk put in":    {func(l []string) []string { return slices.Insert(l, 2, "junk\n") }, []string{"edited audit.jsonl:3 3-3"}},
		"junk at end":    {func(l []string) []string { return append(l, "junk\n") }, []string{"edited audit.jsonl:7 7-7"}},
		"a tear feigned": {func(l []string) []string { l[5] = l[5][:40]; return l }, []string{"edited audit.jsonl:6 6-6"}},
		"a tear inside":  {func(l []string) []string { l[2] = l[2][:40] + "\n"; return l }, []string{"edited audit.jsonl:3 3-3"}},
		"a hole feigned": {func(l []string) []string { l[2] = "\x00\n"; return l }, []string{"edited audit.jsonl:3 3-3"}},
		"from another log": {
			func(l []string) []string { l[2] = foreign[2]; return l },
			[]string{"edited audit.jsonl:3 3-3", "edited audit.jsonl:4 4-4"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := written(t, 6, 0)
			rewrite(t, path, c.change(lines(t, path))...)
			wantLasting(t, path, c.want...)
		})
	}
}

func TestVerifyMissesNoChangedByte(t *testing.T) {
	l := open(t, written(t, 2, 0), 0)
	good := content(t, l.path)
	for i := range len(good) {
		rewrite(t, l.path, good[:i], string(good[i]^1), good[i+1:])
		if report, err := l.Verify(t.Context()); err != nil || report.Err() == nil {
			t.Fatalf("byte %d: %v, %v", i, report, err)
		}
	}
}

func TestVerifyNamesARemovedFile(t *testing.T) {
	for name, want := range map[string]string{
		"audit.000001.jsonl": "removed audit.000002.jsonl:1 1-2",
		"audit.000002.jsonl": "removed audit.000003.jsonl:1 3-4",
		"audit.jsonl":        "removed audit.000003.jsonl:3 7-8",
		"audit*.jsonl":       "removed audit.jsonl:1 1-8",
		"audit.jsonl.head":   "marker_lost audit.jsonl.head:1 9-9",
	} {
		l := open(t, written(t, 8, 300), 0)
		wantFindings(t, l)
		doomed, _ := filepath.Glob(filepath.Join(filepath.Dir(l.path), name))
		for _, path := range doomed {
			must(t, os.Remove(path))
		}
		wantFindings(t, l, want)
		add(t, l, 9, 9)
		if report, _ := l.Verify(t.Context()); report.Err() == nil {
			t.Errorf("a new record hid the loss of %s", name)
		}
	}
}

func TestARunningWriterNoticesItsHomeDeleted(t *testing.T) {
	l := open(t, newPath(t), 0)
	add(t, l, 1, 3)
	must(t, os.RemoveAll(filepath.Dir(l.path)))
	add(t, l, 4, 4)
	wantFindings(t, l, "removed audit.jsonl:1 1-3", "marker_lost audit.jsonl:1 4-4")
}

func TestAnotherKeyVerifiesNothing(t *testing.T) {
	l := New(written(t, 3, 0), func() ([]byte, error) { return make([]byte, 32), nil }, Options{})
	wantFindings(t, l, "edited audit.jsonl:1 1-3", "marker_lost audit.jsonl.head:1 1-1")
}

// crashed returns a log of six records, of which two were synced, and its lines.
func crashed(t *testing.T) (string, []string) {
	l := open(t, written(t, 2, 0), 0)
	marker := content(t, l.markerPath())
	add(t, l, 3, 6)
	must(t, l.Close())
	rewrite(t, l.markerPath(), marker)
	return l.path, lines(t, l.path)
}

func TestACrashIsNotTampering(t *testing.T) {
	zeros := strings.Repeat("\x00", 3*chain.MaxLine)
	for name, c := range map[string]struct {
		change func(l []string) []string
		want   []string
	}{
		"unsynced records lost": {func(l []string) []string { return l[:2] }, nil},
		"only the newline lost": {func(l []string) []string { l[5] = strings.TrimSpace(l[5]); return l }, nil},
		"torn while recovering": {func(l []string) []string { return append(l[:5], l[5][:30]+"\n", l[5][:9]) }, []string{"torn audit.jsonl:6 6-6"}},
		"zeros at the end":      {func(l []string) []string { return append(l[:3], zeros) }, []string{"torn audit.jsonl:4 4-4"}},
		"a hole":                {func(l []string) []string { return append(l[:2], l[2][:9], zeros, l[4][50:], l[5]) }, []string{"torn audit.jsonl:3 3-5"}},
	} {
		t.Run(name, func(t *testing.T) {
			path, whole := crashed(t)
			rewrite(t, path, c.change(whole)...)
			wantLasting(t, path, c.want...)
		})
	}
	for _, kept := range []int{1, 7, 8, 60, -len(`,"mac":""}`) - 32, -3, -2} {
		t.Run(fmt.Sprint("torn at ", kept), func(t *testing.T) {
			path, whole := crashed(t)
			rewrite(t, path, append(whole[:5], whole[5][:(len(whole[5])+kept)%len(whole[5])])...)
			wantLasting(t, path, "torn audit.jsonl:6 6-6")
		})
	}
}

func TestACrashInRotationBreaksNothing(t *testing.T) {
	path, _ := crashed(t)
	must(t, os.Rename(path, rotatedPath(path, 1)))
	wantLasting(t, path)
}

func TestAnUnsyncedEditIsStillAnEdit(t *testing.T) {
	path, whole := crashed(t)
	rewrite(t, path, append(whole[:5], strings.TrimSpace(strings.Replace(whole[5], "agent0", "x", 1)))...)
	wantLasting(t, path, "edited audit.jsonl:6 6-6")
}
