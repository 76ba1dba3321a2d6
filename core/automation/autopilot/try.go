package autopilot

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Attempt is what a rule would make of one event.
type Attempt struct {
	EventID    string    `json:"event_id"`
	EventAgent string    `json:"event_agent"`
	Server     string    `json:"server"`
	Name       string    `json:"name"`
	Time       time.Time `json:"time"`
	// Truncated means that the conditions saw less than they did on arrival.
	Truncated bool `json:"truncated,omitzero"`
	Matches   bool `json:"matches"`
	// These are set if a run would start. The agent's redaction is not applied to Prompt.
	Agent  string `json:"agent,omitzero"`
	Lane   string `json:"lane,omitzero"`
	Prompt string `json:"prompt,omitzero"`
}

// Result words it for a person.
func (a Attempt) Result() string {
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
		return cmp.Or(err, exists(tx, source))
	})
	return rule, err
}

// Try starts nothing and stores nothing.
func (d *Dispatcher) Try(rule Rule, events []subscription.Event) ([]Attempt, error) {
	task, err := d.vet(rule)
	if err != nil {
		return nil, err
	}
	attempts := make([]Attempt, len(events))
	for i, stored := range events {
		e := NewEvent(stored, stored.Data)
		a := Attempt{EventID: e.EventID, EventAgent: e.Agent, Server: e.Server, Name: e.Name, Time: e.Time, Truncated: e.Truncated, Matches: rule.Matches(e)}
		if item := rule.Work(e); a.Matches && rule.Action != Notify {
			a.Agent, a.Lane, a.Prompt = item.Agent, item.Lane, Prompt(task, stored)
		}
		attempts[i] = a
	}
	return attempts, nil
}

// vet returns a valid rule's task: its prompt, or its skill as that is now.
func (d *Dispatcher) vet(rule Rule) (task string, err error) {
	if err := rule.Check(); err != nil || rule.Action != RunSkill {
		return rule.Prompt, err
	}
	if task, err = d.Skill(cmp.Or(rule.To, rule.EventsOf), rule.Skill); err == nil {
		err = CheckText("skill "+rule.Skill, task)
	}
	return task, problem.InField("skill", err)
}
