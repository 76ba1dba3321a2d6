package autopilot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// maxSources is the most rules and responsibilities that a home has, counted together.
const maxSources = 200

// AddRule stores a rule, which applies from the next event on. With replace, it replaces any rule of
// that name, and inherits its pause, its spent budget and the waiting work that still matches.
func (d *Dispatcher) AddRule(ctx context.Context, by string, rule Rule, replace bool) error {
	if _, err := d.taskOf(rule); err != nil {
		return err
	}
	_, err := d.save(ctx, by, sourceState{counters: counters{Source: rule.Source()}, rule: rule}, replace)
	return err
}

// AddResponsibility is like [Dispatcher.AddRule]. An interval is counted from the time of creation.
func (d *Dispatcher) AddResponsibility(ctx context.Context, by string, responsibility Responsibility, replace bool) (ResponsibilityReport, error) {
	if err := responsibility.Check(); err != nil {
		return ResponsibilityReport{}, err
	}
	due, err := d.nextCheck(responsibility, responsibility.Created)
	if err != nil {
		return ResponsibilityReport{}, err
	}
	deps, err := d.readDependencies(ctx)
	if err != nil {
		return ResponsibilityReport{}, err
	}
	saved, err := d.save(ctx, by, sourceState{counters: counters{Source: responsibility.Source(), Due: due}, responsibility: responsibility}, replace)
	return ResponsibilityReport{responsibility, d.activity(&saved, deps)}, err
}

func (d *Dispatcher) save(ctx context.Context, by string, wanted sourceState, replace bool) (s sourceState, err error) {
	source, replaced := wanted.Source, false
	err = d.Vault.Update(ctx, func(tx vault.Tx) error {
		old, found, err := readSource(tx, source.Key())
		s = wanted
		switch replaced = found; {
		case err != nil:
		case found && replace:
			err = s.inherit(tx, old, d.Now())
		case found:
			err = problem.InField("name", problem.New(problem.Conflict, "there is a %s %s already", source.Kind(), source.Name()).With(
				problem.Advise("choose another name"), problem.Advise("change that one").Set("replace", "")))
		case len(sourceCounters.Keys(tx, "")) >= maxSources:
			err = fmt.Errorf("a home has at most %d rules and responsibilities: remove one", maxSources)
		}
		if err != nil {
			return err
		}
		return s.put(tx)
	})
	if err != nil {
		return s, err
	}
	event := audit.AutopilotAdded
	if replaced {
		event = audit.AutopilotReplaced
	}
	return s, d.Audit.Append(audit.Record{Event: event, By: by, Detail: source.Key()})
}

func (s *sourceState) put(tx vault.Tx) error {
	key := s.Source.Key()
	if s.Source.Rule != "" {
		return errors.Join(rules.Put(tx, key, s.rule), sourceCounters.Put(tx, key, s.counters))
	}
	return errors.Join(responsibilities.Put(tx, key, s.responsibility), sourceCounters.Put(tx, key, s.counters))
}

// inherit takes over the counters of the source that it replaces. Each waiting entry gets the agent
// and the lane that it would get now, or is dropped if it no longer matches.
func (s *sourceState) inherit(tx vault.Tx, old sourceState, now time.Time) error {
	old.Due, old.Waiting, old.CheckQueued = s.Due, nil, false
	s.counters, s.running = old.counters, old.running
	changed := s.withoutConditionsOf(old)
	return dequeue(tx, s.Source, func(entry queueEntry) error {
		item, wanted := changed.reevaluate(entry)
		if !wanted {
			return errors.Join(droppedEntries.Put(tx, sortableKey(entry.Item.ID), entry), putFinished(tx, entry.Item, Dropped, reasonReplaced, now))
		}
		entry.Item.Agent, entry.Item.Lane = item.Agent, item.Lane
		return putWaiting(tx, &s.counters, entry)
	})
}

// withoutConditionsOf returns the source with only its new conditions, for testing waiting work. The old
// ones were met by the full data, which is no longer stored.
func (s *sourceState) withoutConditionsOf(old sourceState) sourceState {
	changed := *s
	changed.rule.When, changed.responsibility.When = withoutConditions(s.rule.When, old.rule.When), withoutConditions(s.responsibility.When, old.responsibility.When)
	return changed
}

