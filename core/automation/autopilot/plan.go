package autopilot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/vault"
)

// A plan is a rule or else a responsibility, with how it stands.
type plan struct {
	Counters
	rule    Rule
	duty    Responsibility
	running int
}

func readPlan(tx vault.Tx, key string) (p plan, found bool, err error) {
	if p.Counters, found, err = tallies.Get(tx, key); err != nil || !found {
		return p, false, err
	}
	if p.Source.Rule != "" {
		p.rule, found, err = rules.Get(tx, key)
	} else {
		p.duty, found, err = responsibilities.Get(tx, key)
	}
	p.running = len(running.Keys(tx, key+"/"))
	return p, found, err
}

// readPlans makes four scans however many there are, since each may be a round trip.
func readPlans(tx vault.Tx) ([]plan, error) {
	all, talliesErr := tallies.List(tx, "")
	allRules, rulesErr := rules.List(tx, "")
	duties, dutiesErr := responsibilities.List(tx, "")
	if err := cmp.Or(talliesErr, rulesErr, dutiesErr); err != nil {
		return nil, err
	}
	plans, byKey := make([]plan, len(all)), map[string]*plan{}
	for i, tally := range all {
		plans[i].Counters, byKey[tally.Source.Key()] = tally, &plans[i]
	}
	of := func(key string) *plan { return cmp.Or(byKey[key], &plan{}) } // a removed source may still run
	for _, rule := range allRules {
		of(rule.Source().Key()).rule = rule
	}
	for _, duty := range duties {
		of(duty.Source().Key()).duty = duty
	}
	for _, key := range running.Keys(tx, "") {
		source, _, _ := strings.Cut(key, "/")
		of(source).running++
	}
	return plans, nil
}

func (p *plan) notifies() bool { return p.rule.Action == Notify }

func pausedAgents(tx vault.Tx) []string { return vault.PausedAgents.Keys(tx, "") }

// ready returns why an agent cannot run now. A notice goes whatever its agent's
// state. It may use the store, so it is not for a transaction.
func (d *Dispatcher) ready(p *plan, name string, paused []string) error {
	if p.notifies() {
		return nil
	}
	if slices.Contains(paused, name) {
		return agent.PausedError(name)
	}
	_, err := d.Agents.Get(name)
	return err
}

func (d *Dispatcher) pace(p *plan) RateLimit {
	if p.Source.Rule != "" {
		return p.rule.RateLimit(d.Settings.FiringsPerMinute)
	}
	return p.duty.RateLimit()
}

func (d *Dispatcher) status(p *plan, now time.Time) (Status, time.Time) {
	return p.Status(d.pace(p), p.running, now)
}

// nextTurn skips the turns that were missed, and is zero without a schedule.
func (d *Dispatcher) nextTurn(duty Responsibility, now time.Time) (time.Time, error) {
	if every := time.Duration(duty.Every); every > 0 {
		return now.Add(every - now.Sub(duty.Created)%every), nil
	}
	zone, err := d.Location(duty.Zone)
	if err != nil || duty.Cron == "" {
		return time.Time{}, err
	}
	next, err := d.Cron(duty.Cron, now.In(zone))
	return next, problem.InField("cron", err)
}

// Location finds a zone that means the same to every gateway.
func (d *Dispatcher) Location(name string) (*time.Location, error) {
	zone, err := d.Zone(name)
	if err != nil || name == "Local" {
		return nil, problem.InField("zone", fmt.Errorf("there is no time zone %.60q: name one such as Europe/Berlin or UTC", name))
	}
	return zone, nil
}

// needsTending reports whether a responsibility's schedule or end has come.
func (p *plan) needsTending(now time.Time) bool {
	if p.duty.RateLimit().Ended(now) {
		return p.Queued() > 0
	}
	return !p.Due.IsZero() && !now.Before(p.Due)
}

// tend queues one check however many turns were missed, and none beside another or in a pause.
func (d *Dispatcher) tend(tx vault.Tx, key string, now time.Time) error {
	p, found, err := readPlan(tx, key)
	if err != nil || !found || !p.needsTending(now) {
		return err
	}
	status, _ := d.status(&p, now)
	if status == Ended {
		p.Waiting, p.CheckWaits = nil, false
		return errors.Join(drop(tx, p.Source, PastEnd, now), tallies.Put(tx, key, p.Counters))
	}
	if p.Due, err = d.nextTurn(p.duty, now); err == nil && !p.CheckWaits && status != Paused && status != Failing {
		err = d.enqueue(tx, &p.Counters, ticket{Item: p.duty.ScheduledWork()}, now)
	}
	return errors.Join(err, tallies.Put(tx, key, p.Counters))
}
