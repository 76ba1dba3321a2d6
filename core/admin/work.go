package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// maxConditions bounds the text of a rule's conditions, which every event pays for.
const maxConditions = 16 << 10

// WorkOwner selects what concerns one agent, or everything.
type WorkOwner struct {
	Agent string `json:"agent_id"`
}

func (p WorkOwner) subject() (server.ID, error) { return agentOrAll(p.Agent) }

// AutopilotRules are in the order of their names.
type AutopilotRules struct {
	Rules []autopilot.RuleReport `json:"rules"`
}

func (c call) listAutopilot(ctx context.Context, p WorkOwner) (AutopilotRules, error) {
	rules, _, err := c.Work.List(ctx, p.Agent)
	return AutopilotRules{rules}, err
}

// NewAutopilotRule sees the events of either one agent or all.
type NewAutopilotRule struct {
	Name      string `json:"name"`
	Trigger   string `json:"trigger"`
	Agent     string `json:"agent_id"`
	AllAgents bool   `json:"all_agents"`
	// When is one condition, a list of them, or a string that holds either as JSON or TOML.
	When     rawjson.Value    `json:"when"`
	Action   autopilot.Action `json:"action"`
	To       string           `json:"to"`
	Prompt   string           `json:"prompt"`
	Skill    string           `json:"skill"`
	ReadOnly bool             `json:"read_only"`
	Budget   *int             `json:"budget"`
	// Replace lets it take the place of a rule of the same name.
	Replace bool `json:"replace"`
}

func (p NewAutopilotRule) subject() (server.ID, error) { return agentOrAll(p.Agent) }

func (c call) draftRule(p NewAutopilotRule) (rule autopilot.Rule, err error) {
	rule = autopilot.Rule{
		Name: p.Name, Trigger: cmp.Or(p.Trigger, autopilot.OnEvent), EventsOf: p.Agent, Action: p.Action, To: p.To, Prompt: p.Prompt,
		Skill: strings.TrimSuffix(p.Skill, ".md"), ReadOnly: p.ReadOnly, Budget: *cmp.Or(p.Budget, new(autopilot.DefaultRuleBudget)), Created: c.Now(),
	}
	if p.AllAgents == (p.Agent != "") {
		return rule, problem.InField("agent_id", errors.New("say whose events the rule sees: either one agent's, or all agents'"))
	}
	for parameter, name := range map[string]string{"agent_id": p.Agent, "to": p.To} {
		if name == "" {
			continue
		}
		if err = server.CheckName("agent", name); err == nil {
			_, err = c.Installer.Agent(name)
		}
		if err != nil {
			return rule, problem.InField(parameter, err)
		}
	}
	rule.When, err = c.conditions(p.When)
	return rule, err
}

func (c call) conditions(when rawjson.Value) (all policy.Conditions, err error) {
	if len(when) > maxConditions {
		return nil, problem.InField("when", fmt.Errorf("the conditions are longer than %d KiB", maxConditions>>10))
	}
	if text, written := when.Text(); written {
		if text = strings.TrimSpace(text); text == "" {
			return nil, nil
		}
		if when, err = rawjson.Parse([]byte(text)); err != nil {
			if all, err = c.ParseConditions(text); err != nil {
				err = fmt.Errorf(`%w; conditions look like [{ field = "name", op = "eq", value = "issue.opened" }]`, err)
			}
			return all, problem.InField("when", err)
		}
	}
	if when.IsNull() {
		return nil, nil
	} else if when.IsObject() {
		when = rawjson.Array(when)
	}
	if json.Unmarshal(when, &all, json.RejectUnknownMembers(true)) != nil {
		return nil, problem.InField("when", errors.New("a condition is an object with field, op and value, or with a list under all or any"))
	}
	return all, nil
}

func (c call) addAutopilot(ctx context.Context, p NewAutopilotRule) (autopilot.Rule, error) {
	rule, err := c.draftRule(p)
	if err != nil {
		return rule, err
	}
	return rule, c.Work.AddRule(ctx, c.caller.Name, rule, p.Replace)
}

