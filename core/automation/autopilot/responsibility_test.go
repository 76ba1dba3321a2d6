package autopilot

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/launch"
)

const minute = Duration(time.Minute)

func TestEventsThatWaitForAResponsibilityShareOneRun(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.runTime.Store(int64(30 * time.Second))
		f.responsibility(Responsibility{OnEvents: true, MinInterval: minute})
		f.emit(1, "nova", normal, "{}")
		f.serve(f.Dispatcher)
		f.emit(2, "nova", normal, "{}")
		f.emit(1, "nova", explore, "{}")
		f.emit(1, "atlas", normal, "{}")
		equal(f, "in a run", Busy, f.firstActivity().Status)
		f.advance(time.Minute - time.Millisecond)
		equal(f, "after it", Resting, f.firstActivity().Status)
		f.emit(1, "nova", normal, "{}")
		f.advance(time.Minute)
		equal(f, "runs", []string{"nova normal e1", "nova normal e2 e3 e6"}, f.runs())
		equal(f, "outcomes", "3 succeeded, 1 dropped(explore_lane), 1 succeeded", f.outcomes())
		equal(f, "budget", 2, f.firstActivity().UsedToday)
	})
}

func TestWhatOneRunCannotTakeWaitsForTheNext(t *testing.T) {
	for data, first := range map[string]string{"{}": "100 running, 1 waiting", `"` + strings.Repeat("<", 16_000) + `"`: "4 running, 97 waiting"} {
		withFixture(t, func(f *fixture) {
			f.runTime.Store(int64(time.Second))
			f.responsibility(Responsibility{OnEvents: true})
			f.emit(101, "nova", normal, data)
			f.serve(f.Dispatcher)
			equal(f, "one run at a time", first, f.outcomes())
			f.advance(time.Minute)
			equal(f, "in the end", "101 succeeded", f.outcomes())
			equal(f, "the prompt fits", true, len(f.requests[0].Prompt) < launch.MaxPrompt)
		})
	}
}

func TestADowntimeIsFollowedByOneCheckAndTheScheduleKeepsItsPhase(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.responsibility(Responsibility{Every: minute, ReadOnly: true})
		stop := f.serve(f.Dispatcher)
		f.advance(time.Minute - time.Millisecond)
		equal(f, "early", "", f.outcomes())
		f.advance(time.Millisecond)
		stop()
		f.advance(10*time.Hour + 30*time.Second)
		f.serve(f.Dispatcher)
		f.advance(29 * time.Second)
		equal(f, "runs", []string{"nova explore", "nova explore"}, f.runs())
		equal(f, "next", f.Now().Add(time.Second), f.firstActivity().NextCheck)
	})
}

func TestChecksDoNotPileUpAndAReadOnlyOneStaysApartFromEvents(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.responsibility(Responsibility{OnEvents: true, Every: minute, ReadOnly: true})
		f.pauseNova(true)
		f.emit(1, "nova", normal, "{}")
		f.serve(f.Dispatcher)
		f.advance(5*time.Minute + time.Second)
		f.emit(1, "nova", normal, "{}")
		f.pauseNova(false)
		f.advance(time.Second)
		equal(f, "runs", []string{"nova normal e1 e2", "nova explore"}, f.runs())
	})
}

func TestThreeFailuresInARowPauseAResponsibilityAndItsEventsWait(t *testing.T) {
	withFixture(t, func(f *fixture) {
		responsibility := f.responsibility(Responsibility{OnEvents: true})
		f.serve(f.Dispatcher)
		for _, fails := range []bool{true, true, false, true, true, true, false} {
			f.failing.Store(fails)
			f.emit(1, "nova", normal, "{}")
			f.advance(time.Second)
		}
		equal(f, "outcomes", "2 failed, 1 succeeded, 3 failed, 1 waiting", f.outcomes())
		equal(f, "status", Failing, f.firstActivity().Status)
		equal(f, "notices", []approval.Notice{{Type: approval.ResponsibilityPaused, Responsibility: "watch", Agent: "nova"}}, f.notices)
		f.must(f.Pause(f.t.Context(), "ada", responsibility, false))
		f.advance(time.Second)
		equal(f, "resumed", "2 failed, 1 succeeded, 3 failed, 1 succeeded", f.outcomes())
	})
}

func TestAResponsibilityKeepsToItsBudgetAndItsEndDate(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.responsibility(Responsibility{OnEvents: true, Every: minute, Budget: 2, Until: f.Now().Add(5 * time.Minute)})
		f.serve(f.Dispatcher)
		f.advance(5*time.Minute - time.Millisecond)
		f.emit(1, "nova", normal, "{}")
		equal(f, "just before", "2 succeeded, 2 waiting", f.outcomes())
		f.advance(time.Millisecond)
		f.emit(1, "nova", normal, "{}")
		equal(f, "at the end", "2 succeeded, 2 dropped(ended)", f.outcomes())
		equal(f, "status", Ended, f.firstActivity().Status)
	})
}
