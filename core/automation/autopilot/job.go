package autopilot

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// What one run of a responsibility takes of its waiting events. The rest wait for the next.
const (
	maxBatch      = 100
	maxBatchBytes = 64 << 10
)

// A job is one start: a rule's ticket, or a responsibility's tickets of one lane.
type job struct {
	plan
	tickets []ticket
}

// claim marks the oldest work of any of these agents as running, if its source may start now.
func (d *Dispatcher) claim(tx vault.Tx, key string, agents []string) (*job, error) {
	now := d.Now()
	p, found, err := readPlan(tx, key)
	if status, _ := d.status(&p, now); err != nil || !found || status != Active {
		return nil, err
	}
	j := &job{plan: p}
	for _, name := range agents {
		batch, err := head(tx, p.Source, name)
		if err != nil {
			return nil, err
		}
		if len(batch) > 0 && (j.tickets == nil || batch[0].Item.ID < j.tickets[0].Item.ID) {
			j.tickets = batch
		}
	}
	if j.tickets == nil {
		return nil, nil
	}
	j.Start(d.pace(&p), now)
	for i := range j.tickets {
		t := &j.tickets[i]
		t.Item.State, t.Item.Started = Running, now
		j.Count(t.Item.Agent, -1)
		j.CheckWaits = j.CheckWaits && t.Event != nil
		err = errors.Join(err, waiting.Delete(tx, t.key()), put(tx, running, *t))
	}
	return j, errors.Join(err, tallies.Put(tx, key, j.Counters))
}

func head(tx vault.Tx, source Source, agent string) (batch []ticket, _ error) {
	size := 0
	for t, err := range waiting.All(tx, queueOf(source, agent)) {
		if err != nil {
			return nil, err
		}
		if len(batch) > 0 && t.Item.Lane != batch[0].Item.Lane {
			continue
		}
		if size += t.size(); len(batch) > 0 && size > maxBatchBytes {
			break
		}
		if batch = append(batch, t); source.Rule != "" || len(batch) == maxBatch || t.Item.Lane != policy.Normal.String() {
			break
		}
	}
	return batch, nil
}

func (w *worker) start(ctx context.Context, j *job) {
	first := j.tickets[0].Item
	w.audit(record(audit.AutopilotFired, first, first.ID))
	if status, _ := w.status(&j.plan, first.Started); status == BudgetSpent || status == Tripped {
		w.audit(record(audit.AutopilotHeld, first, status))
	}
	slot := int64(1)
	if j.notifies() {
		slot = 0
	}
	w.runs.Add(slot)
	w.jobs.Go(func() {
		defer w.wake()
		defer w.runs.Add(-slot)
		state, reason := w.perform(ctx, j)
		if state == Interrupted {
			w.audit(record(audit.AutopilotInterrupted, first, first.ID))
		}
		w.finish(ctx, j, state, reason)
	})
}

// perform returns Waiting only if nothing has started.
func (w *worker) perform(ctx context.Context, j *job) (_ State, reason string) {
	var run launch.Run
	var err error
	if first := j.tickets[0].Item; j.notifies() {
		err = w.Notify(ctx, approval.Notice{Type: approval.RuleFired, Rule: first.Rule, Agent: first.Agent, Server: first.Server, Event: first.EventName})
	} else {
		run, err = w.launch(ctx, j)
	}
	if errors.Is(err, agent.ErrPaused) && j.tickets[0].Item.Run == "" {
		return Waiting, ""
	}
	j.link(run)
	switch {
	case run.Outcome == launch.Succeeded, err == nil && j.notifies():
		return Succeeded, ""
	case ctx.Err() != nil:
		return Interrupted, "its gateway stopped or lost the lead; it is not repeated"
	case run.Outcome == launch.Stopped:
		return Interrupted, run.Reason
	case err != nil && run.Reason == "":
		return Failed, err.Error()
	}
	return Failed, run.Reason
}

func (w *worker) launch(ctx context.Context, j *job) (_ launch.Run, err error) {
	first, task := j.tickets[0].Item, j.duty.Objective
	if first.Rule != "" {
		if task, err = w.vet(j.rule); err != nil {
			return launch.Run{}, err
		}
	}
	var events []subscription.Event
	for _, t := range j.tickets {
		if t.Event == nil {
			continue
		}
		shown, err := w.Redact(ctx, first.Agent, *t.Event)
		if err != nil {
			return launch.Run{}, err
		}
		events = append(events, shown)
	}
	request := launch.Request{Agent: first.Agent, Prompt: Prompt(task, events...), Lane: policy.Explore, Trigger: first.Key()}
	if first.Lane == policy.Normal.String() {
		request.Lane = policy.Normal
	}
	request.Started = func(run launch.Run) {
		j.link(run)
		if err := w.Vault.Update(ctx, func(tx vault.Tx) error { return j.each(tx, func(t ticket) error { return put(tx, running, t) }) }); err != nil {
			w.report(err)
		}
	}
	return w.Launch(ctx, request)
}

func (j *job) link(run launch.Run) {
	for i := range j.tickets {
		item := &j.tickets[i].Item
		item.Run, item.Lane = run.ID, cmp.Or(run.Lane, item.Lane)
	}
}

// each passes over the tickets that a later leader has settled.
func (j *job) each(tx vault.Tx, do func(ticket) error) (err error) {
	for _, t := range j.tickets {
		if running.Has(tx, t.key()) {
			err = errors.Join(err, do(t))
		}
	}
	return err
}

// finish tries until the outcome is stored. If ctx ends first, the next leader settles the work.
func (w *worker) finish(ctx context.Context, j *job, state State, reason string) {
	var failing bool
	for {
		err := w.Vault.Update(context.WithoutCancel(ctx), func(tx vault.Tx) (err error) {
			failing, err = w.conclude(tx, j, state, reason)
			return err
		})
		if err == nil {
			break
		}
		if w.report(err); ctx.Err() != nil {
			return
		}
		sleep(ctx, retry, nil)
	}
	if first := j.tickets[0].Item; failing {
		w.audit(record(audit.AutopilotHeld, first, Failing))
		err := w.Notify(ctx, approval.Notice{Type: approval.ResponsibilityPaused, Responsibility: first.Responsibility, Agent: first.Agent})
		if err != nil && !errors.Is(err, ErrNoNoticeTarget) {
			w.report(err)
		}
	}
}

// conclude reports whether this failure has paused a responsibility.
func (d *Dispatcher) conclude(tx vault.Tx, j *job, state State, reason string) (failing bool, _ error) {
	p, found, err := readPlan(tx, j.Source.Key())
	if err != nil || !running.Has(tx, j.tickets[0].key()) {
		return false, err
	}
	same := found && p.rule.Created.Equal(j.rule.Created) && p.duty.Created.Equal(j.duty.Created) // not a namesake
	if state == Waiting && !same {
		state, reason = Dropped, Removed
	}
	err = j.each(tx, func(t ticket) error {
		if state == Waiting {
			return errors.Join(running.Delete(tx, t.key()), wait(tx, &p.Counters, t))
		}
		return errors.Join(running.Delete(tx, t.key()), end(tx, t.Item, state, reason, d.Now()))
	})
	if err != nil || !same {
		return false, err
	}
	if p.Finish(state); state == Waiting {
		p.Refund()
	}
	return state == Failed && p.Failures == MaxFailures && j.Source.Responsibility != "", tallies.Put(tx, j.Source.Key(), p.Counters)
}
