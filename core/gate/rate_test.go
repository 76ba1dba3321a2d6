package gate_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func TestALimitHoldsInEveryWindowAndTheWaitIsExact(t *testing.T) {
	var m gate.Meter
	for _, step := range []struct {
		at   time.Duration
		want gate.Excess
	}{
		{at: 0},
		{at: 59 * time.Second},
		{at: 59 * time.Second},
		{at: 59*time.Second + time.Millisecond, want: gate.Excess{Calls: 2, Per: "second", Wait: 999 * time.Millisecond}},
		{at: time.Minute},
		{at: 61 * time.Second, want: gate.Excess{Calls: 3, Per: "minute", Wait: 58 * time.Second}},
		{at: 119*time.Second - 1, want: gate.Excess{Calls: 3, Per: "minute", Wait: 1}},
		{at: 119 * time.Second},
		{at: 119 * time.Second, want: gate.Excess{Calls: 5, Per: "hour", Wait: time.Hour - 119*time.Second}},
		{at: time.Hour},
	} {
		got, ok := m.Count(agent.Limits{PerSecond: 2, PerMinute: 3, PerHour: 5}, noon.Add(step.at))
		if diff := cmp.Diff(step.want, got); diff != "" || ok != (step.want.Wait == 0) {
			t.Fatalf("at %s: passed %t (-want +got):\n%s", step.at, ok, diff)
		}
	}
}

func TestAnEditedLimitCountsTheCallsSoFar(t *testing.T) {
	var all gate.Meters
	for range 5 {
		all.Of("nova").Count(agent.Limits{PerMinute: 10}, noon)
	}
	for _, test := range []struct {
		agent  string
		limit  int
		passes bool
	}{{"nova", 5, false}, {"ada", 5, true}, {"nova", 6, true}} {
		if _, ok := all.Of(test.agent).Count(agent.Limits{PerMinute: test.limit}, noon); ok != test.passes {
			t.Errorf("%+v: passed %t", test, ok)
		}
	}
}

func TestOneRecordAMinuteStandsForAllRefusalsUnderARule(t *testing.T) {
	var m gate.Meter
	got := []int{
		m.CountRefusal("rate", noon), m.CountRefusal("rate", noon), m.CountRefusal("pause", noon),
		m.CountRefusal("rate", noon.Add(time.Minute-1)), m.CountRefusal("rate", noon.Add(time.Minute)),
	}
	if diff := cmp.Diff([]int{1, 0, 1, 0, 3}, got); diff != "" {
		t.Error(diff)
	}
}
