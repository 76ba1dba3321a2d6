package gate

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func TestALimitHoldsInEveryWindowAndTheWaitIsExact(t *testing.T) {
	var m Meter
	for _, step := range []struct {
		at   time.Duration
		want exceededLimit
	}{
		{at: 0},
		{at: 59 * time.Second},
		{at: 59 * time.Second},
		{at: 59*time.Second + time.Millisecond, want: exceededLimit{calls: 2, per: "second", wait: 999 * time.Millisecond}},
		{at: time.Minute},
		{at: 61 * time.Second, want: exceededLimit{calls: 3, per: "minute", wait: 58 * time.Second}},
		{at: 119*time.Second - 1, want: exceededLimit{calls: 3, per: "minute", wait: 1}},
		{at: 119 * time.Second},
		{at: 119 * time.Second, want: exceededLimit{calls: 5, per: "hour", wait: time.Hour - 119*time.Second}},
		{at: time.Hour},
	} {
		got, ok := m.count(agent.Limits{PerSecond: 2, PerMinute: 3, PerHour: 5}, noon.Add(step.at))
		if diff := cmp.Diff(step.want, got, cmp.AllowUnexported(got)); diff != "" || ok != (step.want.wait == 0) {
			t.Fatalf("at %s: passed %t (-want +got):\n%s", step.at, ok, diff)
		}
	}
}

func TestAnEditedLimitCountsTheCallsSoFar(t *testing.T) {
	var all Meters
	for range 5 {
		all.Of("nova").count(agent.Limits{PerMinute: 10}, noon)
	}
	for _, test := range []struct {
		agent  string
		limit  int
		passes bool
	}{{"nova", 5, false}, {"ada", 5, true}, {"nova", 6, true}} {
		if _, ok := all.Of(test.agent).count(agent.Limits{PerMinute: test.limit}, noon); ok != test.passes {
			t.Errorf("%+v: passed %t", test, ok)
		}
	}
}

func TestOneRecordAMinuteStandsForAllRefusalsUnderARule(t *testing.T) {
	var m Meter
	got := []int{
		m.countRefusal("rate", noon), m.countRefusal("rate", noon), m.countRefusal("pause", noon),
		m.countRefusal("rate", noon.Add(time.Minute-1)), m.countRefusal("rate", noon.Add(time.Minute)),
	}
	if diff := cmp.Diff([]int{1, 0, 1, 0, 3}, got); diff != "" {
		t.Error(diff)
	}
}
