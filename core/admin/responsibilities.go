package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// Responsibilities are in the order of their names.
type Responsibilities struct {
	Responsibilities []autopilot.ResponsibilityReport `json:"responsibilities"`
}

func (c call) listResponsibilities(ctx context.Context, p WorkOwner) (Responsibilities, error) {
	_, duties, err := c.Work.List(ctx, p.Agent)
	return Responsibilities{duties}, err
}

// NewResponsibility has at most one of Every, At and Cron.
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
	duty := autopilot.Responsibility{
		Name: p.Name, Agent: p.Agent, Objective: p.Objective, Zone: cmp.Or(p.Zone, "UTC"), ReadOnly: p.ReadOnly,
		Budget: *cmp.Or(p.Budget, new(autopilot.DefaultResponsibilityBudget)), Created: c.Now(),
	}
	var errs [6]error
	var every, least time.Duration
	_, errs[0] = c.agent(p.Agent)
	duty.When, errs[1] = c.conditions(p.When)
	every, errs[2] = ParseSpan("every", p.Every)
	least, errs[3] = ParseSpan("min_interval", p.MinInterval)
	duty.Cron, errs[4] = p.cronLine()
	duty.Until, errs[5] = c.endDate(p.Until, duty.Zone)
	if err := cmp.Or(errs[:]...); err != nil {
		return added, err
	}
	duty.Every = autopilot.Span(every)
	duty.MinInterval = autopilot.Span(cmp.Or(least, min(every, autopilot.DefaultMinInterval), autopilot.DefaultMinInterval))
	duty.OnEvents = *cmp.Or(p.OnEvents, new(len(duty.When) > 0 || !duty.Scheduled()))
	return c.Work.AddResponsibility(ctx, c.caller.Name, duty, p.Replace)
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
