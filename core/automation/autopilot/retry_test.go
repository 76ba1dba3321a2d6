package autopilot

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

func (f *fixture) retry(id int64, want string) {
	f.t.Helper()
	if _, err := f.Retry(f.t.Context(), id); !strings.Contains(fmt.Sprint(err), want) {
		f.t.Errorf("work %d: got %v, want %s", id, err, want)
	}
	f.advance(time.Second)
}

func TestFailedWorkIsRunAgainOnceAndByThePresentRule(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.Settings.MaxRuns, f.replace = 1, true
		urgent := policy.Conditions{{Field: "data.urgent", Op: policy.Gt, Value: rawjson.Int(0)}}
		f.rule(Rule{Name: "r", When: urgent})
		f.failing.Store(true)
		f.emit(1, "nova", explore, `{"pad":"`+strings.Repeat("a", subscription.MaxData)+`","urgent":2}`)
		f.emit(2, "nova", normal, `{"urgent":1}`)
		f.serve(f.Dispatcher)
		f.advance(time.Second)
		f.failing.Store(false)
		urgent[0].Value = rawjson.Int(1)
		r := f.rule(Rule{Name: "r", When: urgent, To: "fixer"})
		delete(f.events, "e3")

		f.retry(1, "<nil>")
		f.retry(1, "already, as work 4")
		f.retry(2, "no longer does that work")
		f.retry(3, "no longer stored")
		f.retry(4, "only work that failed")
		f.retry(5, "there is no work 5")
		f.must(f.Remove(f.t.Context(), "ada", r))
		f.retry(2, "there is no rule r")
		equal(f, "outcomes", "3 failed, 1 succeeded", f.outcomes())
		equal(f, "the new run", []string{"fixer explore e1"}, f.runs()[3:])
	})
}

func TestTheEventsOfAFailedRunAreRunAgainTogether(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.responsibility(Responsibility{OnEvents: true})
		f.failing.Store(true)
		f.emit(3, "nova", normal, "{}")
		f.emit(1, "nova", explore, "{}")
		f.serve(f.Dispatcher)
		f.failing.Store(false)
		f.retry(2, "<nil>")
		f.retry(4, "only work that failed")
		equal(f, "runs", []string{"nova normal e1 e2 e3", "nova normal e1 e2 e3"}, f.runs())
	})
}

func TestARetryKeepsToTheLimitsOfTheQueue(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.Settings.MaxWaiting = 1
		f.rule(Rule{Name: "r"})
		f.emit(2, "nova", normal, "{}")
		f.retry(2, "is full")
		f.serve(f.Dispatcher)
		f.retry(2, "<nil>")
		equal(f, "outcomes", "1 succeeded, 1 dropped(queue_full), 1 succeeded", f.outcomes())
	})
	withFixture(t, func(f *fixture) {
		f.responsibility(Responsibility{Every: minute, Budget: 2, Until: f.Now().Add(3 * time.Minute)})
		f.failing.Store(true)
		f.serve(f.Dispatcher)
		f.advance(2*time.Minute + time.Second)
		f.retry(1, "<nil>")
		f.retry(2, "is waiting already")
		f.advance(time.Minute)
		f.retry(2, "has ended")
	})
}
