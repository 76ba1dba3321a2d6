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
	// MaxText is the most bytes of a prompt, an objective or a skill.
	MaxText = 64 << 10
	// maxBudget is the largest daily budget.
	maxBudget = 100_000
	// DefaultRuleBudget is the default limit on how often a rule fires in a day.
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
	// TypedWhen is the text in which a person gave the conditions, if they did.
	TypedWhen string `json:"typed_when,omitzero"`
	Action    Action `json:"action"`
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

// matches reports whether the event belongs to an agent that the rule watches, and certainly meets its
// conditions.
func (r Rule) matches(e matchEvent) bool {
	return (r.EventsOf == "" || r.EventsOf == e.Agent) && r.When.Match(e.fields)
}

// work returns the work for a matching event.
func (r Rule) work(e matchEvent) Item {
	item := e.item(r.Source())
	item.Agent = cmp.Or(r.To, e.Agent)
	if r.ReadOnly {
		item.Lane = policy.Explore.String()
	}
	return item
}

// rateLimit returns the rule's limits. Its notices are sent one at a time, to keep them in order.
func (r Rule) rateLimit(perMinute int) rateLimit {
	return rateLimit{Budget: r.Budget, PerMinute: perMinute, Serial: r.Action == Notify}
}

// Check returns an error that names the parameter at fault.
func (r Rule) Check() error {
	var trigger error
	if r.Trigger != OnEvent {
		trigger = problem.InField("trigger", errors.New("the only trigger is "+OnEvent))
	}
	return cmp.Or(r.Source().Check(), trigger, r.checkAction(), checkBudget(r.Budget), checkConditions(r.When))
}

func (r Rule) checkAction() error {
	switch {
	case r.Action != Delegate && r.Action != RunSkill && r.Action != Notify:
		return problem.InField("action", errors.New("the action must be delegate, run_skill or notify"))
	case r.Action != Delegate && r.Prompt != "":
		return problem.InField("prompt", errors.New("only a rule that runs a prompt takes one: leave it empty"))
	case r.Action != RunSkill && r.Skill != "":
		return problem.InField("skill", errors.New("only a rule that runs a skill takes one: leave it empty"))
	case r.Action == Notify && r.To != "":
		return problem.InField("to", errors.New("a rule that notifies people runs no agent"))
	case r.Action == RunSkill && r.To == "" && r.EventsOf == "":
		return problem.InField("to", errors.New("a skill belongs to one agent, so a rule for every agent's events must name the agent that runs it"))
	case r.Action == RunSkill:
		return problem.InField("skill", server.CheckName("skill", r.Skill))
	case r.Action == Delegate:
		return problem.InField("prompt", checkText("prompt", r.Prompt))
	}
	return nil
}

// checkText returns an error unless text is usable as the task of a prompt.
func checkText(what, text string) error {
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
	if budget < 1 || budget > maxBudget {
		return problem.InField("budget", fmt.Errorf("the budget must be 1 to %d a day", maxBudget))
	}
	return nil
}