// reevaluate returns the work that the source would now make of an entry's event or check, and whether
// it would make any.
func (s *sourceState) reevaluate(entry queueEntry) (_ Item, wanted bool) {
	if entry.Event == nil {
		return s.responsibility.scheduledWork(), s.responsibility.Scheduled()
	}
	e := newMatchEvent(*entry.Event, entry.Event.Data)
	if s.Source.Rule != "" {
		return s.rule.work(e), s.rule.matches(e)
	}
	return s.responsibility.work(e), s.responsibility.matches(e)
}

func withoutConditions(all, known policy.Conditions) policy.Conditions {
	return slices.DeleteFunc(slices.Clone(all), func(c policy.Condition) bool {
		return slices.ContainsFunc(known, func(k policy.Condition) bool { return bytes.Equal(rawjson.Encode(c), rawjson.Encode(k)) })
	})
}

// Pause pauses or resumes a source. A paused source starts nothing, and keeps its waiting work. A
// paused rule ignores new events, while a paused responsibility queues them.
func (d *Dispatcher) Pause(ctx context.Context, by string, source Source, paused bool) error {
	event := audit.AutopilotResumed
	if paused {
		event = audit.AutopilotPaused
	}
	return d.change(ctx, event, by, source, func(tx vault.Tx) error {
		return cmp.Or(checkExists(tx, source), updateCounters(tx, source, func(c *counters) error {
			c.resume()
			c.Paused = paused
			return nil
		}))
	})
}

// Remove deletes a source and drops its waiting work. A run that has started continues.
func (d *Dispatcher) Remove(ctx context.Context, by string, source Source) error {
	return d.change(ctx, audit.AutopilotRemoved, by, source, func(tx vault.Tx) error {
		return cmp.Or(checkExists(tx, source), removeSource(tx, source, d.Now()))
	})
}

func checkExists(tx vault.Tx, source Source) error {
	if sourceCounters.Has(tx, source.Key()) {
		return nil
	}
	list := problem.Do("list the responsibilities", problem.ListResponsibilities, "")
	if source.Rule != "" {
		list = problem.Do("list the rules", problem.ListAutopilotRules, "")
	}
	return problem.InField("name", problem.New(problem.NotFound, "there is no %s %s", source.Kind(), source.Name()).With(list))
}

func (d *Dispatcher) change(ctx context.Context, event audit.Event, by string, source Source, write func(vault.Tx) error) error {
	if err := source.Check(); err != nil {
		return err
	}
	if err := d.Vault.Update(ctx, write); err != nil {
		return err
	}
	return d.Audit.Append(audit.Record{Event: event, By: by, Detail: source.Key()})
}

var withAgent = vault.RemovedBy(workRemover{})

type workRemover struct{}

// Remove deletes the rules and responsibilities that name an agent, and all work for that agent or
// from its events, so that a new agent of the same name sees none of it. Removing a server deletes
// nothing here.
func (workRemover) Remove(tx vault.Tx, id server.ID) error {
	if id.Name != "" {
		return nil
	}
	sources, err := readSources(tx)
	for _, s := range sources {
		if s.rule.EventsOf == id.Agent || s.rule.To == id.Agent || s.responsibility.Agent == id.Agent {
			err = errors.Join(err, removeSource(tx, s.Source, time.Time{}))
		}
	}
	var toDelete []Item
	for item, damaged := range items.All(tx, "") {
		if damaged == nil && (item.Agent == id.Agent || item.EventAgent == id.Agent) {
			toDelete = append(toDelete, item)
		}
	}
	for _, item := range toDelete {
		err = errors.Join(err, deleteItem(tx, item))
	}
	return err
}

func deleteItem(tx vault.Tx, item Item) (err error) {
	switch key := (queueEntry{Item: item}).key(); item.State {
	case Running: // The leader stores no outcome for an entry that is gone.
		err = running.Delete(tx, key)
	case Waiting:
		err = errors.Join(waiting.Delete(tx, key), updateCounters(tx, item.Source, func(c *counters) error {
			c.addWaiting(item.Agent, -1)
			return nil
		}))
	}
	return errors.Join(err, items.Delete(tx, sortableKey(item.ID)), forgetUndone(tx, item.ID))
}
