package autopilot_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/launch"
)

const minute = autopilot.Span(time.Minute)

func TestEventsThatFindItBusyOrRestingWakeItTogether(t *testing.T) {
	inLab(t, func(l *lab) {
		l.takes.Store(int64(30 * time.Second))
		l.duty(autopilot.Responsibility{OnEvents: true, MinInterval: minute})
		l.emit(1, "nova", normal, "{}")
		l.serve(l.Dispatcher)
		l.emit(2, "nova", normal, "{}")
		l.emit(1, "nova", explore, "{}")
		l.emit(1, "atlas", normal, "{}")
		same(l, "in a run", autopilot.Busy, l.standing().Status)
		l.pass(time.Minute - time.Millisecond)
		same(l, "after it", autopilot.Resting, l.standing().Status)
		l.emit(1, "nova", normal, "{}")
		l.pass(time.Minute)
		same(l, "runs", []string{"nova normal e1", "nova normal e2 e3 e6"}, l.runs())
		same(l, "outcomes", "3 succeeded, 1 dropped(explore_lane), 1 succeeded", l.outcomes())
		same(l, "budget", 2, l.standing().UsedToday)
	})
}

func TestWhatOneRunCannotTakeWaitsForTheNext(t *testing.T) {
	for data, first := range map[string]string{"{}": "100 running, 1 waiting", `"` + strings.Repeat("<", 16_000) + `"`: "4 running, 97 waiting"} {
		inLab(t, func(l *lab) {
			l.takes.Store(int64(time.Second))
			l.duty(autopilot.Responsibility{OnEvents: true})
			l.emit(101, "nova", normal, data)
			l.serve(l.Dispatcher)
			same(l, "one run at a time", first, l.outcomes())
			l.pass(time.Minute)
			same(l, "in the end", "101 succeeded", l.outcomes())
			same(l, "the prompt fits", true, len(l.requests[0].Prompt) < launch.MaxPrompt)
		})
	}
}

func TestADowntimeIsFollowedByOneCheckAndTheScheduleKeepsItsPhase(t *testing.T) {
	inLab(t, func(l *lab) {
		l.duty(autopilot.Responsibility{Every: minute, ReadOnly: true})
		stop := l.serve(l.Dispatcher)
		l.pass(time.Minute - time.Millisecond)
		same(l, "early", "", l.outcomes())
		l.pass(time.Millisecond)
		stop()
		l.pass(10*time.Hour + 30*time.Second)
		l.serve(l.Dispatcher)
		l.pass(29 * time.Second)
		same(l, "runs", []string{"nova explore", "nova explore"}, l.runs())
		same(l, "next", l.Now().Add(time.Second), l.standing().NextCheck)
	})
}

func TestChecksDoNotPileUpAndAReadOnlyOneStaysApartFromEvents(t *testing.T) {
	inLab(t, func(l *lab) {
		l.duty(autopilot.Responsibility{OnEvents: true, Every: minute, ReadOnly: true})
		l.pauseNova(true)
		l.emit(1, "nova", normal, "{}")
		l.serve(l.Dispatcher)
		l.pass(5*time.Minute + time.Second)
		l.emit(1, "nova", normal, "{}")
		l.pauseNova(false)
		l.pass(time.Second)
		same(l, "runs", []string{"nova normal e1 e2", "nova explore"}, l.runs())
	})
}

func TestThreeFailuresInARowPauseItAndItsEventsWait(t *testing.T) {
	inLab(t, func(l *lab) {
		duty := l.duty(autopilot.Responsibility{OnEvents: true})
		l.serve(l.Dispatcher)
		for _, fails := range []bool{true, true, false, true, true, true, false} {
			l.failing.Store(fails)
			l.emit(1, "nova", normal, "{}")
			l.pass(time.Second)
		}
		same(l, "outcomes", "2 failed, 1 succeeded, 3 failed, 1 waiting", l.outcomes())
		same(l, "status", autopilot.Failing, l.standing().Status)
		same(l, "notices", []approval.Notice{{Type: approval.ResponsibilityPaused, Responsibility: "duty", Agent: "nova"}}, l.notices)
		l.must(l.Pause(l.t.Context(), "ada", duty, false))
		l.pass(time.Second)
		same(l, "resumed", "2 failed, 1 succeeded, 3 failed, 1 succeeded", l.outcomes())
	})
}

func TestItsBudgetAndItsEndDateHold(t *testing.T) {
	inLab(t, func(l *lab) {
		l.duty(autopilot.Responsibility{OnEvents: true, Every: minute, Budget: 2, Until: l.Now().Add(5 * time.Minute)})
		l.serve(l.Dispatcher)
		l.pass(5*time.Minute - time.Millisecond)
		l.emit(1, "nova", normal, "{}")
		same(l, "just before", "2 succeeded, 2 waiting", l.outcomes())
		l.pass(time.Millisecond)
		l.emit(1, "nova", normal, "{}")
		same(l, "at the end", "2 succeeded, 2 dropped(ended)", l.outcomes())
		same(l, "status", autopilot.Ended, l.standing().Status)
	})
}
