package auditlog

import (
	"context"
	"iter"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/store/audit"
)

func TestRecordsComeOldestFirstAcrossFiles(t *testing.T) {
	l := open(t, written(t, 9, 300), 0)
	rewrite(t, l.path, "junk\n", content(t, l.path), `{"seq":10,`)
	for _, c := range []struct {
		agent string
		last  int
		want  string
	}{
		{"", 0, "123456789"},
		{"", 1, "9"},
		{"", 4, "6789"},
		{"", 10, "123456789"},
		{"agent0", 0, "2468"},
		{"agent0", 3, "468"},
		{"nobody", 3, ""},
	} {
		var got strings.Builder
		for _, record := range records(t, l, audit.Filter{Agent: c.agent}, c.last) {
			got.WriteString(record.Tool)
		}
		if got.String() != c.want {
			t.Errorf("%+v: got %s", c, &got)
		}
	}
}

func TestFollowMissesAndRepeatsNothing(t *testing.T) {
	l := open(t, newPath(t), 700)
	add(t, l, 1, 3)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	next, stop := iter.Pull2(l.Follow(ctx, audit.Filter{Event: audit.ToolCalled}, 1))
	defer stop()
	want := func(from, to int) {
		for n := from; n <= to; n++ {
			if record, err, _ := next(); err != nil || record.Tool != strconv.Itoa(n) {
				t.Fatalf("got %v, %v; want %d", record, err, n)
			}
		}
	}
	want(3, 3)
	for _, span := range [][2]int{{4, 4}, {5, 6}, {7, 30}} { // no rotation, one, many
		add(t, l, span[0], span[1])
		want(span[0], span[1])
	}
	must(t, os.Remove(l.path))
	add(t, l, 31, 32)
	want(31, 32)
	cancel()
	if record, err, more := next(); more {
		t.Errorf("got %v, %v after the end", record, err)
	}
}
