package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// The methods for autopilot rules and responsibilities. [AutopilotLog] lists the work of both.
var (
	AutopilotList        = reads("autopilot.list", Admins, call.listAutopilot)
	AutopilotAdd         = changes("autopilot.add", Admins, call.addAutopilot)
	AutopilotTry         = reads("autopilot.try", Admins, call.tryAutopilot)
	AutopilotPause       = changes("autopilot.pause", Admins, call.pauseAutopilot)
	AutopilotRemove      = changes("autopilot.remove", Admins, call.removeAutopilot)
	AutopilotLog         = reads("autopilot.log", Admins, call.listWork)
	AutopilotRetry       = changes("autopilot.retry", Admins, call.retryWork)
	ResponsibilityList   = reads("responsibilities.list", Admins, call.listResponsibilities)
	ResponsibilityAdd    = changes("responsibilities.add", Admins, call.addResponsibility)
	ResponsibilityPause  = changes("responsibilities.pause", Admins, call.pauseResponsibility)
	ResponsibilityRemove = changes("responsibilities.remove", Admins, call.removeResponsibility)
)

// maxConditions limits the text of a rule's conditions, since they are evaluated for every event.
const maxConditions = 16 << 10

// AutopilotRules lists rules by name.
type AutopilotRules struct {
	Rules []autopilot.RuleReport `json:"rules"`
}

func (c call) listAutopilot(ctx context.Context, p AnyAgent) (AutopilotRules, error) {
	rules, _, err := c.Work.List(ctx, p.Agent)
	return AutopilotRules{rules}, err
}

// NewAutopilotRule describes a rule to add, for the events of either one agent or all.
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

func (c call) parseRule(p NewAutopilotRule) (rule autopilot.Rule, err error) {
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
			_, err = c.Servers.Settings.Agent(name)
		}
		if err != nil {
			return rule, problem.InField(parameter, err)
		}
	}
	rule.TypedWhen, _ = p.When.Text()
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
				err = fmt.Errorf(`%w; a condition has a field, an op and a value, as in { field = "name", op = "eq", value = "issue.opened" }`, err)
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
	rule, err := c.parseRule(p)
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

// TrialResult says what the rule makes of each event, newest first.
type TrialResult struct {
	Events []autopilot.TrialResult `json:"events"`
}

func (c call) tryAutopilot(ctx context.Context, p AutopilotTrial) (tried TrialResult, err error) {
	var rule autopilot.Rule
	switch err = within("limit", p.Limit, MaxPage); {
	case err != nil:
	case (p.Name == "") == (p.Draft == nil):
		err = problem.InField("name", errors.New("give either the name of a rule, or a rule to try"))
	case p.Draft == nil:
		rule, err = c.Work.Rule(ctx, p.Name)
	default:
		rule, err = c.parseRule(*p.Draft)
		rule.Name = cmp.Or(rule.Name, "draft")
	}
	if err != nil {
		return tried, err
	}
	stored, _, err := c.Events.Events(ctx, events.Filter{Agent: rule.EventsOf, Limit: cmp.Or(p.Limit, defaultPage)})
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

// WorkPage is a page of work, newest first.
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
	page.Items, page.More, err = c.Work.Log(ctx, p.Before, cmp.Or(p.Limit, defaultPage), func(item autopilot.Item) bool {
		return (p.Name() == "" || p.Source == item.Source) && (p.Kind == "" || p.Kind == item.Kind()) &&
			(p.State == "" || p.State == item.State) && (p.Agent == "" || p.Agent == item.Agent || p.Agent == item.EventAgent)
	})
	return page, err
}

// WorkID names a piece of work.
type WorkID struct {
	ID int64 `json:"id"`
	// All includes the other work of its rule or responsibility that has ended for the same reason.
	All bool `json:"all"`
}

func (p WorkID) describe(record *audit.Record) error {
	if p.ID < 1 {
		return problem.InField("id", errors.New("give the id of a piece of work"))
	}
	record.Detail = strconv.FormatInt(p.ID, 10)
	return nil
}

func (c call) retryWork(ctx context.Context, p WorkID) (page WorkPage, err error) {
	page.Items, err = c.Work.Retry(ctx, p.ID, p.All)
	return page, err
}

// Responsibilities lists responsibilities by name.
type Responsibilities struct {
	Responsibilities []autopilot.ResponsibilityReport `json:"responsibilities"`
}

