package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// automation reports the subscriptions, rules and responsibilities that have stopped working.
func (c *checker) automation(ctx context.Context) {
	if c.stored == nil || c.storeIsEmpty {
		return
	}
	subscribed, scheduled := c.subscriptions(ctx), c.work(ctx)
	if !subscribed && !scheduled || c.GatewayRunning == nil {
		return
	}
	if running, err := c.GatewayRunning(ctx); err == nil && !running {
		c.about("gateway").warn(errors.New("no gateway is running, so no events arrive and no automatic work starts"),
			problem.Do("start one", problem.Serve, ""))
	}
}

// subscriptions leaves out those whose server is unavailable, since the cause of that is reported already.
// It reports whether there is any subscription.
func (c *checker) subscriptions(ctx context.Context) (found bool) {
	reports, err := c.Subscriptions(ctx, c.only)
	if err != nil {
		c.about("events").fail(err, problem.Do("list the subscriptions", problem.ListSubscriptions, c.only))
	}
	for _, r := range reports {
		t := c.about("events").of(server.ID{Agent: r.Agent, Name: r.Server})
		switch {
		case r.Status == subscription.Terminated:
			t.fail(fmt.Errorf("subscription %s was terminated, so none of its events arrive: %w", r.ID, r.Err()))
		case r.Health == subscription.Failing:
			t.fail(fmt.Errorf("subscription %s is failing: %w", r.ID, r.Err()))
		}
	}
	return len(reports) > 0
}

// work reports whether there is any responsibility, which may have a schedule.
func (c *checker) work(ctx context.Context) (found bool) {
	t := c.about("autopilot")
	rules, responsibilities, err := c.Work(ctx, c.only)
	if err != nil {
		t.fail(err, problem.Do("list the work", problem.ListWork, c.only))
	}
	for _, r := range rules {
		t.ofAgent(cmp.Or(r.To, r.EventsOf)).warnIfItCannotWork(r.Source(), r.Activity)
		if r.Failures >= autopilot.FailingAfter && r.Status != autopilot.Paused {
			t.ofAgent(cmp.Or(r.To, r.EventsOf)).fail(fmt.Errorf("the last %d runs of rule %s failed", r.Failures, r.Name),
				problem.Do("find out why", problem.ListWork, "", r.Name))
		}
	}
	for _, r := range responsibilities {
		t.ofAgent(r.Agent).warnIfItCannotWork(r.Source(), r.Activity)
		if r.Status == autopilot.Failing {
			t.ofAgent(r.Agent).fail(fmt.Errorf("responsibility %s is paused, since its last %d runs failed", r.Name, r.Failures),
				problem.Do("correct what made them fail, and resume it", problem.ResumeResponsibility, "", r.Name))
		}
	}
	return len(responsibilities) > 0
}

func (t topic) warnIfItCannotWork(source autopilot.Source, a autopilot.Activity) {
	if a.Status == autopilot.CannotWork {
		t.warn(fmt.Errorf("%s %s cannot work: %w", source.Kind(), source.Name(), a.NoteErrors()[0]))
	}
}