// AutopilotTrial tries a stored rule, or else one that is not stored, on the newest events.
type AutopilotTrial struct {
	Name  string            `json:"name"`
	Draft *NewAutopilotRule `json:"rule"`
	Limit int               `json:"limit"`
}

// TrialResult is newest first.
type TrialResult struct {
	Events []autopilot.Attempt `json:"events"`
}

func (c call) tryAutopilot(ctx context.Context, p AutopilotTrial) (tried TrialResult, err error) {
	var rule autopilot.Rule
	switch err = within("limit", p.Limit, maxRecords); {
	case err != nil:
	case (p.Name == "") == (p.Draft == nil):
		err = problem.InField("name", errors.New("give either the name of a rule, or a rule to try"))
	case p.Draft == nil:
		rule, err = c.Work.Rule(ctx, p.Name)
	default:
		rule, err = c.draftRule(*p.Draft)
		rule.Name = cmp.Or(rule.Name, "draft")
	}
	if err != nil {
		return tried, err
	}
	stored, _, err := c.Events.Events(ctx, events.Filter{Agent: rule.EventsOf, Limit: cmp.Or(p.Limit, defaultRecords)})
	if err == nil {
		tried.Events, err = c.Work.Try(rule, stored)
	}
	return tried, err
}

// WorkName names a rule or a responsibility.
type WorkName struct {
	Name string `json:"name"`
}

// WorkPause pauses a rule or a responsibility, or with Resume ends its pause.
type WorkPause struct {
	Name   string `json:"name"`
	Resume bool   `json:"resume"`
}

func (c call) pauseAutopilot(ctx context.Context, p WorkPause) (None, error) {
	return None{}, c.Work.Pause(ctx, c.caller.Name, autopilot.Source{Rule: p.Name}, !p.Resume)
}

func (c call) removeAutopilot(ctx context.Context, p WorkName) (None, error) {
	return None{}, c.Work.Remove(ctx, c.caller.Name, autopilot.Source{Rule: p.Name})
}

// WorkFilter selects a page of work. An empty member selects everything.
type WorkFilter struct {
	autopilot.Source
	// Kind is "rule" or "responsibility".
	Kind  string          `json:"kind"`
	Agent string          `json:"agent_id"`
	State autopilot.State `json:"state"`
	// Before is the last id of the page before.
	Before int64 `json:"before"`
	Limit  int   `json:"limit"`
}

func (p WorkFilter) subject() (server.ID, error) { return agentOrAll(p.Agent) }

// WorkPage is newest first.
type WorkPage struct {
	Items []autopilot.Item `json:"items"`
	// More is set if there are older ones.
	More bool `json:"more"`
}

func (c call) listWork(ctx context.Context, p WorkFilter) (page WorkPage, err error) {
	states := []autopilot.State{"", autopilot.Waiting, autopilot.Running, autopilot.Succeeded, autopilot.Failed, autopilot.Interrupted, autopilot.Dropped}
	switch err := within("limit", p.Limit, autopilot.MaxFinishedItems); {
	case err != nil:
		return page, err
	case !slices.Contains(states, p.State):
		return page, problem.InField("state", errors.New("the state is waiting, running, succeeded, failed, interrupted or dropped"))
	case !slices.Contains([]string{"", "rule", "responsibility"}, p.Kind):
		return page, problem.InField("kind", errors.New("the kind is rule or responsibility"))
	}
	page.Items, page.More, err = c.Work.Log(ctx, p.Before, cmp.Or(p.Limit, defaultRecords), func(item autopilot.Item) bool {
		return (p.Title() == "" || p.Source == item.Source) && (p.Kind == "" || p.Kind == item.Kind()) &&
			(p.State == "" || p.State == item.State) && (p.Agent == "" || p.Agent == item.Agent || p.Agent == item.EventAgent)
	})
	return page, err
}
