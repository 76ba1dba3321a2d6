// Package autopilot says which work an event or a schedule leads to, when that
// work may start, and what its prompt is.
//
// Work is never in a wider lane than the event that caused it, whichever agent
// does it. Nothing that a server sent can leave its quoting in a prompt.
//
// Known gap: a model may obey quoted text all the same. The lane and the gate's
// rules are what limit the harm.
package autopilot

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

const (
	// MaxText bounds a prompt, an objective and a skill, in bytes.
	MaxText = 64 << 10
	// MaxBudget bounds a daily budget.
	MaxBudget = 100_000
	// DefaultRuleBudget is how often a rule fires in a day at most.
	DefaultRuleBudget = 100
	// OnEvent is the trigger of every rule.
	OnEvent = "mcp_event"
)

// Action is what a rule does.
type Action string

// The actions.
const (
	Delegate Action = "delegate"
	RunSkill Action = "run_skill"
	Notify   Action = "notify"
)

// Rule turns each event that it matches into one piece of work.
type Rule struct {
	Name    string `json:"name"`
	Trigger string `json:"trigger"`
	// EventsOf is the agent whose subscriptions it sees; empty means every agent's.
	EventsOf string            `json:"events_of"`
	When     policy.Conditions `json:"when"`
	Action   Action            `json:"action"`
	// To is the agent that runs; empty means the event's own.
	To     string `json:"to,omitzero"`
	Prompt string `json:"prompt,omitzero"`
	Skill  string `json:"skill,omitzero"`
	// ReadOnly keeps even the work of a normal-mode subscription in the explore lane.
	ReadOnly bool      `json:"read_only"`
	Budget   int       `json:"budget"`
	Created  time.Time `json:"created"`
}

// Source names the rule.
func (r Rule) Source() Source { return Source{Rule: r.Name} }

// Matches reports whether the rule sees the event and it meets the conditions beyond doubt.
func (r Rule) Matches(e Event) bool {
	return (r.EventsOf == "" || r.EventsOf == e.Agent) && r.When.Match(e.fields)
}

// Work is what the rule makes of an event that it matches.
func (r Rule) Work(e Event) Item {
	item := e.item(r.Source())
	item.Agent = cmp.Or(r.To, e.Agent)
	if r.ReadOnly {
		item.Lane = policy.Explore.String()
	}
	return item
}

// RateLimit is how often the rule may fire. Its notices go one at a time, to keep their order.
func (r Rule) RateLimit(perMinute int) RateLimit {
	return RateLimit{Budget: r.Budget, PerMinute: perMinute, Serial: r.Action == Notify}
}

// Check returns an error that names the parameter at fault.
func (r Rule) Check() error {
	var trigger error
	if r.Trigger != OnEvent {
		trigger = problem.InField("trigger", errors.New("the one trigger is "+OnEvent))
	}
	return cmp.Or(r.Source().Check(), trigger, r.checkAction(), checkBudget(r.Budget), CheckConditions(r.When))
}

func (r Rule) checkAction() error {
	switch {
	case r.Action != Delegate && r.Action != RunSkill && r.Action != Notify:
		return problem.InField("action", errors.New("the action is delegate, run_skill or notify"))
	case r.Action != Delegate && r.Prompt != "":
		return problem.InField("prompt", errors.New("only the action delegate takes a prompt"))
	case r.Action != RunSkill && r.Skill != "":
		return problem.InField("skill", errors.New("only the action run_skill takes a skill"))
	case r.Action == Notify && r.To != "":
		return problem.InField("to", errors.New("notify tells people, and runs no agent"))
	case r.Action == RunSkill && r.To == "" && r.EventsOf == "":
		return problem.InField("to", errors.New("a skill is one agent's, so a rule for every agent's events must name the agent that runs it"))
	case r.Action == RunSkill:
		return problem.InField("skill", server.CheckName("skill", r.Skill))
	case r.Action == Delegate:
		return problem.InField("prompt", CheckText("prompt", r.Prompt))
	}
	return nil
}

// CheckText returns an error unless text can be a prompt's task.
func CheckText(what, text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return fmt.Errorf("the %s is empty: say what the agent is to do", what)
	case len(text) > MaxText:
		return fmt.Errorf("the %s is longer than %d KiB: put the material in the workspace, and name its file", what, MaxText>>10)
	case strings.ContainsRune(text, 0):
		return fmt.Errorf("the %s holds a NUL, so it is not text: save it as UTF-8", what)
	}
	return nil
}

func checkBudget(budget int) error {
	if budget < 1 || budget > MaxBudget {
		return problem.InField("budget", fmt.Errorf("the budget is 1 to %d a day", MaxBudget))
	}
	return nil
}
