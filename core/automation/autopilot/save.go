package autopilot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// MaxSources bounds the rules and responsibilities of a home, together.
const MaxSources = 200

// AddRule holds from the next event on. With replace, it takes the place of any
// rule of that name, with its pause, its spent budget and the waiting work that it still wants.
func (d *Dispatcher) AddRule(ctx context.Context, by string, rule Rule, replace bool) error {
	if _, err := d.vet(rule); err != nil {
		return err
	}
	_, err := d.save(ctx, by, plan{Counters: Counters{Source: rule.Source()}, rule: rule}, replace)
	return err
}

// AddResponsibility is like [Dispatcher.AddRule]. Its schedule counts from its creation.
func (d *Dispatcher) AddResponsibility(ctx context.Context, by string, duty Responsibility, replace bool) (ResponsibilityReport, error) {
	if err := duty.Check(); err != nil {
		return ResponsibilityReport{}, err
	}
	due, err := d.nextTurn(duty, duty.Created)
	if err != nil {
		return ResponsibilityReport{}, err
	}
	saved, err := d.save(ctx, by, plan{Counters: Counters{Source: duty.Source(), Due: due}, duty: duty}, replace)
	return ResponsibilityReport{duty, d.standing(&saved, nil)}, err
}

func (d *Dispatcher) save(ctx context.Context, by string, wanted plan, replace bool) (p plan, err error) {
	source, replaced := wanted.Source, false
	err = d.Vault.Update(ctx, func(tx vault.Tx) error {
		old, found, err := readPlan(tx, source.Key())
		p = wanted
		switch replaced = found; {
		case err != nil:
		case found && replace:
			err = p.succeed(tx, old, d.Now())
		case found:
			err = problem.InField("name", fmt.Errorf("there is a %s %s already: choose another name, or change that one with --replace", source.Kind(), source.Title()))
		case len(tallies.Keys(tx, "")) >= MaxSources:
			err = fmt.Errorf("a home has at most %d rules and responsibilities: remove one", MaxSources)
		}
		if err != nil {
			return err
		}
		return p.put(tx)
	})
	if err != nil {
		return p, err
	}
	event := audit.AutopilotAdded
	if replaced {
		event = audit.AutopilotReplaced
	}
	return p, d.Audit.Append(audit.Record{Event: event, By: by, Detail: source.Key()})
}

func (p *plan) put(tx vault.Tx) error {
	key := p.Source.Key()
	if p.Source.Rule != "" {
		return errors.Join(rules.Put(tx, key, p.rule), tallies.Put(tx, key, p.Counters))
	}
	return errors.Join(responsibilities.Put(tx, key, p.duty), tallies.Put(tx, key, p.Counters))
}

// succeed takes over from an earlier version, and gives each piece of waiting
// work the agent and lane that it would get now.
func (p *plan) succeed(tx vault.Tx, old plan, now time.Time) error {
	old.Due, old.Waiting, old.CheckWaits = p.Due, nil, false
	p.Counters, p.running = old.Counters, old.running
	judge := *p // the earlier conditions have held already, on data that may since have been cut
	judge.rule.When, judge.duty.When = without(p.rule.When, old.rule.When), without(p.duty.When, old.duty.When)
	return dequeue(tx, p.Source, func(t ticket) error {
		item, wanted := judge.work(t)
		if !wanted {
			return end(tx, t.Item, Dropped, Replaced, now)
		}
		t.Item.Agent, t.Item.Lane = item.Agent, item.Lane
		return wait(tx, &p.Counters, t)
	})
}

// work is what the plan makes of a ticket's event or check.
func (p *plan) work(t ticket) (_ Item, wanted bool) {
	if t.Event == nil {
		return p.duty.ScheduledWork(), p.duty.Scheduled()
	}
	e := NewEvent(*t.Event, t.Event.Data)
	if p.Source.Rule != "" {
		return p.rule.Work(e), p.rule.Matches(e)
	}
	return p.duty.Work(e), p.duty.Matches(e)
}

func without(all, known policy.Conditions) policy.Conditions {
	return slices.DeleteFunc(slices.Clone(all), func(c policy.Condition) bool {
		return slices.ContainsFunc(known, func(k policy.Condition) bool { return bytes.Equal(rawjson.Encode(c), rawjson.Encode(k)) })
	})
}
