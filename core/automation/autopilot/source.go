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
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Source names a rule or a responsibility. Exactly one field is set.
type Source struct {
	Rule           string `json:"rule,omitzero"`
	Responsibility string `json:"responsibility,omitzero"`
}

// Kind is "rule" or "responsibility".
func (s Source) Kind() string {
	if s.Responsibility != "" {
		return "responsibility"
	}
	return "rule"
}

// Name returns the name of the rule or the responsibility.
func (s Source) Name() string { return s.Rule + s.Responsibility }

// Key returns a text such as "rule:triage". It is the source's key in the store, and the trigger of
// its runs.
func (s Source) Key() string { return s.Kind() + ":" + s.Name() }

// Check returns an error unless the name is well formed.
func (s Source) Check() error {
	if s.Name() == "" {
		return problem.InField("name", errors.New("the name is empty"))
	}
	return problem.InField("name", server.CheckName(s.Kind(), s.Name()))
}

// sourceState is a rule or a responsibility, with its counters and the number of its running entries.
type sourceState struct {
	counters
	rule           Rule
	responsibility Responsibility
	running        int
}

func readSource(tx vault.Tx, key string) (s sourceState, found bool, err error) {
	if s.counters, found, err = sourceCounters.Get(tx, key); err != nil || !found {
		return s, false, err
	}
	if s.Source.Rule != "" {
		s.rule, found, err = rules.Get(tx, key)
	} else {
		s.responsibility, found, err = responsibilities.Get(tx, key)
	}
	s.running = len(running.Keys(tx, key+"/"))
	return s, found, err
}

// readSources reads all sources in four scans, however many there are, because each scan may be a
// round trip to the database.
func readSources(tx vault.Tx) ([]sourceState, error) {
	all, countersErr := sourceCounters.List(tx, "")
	allRules, rulesErr := rules.List(tx, "")
	allResponsibilities, responsibilitiesErr := responsibilities.List(tx, "")
	if err := cmp.Or(countersErr, rulesErr, responsibilitiesErr); err != nil {
		return nil, err
	}
	sources, byKey := make([]sourceState, len(all)), map[string]*sourceState{}
	for i, c := range all {
		sources[i].counters, byKey[c.Source.Key()] = c, &sources[i]
	}
	of := func(key string) *sourceState { return cmp.Or(byKey[key], &sourceState{}) } // A removed source may still have running work.
	for _, rule := range allRules {
		of(rule.Source().Key()).rule = rule
	}
	for _, responsibility := range allResponsibilities {
		of(responsibility.Source().Key()).responsibility = responsibility
	}
	for _, key := range running.Keys(tx, "") {
		source, _, _ := strings.Cut(key, "/")
		of(source).running++
	}
	return sources, nil
}

func (s *sourceState) notifies() bool { return s.rule.Action == Notify }

func pausedAgents(tx vault.Tx) []string { return vault.PausedAgents.Keys(tx, "") }

// checkAgent returns why an agent cannot run now, or nil. A notice is sent whatever the agent's state.
// It may use the store, so it must not be called in a transaction.
func (d *Dispatcher) checkAgent(s *sourceState, name string, paused []string) error {
	if s.notifies() {
		return nil
	}
	if slices.Contains(paused, name) {
		return agent.PausedError(name)
	}
	_, err := d.Agents.Get(name)
	return err
}

func (d *Dispatcher) rateLimitOf(s *sourceState) rateLimit {
	if s.Source.Rule != "" {
		return s.rule.rateLimit(d.Settings.FiringsPerMinute)
	}
	return s.responsibility.rateLimit()
}

func (d *Dispatcher) status(s *sourceState, now time.Time) (Status, time.Time) {
	return s.status(d.rateLimitOf(s), s.running, now)
}

// nextCheck returns the first scheduled time after now, or the zero time if there is no schedule.
func (d *Dispatcher) nextCheck(responsibility Responsibility, now time.Time) (time.Time, error) {
	if every := time.Duration(responsibility.Every); every > 0 {
		return now.Add(every - now.Sub(responsibility.Created)%every), nil
	}
	zone, err := d.Location(responsibility.Zone)
	if err != nil || responsibility.Cron == "" {
		return time.Time{}, err
	}
	next, err := d.Cron(responsibility.Cron, now.In(zone))
	return next, problem.InField("cron", err)
}

// Location looks up a time zone. It refuses "Local", which may differ between gateways.
func (d *Dispatcher) Location(name string) (*time.Location, error) {
	zone, err := d.Zone(name)
	if err != nil || name == "Local" {
		return nil, problem.InField("zone", fmt.Errorf("there is no time zone %.60q: name one such as Europe/Berlin or UTC", name))
	}
	return zone, nil
}

// scheduleDue reports whether a responsibility has a check due, or has ended with work still waiting.
func (s *sourceState) scheduleDue(now time.Time) bool {
	if s.responsibility.rateLimit().ended(now) {
		return s.totalWaiting() > 0
	}
	return !s.Due.IsZero() && !now.Before(s.Due)
}

// applySchedule drops the waiting work of a responsibility that has ended, or else queues its check.
// It queues one check however many were missed, and none while another is waiting or the
// responsibility is paused.
func (d *Dispatcher) applySchedule(tx vault.Tx, key string, now time.Time) error {
	s, found, err := readSource(tx, key)
	if err != nil || !found || !s.scheduleDue(now) {
		return err
	}
	status, _ := d.status(&s, now)
	if status == Ended {
		s.Waiting, s.CheckQueued = nil, false
		return errors.Join(dropWaiting(tx, s.Source, reasonEnded, now), sourceCounters.Put(tx, key, s.counters))
	}
	if s.Due, err = d.nextCheck(s.responsibility, now); err == nil && !s.CheckQueued && status != Paused && status != Failing {
		err = d.enqueue(tx, &s.counters, queueEntry{Item: s.responsibility.scheduledWork()}, now)
	}
	return errors.Join(err, sourceCounters.Put(tx, key, s.counters))
}
