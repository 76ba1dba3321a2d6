package autopilot_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

const explore, normal = subscription.Explore, subscription.Normal

func TestARuleRunsAnotherAgentInTheEventsLaneUnderThatAgentsRedaction(t *testing.T) {
	inLab(t, func(l *lab) {
		l.Settings.MaxRuns = 1
		l.rule(autopilot.Rule{Name: "r", EventsOf: "nova", To: "fixer"})
		l.emit(1, "nova", explore, `"hunter2"`)
		l.emit(1, "stranger", normal, "{}")
		l.emit(1, "nova", normal, "{}")
		l.serve(l.Dispatcher)
		l.pass(time.Second)
		same(l, "runs", []string{"fixer explore e1", "fixer normal e3"}, l.runs())
		same(l, "trigger", "rule:r", l.requests[0].Trigger)
		same(l, "redacted", true, strings.Contains(l.requests[0].Prompt, `"data":"hidden from fixer"`))
		same(l, "the link", "run1", l.items()[0].Run)
		same(l, "outcomes", "2 succeeded", l.outcomes())
	})
}

func TestConditionsSeeDataThatIsCutAndTryingSaysSo(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(autopilot.Rule{Name: "r", When: policy.Conditions{{Field: "data.last", Op: policy.Eq, Value: rawjson.Int(1)}}})
		large := `{"pad":"` + strings.Repeat("a", subscription.MaxData) + `","last":1}`
		l.emit(1, "nova", explore, large)
		rule, err := l.Rule(l.t.Context(), "r")
		l.must(err)
		event := func(data string) subscription.Event {
			return subscription.Subscription{Agent: "nova"}.NewEvent("push", "e", time.Time{}, rawjson.Value(data))
		}
		tried, err := l.Try(rule, []subscription.Event{event(large), event(`{"last":1}`)})
		l.must(err)
		same(l, "results", []string{"no match (tried on cut data)", "would run nova in the explore lane"}, []string{tried[0].Result(), tried[1].Result()})
		same(l, "outcomes", "1 waiting", l.outcomes())
	})
}

func TestTheBreakerKeepsWaitingWorkInOrder(t *testing.T) {
	inLab(t, func(l *lab) {
		l.Settings.MaxRuns = 1
		l.rule(autopilot.Rule{Name: "r"})
		l.emit(11, "nova", explore, "{}")
		l.serve(l.Dispatcher)
		l.pass(59 * time.Second)
		l.emit(1, "atlas", explore, "{}")
		l.emit(1, "nova", explore, "{}")
		l.pass(time.Second - time.Millisecond)
		same(l, "within the minute", "10 succeeded, 3 waiting", l.outcomes())
		same(l, "status", autopilot.Tripped, l.standing().Status)
		l.pass(time.Second)
		same(l, "after it", []string{"nova explore e11", "atlas explore e12", "nova explore e13"}, l.runs()[10:])
		same(l, "audited", 1, l.audited("autopilot_held rule:r cooling_down"))
	})
}

func TestASpentBudgetShowsAndLastsUntilMidnight(t *testing.T) {
	inLab(t, func(l *lab) {
		midnight := l.Now().Add(24 * time.Hour)
		l.skipped.Store(int64(24*time.Hour - 10*time.Second))
		l.rule(autopilot.Rule{Name: "r", Budget: 2})
		l.emit(5, "nova", explore, "{}")
		l.serve(l.Dispatcher)
		l.pass(10*time.Second - time.Millisecond)
		same(l, "today", "2 succeeded, 3 waiting", l.outcomes())
		same(l, "status", autopilot.BudgetSpent, l.standing().Status)
		same(l, "until", midnight, l.standing().HeldUntil)
		same(l, "audited", 1, l.audited("autopilot_held rule:r budget_spent"))
		l.pass(time.Second)
		same(l, "tomorrow", "4 succeeded, 1 waiting", l.outcomes())
	})
}

func TestTheQueueAndItsHistoryAreBounded(t *testing.T) {
	inLab(t, func(l *lab) {
		l.Settings.MaxWaiting = 3
		l.rule(autopilot.Rule{Name: "r"})
		l.emit(5, "nova", explore, "{}")
		skip := func(tx vault.Tx) error {
			return vault.Table[int64]("work_counters").Put(tx, "endings", autopilot.MaxFinishedItems-1)
		}
		l.must(l.Vault.Update(l.t.Context(), skip)) // as if that much had ended
		l.emit(1, "nova", explore, "{}")
		same(l, "at the limit", "3 waiting, 3 dropped(queue_full)", l.outcomes())
		l.emit(1, "nova", explore, "{}")
		same(l, "past it", "3 waiting, 3 dropped(queue_full)", l.outcomes())
		same(l, "the oldest that has ended", "e5", l.items()[3].EventID)
		same(l, "counted", 4, l.standing().Overflowed)
	})
}

