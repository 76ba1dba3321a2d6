package autopilot

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
)

const (
	// DefaultResponsibilityBudget is how often a responsibility runs in a day at most.
	DefaultResponsibilityBudget = 48
	// DefaultMinInterval lies between the starts of two of its runs.
	DefaultMinInterval = 5 * time.Minute
	// MaxFailures in a row pause it.
	MaxFailures = 3
)

// Span is a duration that is written like "1h30m".
type Span time.Duration

func (s Span) String() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(s).String())
}

// MarshalText implements [encoding.TextMarshaler].
func (s Span) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Span) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(string(text))
	*s = Span(length)
	return err
}

// Responsibility is a standing objective of one agent.
type Responsibility struct {
	Name      string `json:"name"`
	Agent     string `json:"agent"`
	Objective string `json:"objective"`
	// OnEvents lets those of the agent's own events wake it that meet When.
	OnEvents bool              `json:"on_events"`
	When     policy.Conditions `json:"when"`
	// Every or Cron, which is read in Zone, schedules its checks.
	Every Span   `json:"every,omitzero"`
	Cron  string `json:"cron,omitzero"`
	Zone  string `json:"zone"`
	// ReadOnly keeps scheduled checks in the explore lane.
	ReadOnly    bool      `json:"read_only"`
	MinInterval Span      `json:"min_interval"`
	Budget      int       `json:"budget"`
	Until       time.Time `json:"until,omitzero"`
	Created     time.Time `json:"created"`
}

// Source names the responsibility.
func (r Responsibility) Source() Source { return Source{Responsibility: r.Name} }

// Scheduled reports whether it has a schedule.
func (r Responsibility) Scheduled() bool { return r.Every > 0 || r.Cron != "" }

// WokenBy words its events and its schedule for a person.
func (r Responsibility) WokenBy() string {
	var causes []string
	if r.OnEvents {
		causes = append(causes, "events")
	}
	check := "a check"
	if r.ReadOnly {
		check = "a read-only check"
	}
	if r.Every > 0 {
		causes = append(causes, check+" every "+r.Every.String())
	} else if r.Cron != "" {
		causes = append(causes, check+` at "`+r.Cron+`" `+r.Zone)
	}
	return strings.Join(causes, " and ")
}

// Matches reports whether an event concerns it, whatever the event's lane.
func (r Responsibility) Matches(e Event) bool {
	return r.OnEvents && e.Agent == r.Agent && r.When.Match(e.fields)
}

// Work is what it makes of an event that it matches: only the normal lane wakes it.
func (r Responsibility) Work(e Event) Item {
	item := e.item(r.Source())
	if item.Lane != policy.Normal.String() {
		item.State, item.Reason = Dropped, ExploreLane
	}
	return item
}

// ScheduledWork is one scheduled check.
func (r Responsibility) ScheduledWork() Item {
	lane := policy.Normal
	if r.ReadOnly {
		lane = policy.Explore
	}
	return Item{Source: r.Source(), Agent: r.Agent, Lane: lane.String(), State: Waiting}
}

// RateLimit is how often it may run.
func (r Responsibility) RateLimit() RateLimit {
	return RateLimit{Budget: r.Budget, MinInterval: time.Duration(r.MinInterval), Serial: true, Until: r.Until}
}

// Check returns an error that names the parameter at fault.
func (r Responsibility) Check() error {
	return cmp.Or(
		r.Source().Check(), problem.InField("objective", CheckText("objective", r.Objective)),
		r.checkTimes(), checkBudget(r.Budget), CheckConditions(r.When),
	)
}

func (r Responsibility) checkTimes() error {
	switch {
	case r.Every > 0 && r.Cron != "":
		return problem.InField("every", errors.New("give one schedule: an interval, a time of day or a cron line"))
	case r.Every > 0 && r.Every < r.MinInterval:
		return problem.InField("every", errors.New("the schedule's interval is shorter than the minimum interval of "+r.MinInterval.String()+": change one"))
	case r.Every > 0 && r.Every < Span(time.Second):
		return problem.InField("every", errors.New("the interval is at least 1s"))
	case !r.OnEvents && !r.Scheduled():
		return problem.InField("on_events", errors.New("nothing would wake it: give it events or a schedule"))
	case !r.OnEvents && len(r.When) > 0:
		return problem.InField("when", errors.New("conditions are for events: let events wake it, or give none"))
	case r.ReadOnly && !r.Scheduled():
		return problem.InField("read_only", errors.New("only scheduled checks can be read-only; a rule does read-only work on events"))
	case r.RateLimit().Ended(r.Created):
		return problem.InField("until", errors.New("the end date has passed"))
	}
	return nil
}