func (c call) listResponsibilities(ctx context.Context, p AnyAgent) (Responsibilities, error) {
	_, all, err := c.Work.List(ctx, p.Agent)
	return Responsibilities{all}, err
}

// NewResponsibility describes a responsibility to add. It has at most one of Every, At and Cron.
type NewResponsibility struct {
	Name      string `json:"name"`
	Agent     string `json:"agent_id"`
	Objective string `json:"objective"`
	// OnEvents is by default true with conditions, or without a schedule.
	OnEvents    *bool         `json:"on_events"`
	When        rawjson.Value `json:"when"`
	Every       string        `json:"every"`
	At          string        `json:"at"`
	Cron        string        `json:"cron"`
	Zone        string        `json:"zone"`
	ReadOnly    bool          `json:"read_only"`
	MinInterval string        `json:"min_interval"`
	Budget      *int          `json:"budget"`
	// Until is its last day, or a time as in RFC 3339.
	Until string `json:"until"`
	// Replace lets it take the place of a responsibility of the same name.
	Replace bool `json:"replace"`
}

func (p NewResponsibility) subject() (server.ID, error) { return agentNamed(p.Agent) }

func (c call) addResponsibility(ctx context.Context, p NewResponsibility) (added autopilot.ResponsibilityReport, err error) {
	wanted, err := c.parseResponsibility(p)
	if err != nil {
		return added, err
	}
	return c.Work.AddResponsibility(ctx, c.caller.Name, wanted, p.Replace)
}

func (c call) parseResponsibility(p NewResponsibility) (autopilot.Responsibility, error) {
	wanted := autopilot.Responsibility{
		Name: p.Name, Agent: p.Agent, Objective: p.Objective, Zone: cmp.Or(p.Zone, "UTC"), ReadOnly: p.ReadOnly,
		Budget: *cmp.Or(p.Budget, new(autopilot.DefaultResponsibilityBudget)), Created: c.Now(),
		Typed: autopilot.Typed{Every: p.Every, At: p.At, Cron: p.Cron, MinInterval: p.MinInterval, Until: p.Until},
	}
	wanted.Typed.When, _ = p.When.Text()
	var errs [6]error
	var every, minInterval time.Duration
	_, errs[0] = c.agent(p.Agent)
	wanted.When, errs[1] = c.conditions(p.When)
	every, errs[2] = parseSpan("every", p.Every)
	minInterval, errs[3] = parseSpan("min_interval", p.MinInterval)
	wanted.Cron, errs[4] = p.cronLine()
	wanted.Until, errs[5] = c.endDate(p.Until, wanted.Zone)
	if err := cmp.Or(errs[:]...); err != nil {
		return wanted, err
	}
	wanted.Every = autopilot.Duration(every)
	wanted.MinInterval = cmp.Or(autopilot.Duration(minInterval), autopilot.DefaultMinIntervalFor(wanted.Every))
	wanted.OnEvents = *cmp.Or(p.OnEvents, new(len(wanted.When) > 0 || !wanted.Scheduled()))
	return wanted, nil
}

func (p NewResponsibility) cronLine() (string, error) {
	if p.At == "" {
		return p.Cron, nil
	}
	at, err := time.Parse("15:04", p.At)
	if err != nil || p.Cron != "" {
		return "", problem.InField("at", errors.New("write a time of day such as 09:00 or 17:30, and no other schedule"))
	}
	return fmt.Sprintf("%d %d * * *", at.Minute(), at.Hour()), nil
}

func (c call) endDate(text, zoneName string) (time.Time, error) {
	zone, err := c.Work.Location(zoneName)
	if err != nil || text == "" {
		return time.Time{}, err
	}
	if day, err := time.ParseInLocation(time.DateOnly, text, zone); err == nil {
		return day.AddDate(0, 0, 1), nil
	}
	end, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return end, problem.InField("until", errors.New("write the last day as 2030-01-31, or a time as 2030-01-31T17:00:00Z"))
	}
	return end, nil
}

func (c call) pauseResponsibility(ctx context.Context, p WorkPause) (None, error) {
	return None{}, c.Work.Pause(ctx, c.caller.Name, autopilot.Source{Responsibility: p.Name}, !p.Resume)
}

func (c call) removeResponsibility(ctx context.Context, p WorkName) (None, error) {
	return None{}, c.Work.Remove(ctx, c.caller.Name, autopilot.Source{Responsibility: p.Name})
}