func TestTwoGatewaysShareOneBoundAndAFloodHoldsUpNothingElse(t *testing.T) {
	inLab(t, func(l *lab) {
		l.Settings.MaxRuns = 2
		l.takes.Store(int64(time.Minute))
		l.rule(autopilot.Rule{Name: "flood", EventsOf: "nova"})
		l.rule(autopilot.Rule{Name: "quiet", EventsOf: "atlas"})
		l.rule(autopilot.Rule{Name: "tell", EventsOf: "atlas", Action: autopilot.Notify})
		l.emit(6, "nova", explore, "{}")
		l.serve(l.Dispatcher)
		l.serve(l.Dispatcher)
		l.emit(1, "atlas", explore, `"private"`)
		l.pass(time.Second)
		same(l, "at first", "2 running, 5 waiting, 1 succeeded", l.outcomes())
		same(l, "notices", []approval.Notice{{Type: approval.RuleFired, Rule: "tell", Agent: "atlas", Server: "git", Event: "push"}}, l.notices)
		l.pass(time.Minute)
		same(l, "then", "2 succeeded, 1 running, 3 waiting, 1 running, 1 succeeded", l.outcomes())
	})
}

// losable is a lock that is granted once, whoever else has it.
type losable struct {
	ports.Locks
	held context.Context
}

func (k losable) Lead(ctx context.Context, _ string, work func(context.Context) error) error {
	if k.held.Err() != nil {
		return errors.New("the lock is out of reach")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.held, cancel)()
	return work(ctx)
}

func TestWorkThatIsCutShortIsInterruptedAndNotRepeated(t *testing.T) {
	for name, cut := range map[string]func(l *lab, stop, lose func()){
		"by a shutdown":  func(_ *lab, stop, _ func()) { stop() },
		"by a lost lock": func(l *lab, _, lose func()) { lose(); l.pass(0) },
		"by a crash": func(l *lab, stop, _ func()) {
			l.store.Fail(errors.New("dead"))
			stop()
			l.store.Fail(nil)
			same(l, "left behind", "1 running, 1 waiting", l.outcomes())
		},
		"by a leader that has yet to notice its loss": func(_ *lab, _, lose func()) { time.AfterFunc(time.Millisecond, lose) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.Settings.MaxRuns = 1
				l.takes.Store(int64(time.Minute))
				l.rule(autopilot.Rule{Name: "r"})
				l.emit(2, "nova", explore, "{}")
				held, lose := context.WithCancel(l.t.Context())
				first := *l.Dispatcher
				first.Locks = losable{held: held}
				cut(l, l.serve(&first), lose)
				l.serve(l.Dispatcher)
				l.pass(2 * time.Minute)
				same(l, "outcomes", "1 interrupted, 1 succeeded", l.outcomes())
				same(l, "runs", []string{"nova explore e1", "nova explore e2"}, l.runs())
				same(l, "the link", "run1", l.items()[0].Run)
			})
		})
	}
}

func TestAShutdownLetsAShortRunFinishAndStartsNoOther(t *testing.T) {
	inLab(t, func(l *lab) {
		l.Settings.MaxRuns = 1
		l.takes.Store(int64(5*time.Second - 1))
		l.rule(autopilot.Rule{Name: "r"})
		l.emit(2, "nova", explore, "{}")
		l.serve(l.Dispatcher)()
		same(l, "outcomes", "1 succeeded, 1 waiting", l.outcomes())
	})
}

func TestAnOutcomeOutlastsAnOutageOfTheStore(t *testing.T) {
	inLab(t, func(l *lab) {
		l.takes.Store(int64(time.Second))
		l.rule(autopilot.Rule{Name: "r"})
		l.emit(1, "nova", explore, "{}")
		l.serve(l.Dispatcher)
		l.store.Fail(errors.New("down"))
		l.pass(4 * time.Second)
		l.store.Fail(nil)
		l.pass(4 * time.Second)
		same(l, "outcomes", "1 succeeded", l.outcomes())
	})
}

func TestWorkWaitsForAnAgentThatCannotRunAndHoldsUpNoOther(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(autopilot.Rule{Name: "r"})
		l.pauseNova(true)
		for _, agent := range []string{"nova", "broken", "atlas"} {
			l.emit(1, agent, explore, "{}")
		}
		l.serve(l.Dispatcher)
		l.pass(time.Second)
		same(l, "paused", "2 waiting, 1 succeeded", l.outcomes())
		same(l, "notes", 2, len(l.standing().Notes))
		l.pauseNova(false)
		l.pass(time.Second)
		same(l, "resumed", "1 succeeded, 1 waiting, 1 succeeded", l.outcomes())
	})
}

