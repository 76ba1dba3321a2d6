package autopilot

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/store/vault"
)

// RuleReport is a rule with its activity.
type RuleReport struct {
	Rule
	Activity
}

// ResponsibilityReport is a responsibility with its activity.
type ResponsibilityReport struct {
	Responsibility
	Activity
}

// List returns the rules and responsibilities that see an agent's events or run that agent, sorted by
// name. For "" it returns all of them.
func (d *Dispatcher) List(ctx context.Context, agent string) (allRules []RuleReport, allResponsibilities []ResponsibilityReport, err error) {
	deps, err := d.readDependencies(ctx)
	if err != nil {
		return nil, nil, err
	}
	var sources []sourceState
	err = d.Vault.View(ctx, func(tx vault.Tx) (err error) {
		sources, err = readSources(tx)
		return err
	})
	for _, s := range sources {
		switch {
		case s.Source.Rule != "" && (agent == "" || s.rule.EventsOf == "" || agent == s.rule.EventsOf || agent == s.rule.To):
			allRules = append(allRules, RuleReport{s.rule, d.activity(&s, deps)})
		case s.Source.Rule == "" && (agent == "" || agent == s.responsibility.Agent):
			allResponsibilities = append(allResponsibilities, ResponsibilityReport{s.responsibility, d.activity(&s, deps)})
		}
	}
	return allRules, allResponsibilities, err
}

// Log returns at most limit of the items that keep accepts, newest first. If before is not zero, only
// items with a lower id are returned.
func (d *Dispatcher) Log(ctx context.Context, before int64, limit int, keep func(Item) bool) (page []Item, more bool, err error) {
	from := ""
	if before > 0 {
		from = sortableKey(before)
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

// TrialResult is what a rule would do with one stored event.
type TrialResult struct {
	EventID    string    `json:"event_id"`
	EventAgent string    `json:"event_agent"`
	Server     string    `json:"server"`
	Name       string    `json:"name"`
	Time       time.Time `json:"time"`
	// Truncated is set if the conditions were tested against less data than the event arrived with.
	Truncated bool `json:"truncated,omitzero"`
	Matches   bool `json:"matches"`
	// Agent, Lane and Prompt are set if a run would start. The agent's redaction is not applied to Prompt.
	Agent  string `json:"agent,omitzero"`
	Lane   string `json:"lane,omitzero"`
	Prompt string `json:"prompt,omitzero"`
}

// Result describes the result for a person.
func (a TrialResult) Result() string {
	result := "no match"
	if a.Agent != "" {
		result = "would run " + a.Agent + " in the " + a.Lane + " lane"
	} else if a.Matches {
		result = "matches"
	}
	if a.Truncated {
		result += " (tried on cut data)"
	}
	return result
}

// Rule returns a stored rule.
func (d *Dispatcher) Rule(ctx context.Context, name string) (rule Rule, err error) {
	source := Source{Rule: name}
	if err := source.Check(); err != nil {
		return rule, err
	}
	err = d.Vault.View(ctx, func(tx vault.Tx) (err error) {
		rule, _, err = rules.Get(tx, source.Key())
		return cmp.Or(err, checkExists(tx, source))
	})
	return rule, err
}

// Try tests a rule against events. It starts nothing and stores nothing.
func (d *Dispatcher) Try(rule Rule, events []subscription.Event) ([]TrialResult, error) {
	task, err := d.taskOf(rule)
	if err != nil {
		return nil, err
	}
	results := make([]TrialResult, len(events))
	for i, stored := range events {
		e := newMatchEvent(stored, stored.Data)
		r := TrialResult{EventID: e.EventID, EventAgent: e.Agent, Server: e.Server, Name: e.Name, Time: e.Time, Truncated: e.Truncated, Matches: rule.matches(e)}
		if item := rule.work(e); r.Matches && rule.Action != Notify {
			r.Agent, r.Lane, r.Prompt = item.Agent, item.Lane, buildPrompt(task, stored)
		}
		results[i] = r
	}
	return results, nil
}
