package autopilot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Pause keeps a source from starting work, and its waiting work waits on.
// A paused rule sees no events; a paused responsibility collects them.
func (d *Dispatcher) Pause(ctx context.Context, by string, source Source, paused bool) error {
	event := audit.AutopilotResumed
	if paused {
		event = audit.AutopilotPaused
	}
	return d.change(ctx, event, by, source, func(tx vault.Tx) error {
		return cmp.Or(exists(tx, source), retally(tx, source, func(tally *Counters) error {
			tally.Resume()
			tally.Paused = paused
			return nil
		}))
	})
}

// Remove drops a source's waiting work with it. A run under way goes on.
func (d *Dispatcher) Remove(ctx context.Context, by string, source Source) error {
	return d.change(ctx, audit.AutopilotRemoved, by, source, func(tx vault.Tx) error {
		return cmp.Or(exists(tx, source), remove(tx, source, d.Now()))
	})
}

func exists(tx vault.Tx, source Source) error {
	if tallies.Has(tx, source.Key()) {
		return nil
	}
	command := "responsibility"
	if source.Rule != "" {
		command = "autopilot"
	}
	return problem.InField("name", fmt.Errorf("there is no %s %s: `toolgate %s list` shows them", source.Kind(), source.Title(), command))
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

// Activity is how a rule or responsibility fares.
type Activity struct {
	Status Status `json:"status"`
	// HeldUntil is when a status passes by itself.
	HeldUntil time.Time `json:"held_until,omitzero"`
	// Notes say why an agent's work waits.
	Notes      []string  `json:"notes,omitempty"`
	Waiting    int       `json:"waiting"`
	Running    int       `json:"running"`
	UsedToday  int       `json:"used_today"`
	Overflowed int       `json:"overflowed"`
	Failures   int       `json:"failures,omitzero"`
	LastStart  time.Time `json:"last_start,omitzero"`
	NextCheck  time.Time `json:"next_check,omitzero"`
}

// RuleReport is a rule with its standing.
type RuleReport struct {
	Rule
	Activity
}

// ResponsibilityReport is a responsibility with its standing.
type ResponsibilityReport struct {
	Responsibility
	Activity
}

// List returns, by name, what sees an agent's events or runs it; for "", everything.
func (d *Dispatcher) List(ctx context.Context, agent string) (allRules []RuleReport, duties []ResponsibilityReport, err error) {
	var plans []plan
	var paused []string
	err = d.Vault.View(ctx, func(tx vault.Tx) (err error) {
		paused = pausedAgents(tx)
		plans, err = readPlans(tx)
		return err
	})
	for _, p := range plans {
		switch {
		case p.Source.Rule != "" && (agent == "" || p.rule.EventsOf == "" || agent == p.rule.EventsOf || agent == p.rule.To):
			allRules = append(allRules, RuleReport{p.rule, d.standing(&p, paused)})
		case p.Source.Rule == "" && (agent == "" || agent == p.duty.Agent):
			duties = append(duties, ResponsibilityReport{p.duty, d.standing(&p, paused)})
		}
	}
	return allRules, duties, err
}

func (d *Dispatcher) standing(p *plan, paused []string) Activity {
	now := d.Now()
	s := Activity{Waiting: p.Queued(), Running: p.running, UsedToday: p.UsedToday(now), Overflowed: p.Overflowed, Failures: p.Failures, LastStart: p.LastStart}
	s.Status, s.HeldUntil = d.status(p, now)
	if pace := d.pace(p); !pace.Ended(now) && !pace.Ended(p.Due) {
		s.NextCheck = p.Due
	}
	for _, agent := range slices.Sorted(maps.Keys(p.Waiting)) {
		if err := d.ready(p, agent, paused); err != nil {
			s.Notes = append(s.Notes, err.Error())
		}
	}
	return s
}

// Log returns at most limit of the items that keep accepts, newest first, from
// below the id before if that is not zero.
func (d *Dispatcher) Log(ctx context.Context, before int64, limit int, keep func(Item) bool) (page []Item, more bool, err error) {
	from := ""
	if before > 0 {
		from = ordinal(before)
	}
	err = d.Vault.View(ctx, func(tx vault.Tx) error {
		page, more = nil, false
		for item, err := range items.Backward(tx, "", from) {
			if err != nil {
				return err
			} else if !keep(item) {
				continue
			}
			if more = len(page) == limit; more {
				break
			}
			page = append(page, item)
		}
		return nil
	})
	return page, more, err
}
