package autopilot

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestARuleIsFailingFromItsFifthFailureUntilASuccess(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.rule(Rule{Name: "r"})
		f.serve(f.Dispatcher)
		for i, want := range []Status{Active, Active, Active, Active, KeepsFailing, Active} {
			f.failing.Store(i < 5)
			f.emit(1, "nova", normal, "{}")
			f.advance(time.Second)
			equal(f, "status", want, f.firstActivity().Status)
		}
	})
}

func TestTheNextCheckIsWhenOneCanReallyStart(t *testing.T) {
	withFixture(t, func(f *fixture) {
		midnight := f.Now()
		r := f.responsibility(Responsibility{Every: 7 * minute, Budget: 1})
		next := func(what string, want time.Time) { f.t.Helper(); equal(f, what, want, f.firstActivity().NextCheck) }
		f.must(f.Pause(f.t.Context(), "ada", r, true))
		next("paused", time.Time{})
		f.must(f.Pause(f.t.Context(), "ada", r, false))
		f.pauseNova(true)
		next("with a paused agent", time.Time{})
		f.pauseNova(false)
		next("active", midnight.Add(7*time.Minute))
		f.serve(f.Dispatcher)
		f.advance(8 * time.Minute)
		next("spent", midnight.Add(day))
		f.advance(day - 9*time.Minute)
		next("spent, with a check waiting", midnight.Add(day))
		f.advance(time.Minute)
		equal(f, "its start", midnight.Add(day), f.firstActivity().LastStart)

		f.replace = true
		f.responsibility(Responsibility{Every: minute, Budget: 1, Until: f.Now().Add(time.Hour)})
		next("spent until its end", time.Time{})
	})
}

func TestASourceSaysWhatItLacks(t *testing.T) {
	named := func(name string) policy.Conditions {
		return policy.Conditions{{Field: "name", Op: policy.Eq, Value: rawjson.String(name)}, {Field: "data.n", Op: policy.Eq, Value: rawjson.Int(1)}}
	}
	for _, test := range []struct {
		status Status
		note   string
		add    func(*fixture)
	}{
		{Active, "", func(f *fixture) { f.responsibility(Responsibility{OnEvents: true, When: named("push")}) }},
		{CannotWork, "subscription to ci is read-only", func(f *fixture) { f.responsibility(Responsibility{OnEvents: true, When: named("build")}) }},
		{Active, "subscription to ci is read-only", func(f *fixture) {
			f.responsibility(Responsibility{OnEvents: true, When: named("build"), Every: minute})
		}},
		{Active, "", func(f *fixture) { f.rule(Rule{Name: "r", When: named("build")}) }},
		{CannotWork, "no subscription brings", func(f *fixture) { f.rule(Rule{Name: "r", When: named("typo")}) }},
		{CannotWork, "no subscription brings", func(f *fixture) { f.rule(Rule{Name: "r", EventsOf: "atlas"}) }},
		{CannotWork, "no subscription brings", func(f *fixture) { f.responsibility(Responsibility{OnEvents: true, When: named("typo")}) }},
		{Active, "no subscription brings", func(f *fixture) { f.responsibility(Responsibility{OnEvents: true, When: named("typo"), Every: minute}) }},
		{CannotWork, "needs base_url", func(f *fixture) { f.rule(Rule{Name: "r", To: "modelless"}) }},
		{CannotWork, "before its first check", func(f *fixture) { f.responsibility(Responsibility{Every: 2 * minute, Until: f.Now().Add(time.Minute)}) }},
		{Active, "before its first check", func(f *fixture) {
			f.responsibility(Responsibility{OnEvents: true, Every: 2 * minute, Until: f.Now().Add(time.Minute)})
		}},
		{Active, "", func(f *fixture) { // Its last check is over.
			f.responsibility(Responsibility{Every: 2 * minute, Until: f.Now().Add(3 * time.Minute)})
			f.serve(f.Dispatcher)
			f.advance(150 * time.Second)
		}},
		{CannotWork, "notices go nowhere", func(f *fixture) { f.rule(Rule{Name: "r", Action: Notify}) }},
		{AwaitsAgent, "agent.toml is faulty", func(f *fixture) { f.rule(Rule{Name: "r", To: "broken"}) }},
		{CannotWork, "does not exist", func(f *fixture) {
			f.skills.Store("nova/review", "Review.")
			f.rule(Rule{Name: "r", Action: RunSkill, Skill: "review", To: "nova"})
			f.skills.Clear()
		}},
	} {
		withFixture(t, func(f *fixture) {
			f.HasNotifyCommand = false
			f.subscriptions = append(f.subscriptions, subscription.Subscription{Agent: "nova", Server: "ci", Names: []string{"build"}, Mode: explore})
			test.add(f)
			a := f.firstActivity()
			if notes := strings.Join(a.Notes, "\n"); a.Status != test.status || !strings.Contains(notes, test.note) || (notes == "") != (test.note == "") {
				t.Errorf("got %s with %q, want %s with %q", a.Status, notes, test.status, test.note)
			}
		})
	}
}

func TestAResponsibilityStoredWithoutItsTextsGetsTheSimplestOnes(t *testing.T) {
	tokyo := time.FixedZone("", 9*3600)
	for want, r := range map[Typed]Responsibility{
		{At: "09:05", Until: "2030-01-31"}:                      {Cron: "5 9 * * *", MinInterval: 5 * minute, Until: time.Date(2030, 2, 1, 0, 0, 0, 0, tokyo)},
		{Cron: "5 9 * * 1", Until: "2030-02-01T17:00:00+09:00"}: {Cron: "5 9 * * 1", Until: time.Date(2030, 2, 1, 17, 0, 0, 0, tokyo)},
		{Every: "1m"}:                    {Every: minute, MinInterval: minute},
		{Every: "9m", MinInterval: "1m"}: {Every: 9 * minute, MinInterval: minute},
	} {
		if got := r.AsTyped(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