func TestWorkThatALateRefusalReturnsCostsNoBudget(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(autopilot.Rule{Name: "r", Budget: 1})
		l.emit(1, "nova", explore, "{}")
		racing := *l.Dispatcher
		racing.Launch = func(context.Context, launch.Request) (launch.Run, error) {
			l.pauseNova(true)
			return launch.Run{}, &launch.Refusal{Cause: agent.PausedError("nova")}
		}
		l.serve(&racing)()
		same(l, "refused", "1 waiting", l.outcomes())
		l.pauseNova(false)
		l.serve(l.Dispatcher)
		l.pass(time.Second)
		same(l, "resumed", "1 succeeded", l.outcomes())
	})
}

func TestADisabledRuleSeesNothingAndARemovedOneDropsItsWork(t *testing.T) {
	inLab(t, func(l *lab) {
		ctx, r := l.t.Context(), l.rule(autopilot.Rule{Name: "r"})
		l.emit(1, "nova", explore, "{}")
		l.must(l.Pause(ctx, "ada", r, true))
		l.emit(1, "nova", explore, "{}")
		stop := l.serve(l.Dispatcher)
		l.pass(time.Second)
		same(l, "disabled", "1 waiting", l.outcomes())
		l.must(l.Pause(ctx, "ada", r, false))
		l.pass(time.Second)
		stop()
		l.emit(2, "nova", explore, "{}")
		l.must(l.Remove(ctx, "ada", r))
		l.rule(autopilot.Rule{Name: "r"})
		l.serve(l.Dispatcher)
		l.pass(time.Second)
		same(l, "outcomes", "1 succeeded, 2 dropped(removed)", l.outcomes())
	})
}

func TestForgettingAnAgentEndsWhatNamesIt(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(autopilot.Rule{Name: "all"})
		l.rule(autopilot.Rule{Name: "from", EventsOf: "nova", To: "atlas"})
		l.rule(autopilot.Rule{Name: "onto", To: "nova"})
		l.rule(autopilot.Rule{Name: "pooled", To: "atlas"})
		l.duty(autopilot.Responsibility{OnEvents: true})
		l.emit(1, "nova", normal, "{}")
		l.emit(1, "nova2", normal, "{}")
		forget := func(id server.ID) {
			l.must(l.Vault.Update(l.t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, id) }))
		}
		forget(server.ID{Agent: "nova", Name: "git"})
		same(l, "without a server", "8 waiting", l.outcomes())
		forget(server.ID{Agent: "nova"})
		same(l, "without the agent", "2 waiting", l.outcomes())
		rules, duties, err := l.List(l.t.Context(), "")
		l.must(err)
		same(l, "what is left", []int{2, 0, 1, 1}, []int{len(rules), len(duties), rules[0].Waiting, rules[1].Waiting})
	})
}

func TestARunThatOutlastsARemovedAgentLeavesNoRecordOfIt(t *testing.T) {
	inLab(t, func(l *lab) {
		l.takes.Store(int64(time.Minute))
		l.rule(autopilot.Rule{Name: "from", EventsOf: "nova", To: "atlas"})
		l.rule(autopilot.Rule{Name: "own"})
		l.emit(1, "nova", normal, "{}")
		l.serve(l.Dispatcher)
		same(l, "before", "2 running", l.outcomes())
		l.must(l.Vault.Update(l.t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) }))
		l.pass(2 * time.Minute)
		same(l, "after", "", l.outcomes())
	})
}

func TestASkillMustExistAndIsReadForEachRun(t *testing.T) {
	inLab(t, func(l *lab) {
		rule := autopilot.Rule{Name: "r", Trigger: autopilot.OnEvent, EventsOf: "nova", To: "fixer", Action: autopilot.RunSkill, Skill: "s", Budget: 9}
		l.skills.Store("nova/s", "Another agent's.")
		same(l, "missing", true, errors.Is(l.AddRule(l.t.Context(), "ada", rule, false), fs.ErrNotExist))
		l.skills.Store("fixer/s", "Old.")
		l.rule(rule)
		l.skills.Store("fixer/s", "New.")
		l.serve(l.Dispatcher)
		l.emit(1, "nova", explore, "{}")
		l.pass(time.Second)
		l.skills.Clear()
		l.emit(1, "nova", explore, "{}")
		l.pass(time.Second)
		same(l, "the task", "New.", autopilot.Task(l.requests[0].Prompt))
		same(l, "outcomes", "1 succeeded, 1 failed", l.outcomes())
	})
}

func TestAHomeHasSoManyRulesAndNoMore(t *testing.T) {
	inLab(t, func(l *lab) {
		for i := range autopilot.MaxSources {
			l.rule(autopilot.Rule{Name: fmt.Sprint("r", i)})
		}
		err := l.AddRule(l.t.Context(), "ada", autopilot.Rule{Name: "more", Trigger: autopilot.OnEvent, Action: autopilot.Notify, Budget: 1}, true)
		same(l, "refused", true, strings.Contains(fmt.Sprint(err), "at most 200"))
		l.replace = true
		l.rule(autopilot.Rule{Name: "r0"})
	})
}
