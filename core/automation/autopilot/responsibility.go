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
	// DefaultResponsibilityBudget is the default limit on a responsibility's runs in a day.
	DefaultResponsibilityBudget = 48
	// defaultMinInterval is the default for the least time between the starts of two runs.
	defaultMinInterval = 5 * time.Minute
	// maxFailures is how many consecutive failures pause a responsibility.
	maxFailures = 3
)

// Duration is a [time.Duration] that is written like "1h30m".
type Duration time.Duration

func (s Duration) String() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(s).String())
}

// MarshalText implements [encoding.TextMarshaler].
func (s Duration) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Duration) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(string(text))
	*s = Duration(length)
	return err
}

// Responsibility is a standing objective of one agent.
type Responsibility struct {
	Name      string `json:"name"`
	Agent     string `json:"agent"`
	Objective string `json:"objective"`
	// OnEvents is set if the agent's own events wake it, provided that they meet When.
	OnEvents bool              `json:"on_events"`
	When     policy.Conditions `json:"when"`
	// Every or Cron schedules its checks. Cron is interpreted in Zone.
	Every Duration `json:"every,omitzero"`
	Cron  string   `json:"cron,omitzero"`
	Zone  string   `json:"zone"`
	// ReadOnly keeps scheduled checks in the explore lane.
	ReadOnly    bool      `json:"read_only"`
	MinInterval Duration  `json:"min_interval"`
	Budget      int       `json:"budget"`
	Until       time.Time `json:"until,omitzero"`
	Created     time.Time `json:"created"`
	// Typed is only shown. The fields above say what happens.
	Typed Typed `json:"typed,omitzero"`
}

// Typed holds settings of a responsibility as a person wrote them. One that was left out is empty.
type Typed struct {
	When        string `json:"when,omitzero"`
	Every       string `json:"every,omitzero"`
	At          string `json:"at,omitzero"`
	Cron        string `json:"cron,omitzero"`
	MinInterval string `json:"min_interval,omitzero"`
	Until       string `json:"until,omitzero"`
}

// DefaultMinIntervalFor returns the least time between runs for a schedule's interval, which may be zero.
func DefaultMinIntervalFor(every Duration) Duration {
	return cmp.Or(min(every, Duration(defaultMinInterval)), Duration(defaultMinInterval))
}

// AsTyped returns Typed. For a responsibility that was stored without it, it returns the simplest texts
// that give the same settings.
func (r Responsibility) AsTyped() Typed {
	if r.Typed != (Typed{}) {
		return r.Typed
	}
	typed := Typed{Cron: r.Cron}
	if at, err := time.Parse("4 15 * * *", r.Cron); err == nil {
		typed = Typed{At: at.Format("15:04")}
	}
	if r.Every > 0 {
		typed.Every = r.Every.String()
	}
	if r.MinInterval > 0 && r.MinInterval != DefaultMinIntervalFor(r.Every) {
		typed.MinInterval = r.MinInterval.String()
	}
	switch {
	case r.Until.IsZero():
	case r.Until.Format(time.TimeOnly) == "00:00:00": // The end of a last day is stored with its zone's offset.
		typed.Until = r.Until.AddDate(0, 0, -1).Format(time.DateOnly)
	default:
		typed.Until = r.Until.Format(time.RFC3339)
	}
	return typed
}

// Source names the responsibility.
func (r Responsibility) Source() Source { return Source{Responsibility: r.Name} }

// Scheduled reports whether it has a schedule.
func (r Responsibility) Scheduled() bool { return r.Every > 0 || r.Cron != "" }

// WokenBy describes its events and its schedule for a person.
func (r Responsibility) WokenBy() string {
	var causes []string
	if r.OnEvents {
		causes = append(causes, "events")
	}
	check := "a check"
	if r.ReadOnly {
		check = "a read-only check"
	}
	if typed := r.AsTyped(); r.Every > 0 {
		causes = append(causes, check+" every "+cmp.Or(typed.Every, r.Every.String()))
	} else if typed.At != "" {
		causes = append(causes, check+" daily at "+typed.At+" "+r.Zone)
	} else if r.Cron != "" {
		causes = append(causes, check+` at "`+r.Cron+`" `+r.Zone)
	}
	return strings.Join(causes, " and ")
}

// matches reports whether an event is meant for the responsibility, whatever the event's lane.
func (r Responsibility) matches(e matchEvent) bool {
	return r.OnEvents && e.Agent == r.Agent && r.When.Match(e.fields)
}

// work returns the work for a matching event. Only an event in the normal lane wakes a responsibility,
// so the work of any other is dropped.
func (r Responsibility) work(e matchEvent) Item {
	item := e.item(r.Source())
	if item.Lane != policy.Normal.String() {
		item.State, item.Reason = Dropped, reasonExploreLane
	}
	return item
}

// scheduledWork returns the work for one scheduled check.
func (r Responsibility) scheduledWork() Item {
	lane := policy.Normal
	if r.ReadOnly {
		lane = policy.Explore
	}
	return Item{Source: r.Source(), Agent: r.Agent, Lane: lane.String(), State: Waiting}
}

func (r Responsibility) rateLimit() rateLimit {
	return rateLimit{Budget: r.Budget, MinInterval: time.Duration(r.MinInterval), Serial: true, Until: r.Until}
}

// Check returns an error that names the parameter at fault.
func (r Responsibility) Check() error {
	return cmp.Or(
		r.Source().Check(), problem.InField("objective", checkText("objective", r.Objective)),
		r.checkTimes(), checkBudget(r.Budget), checkConditions(r.When),
	)
}

func (r Responsibility) checkTimes() error {
	switch {
	case r.Every > 0 && r.Cron != "":
		return problem.InField("every", errors.New("give one schedule: an interval, a time of day or a cron line"))
	case r.Every > 0 && r.Every < r.MinInterval:
		return problem.InField("every", errors.New("the schedule's interval is shorter than the minimum interval of "+r.MinInterval.String()+": change one"))
	case r.Every > 0 && r.Every < Duration(time.Second):
		return problem.InField("every", errors.New("the interval must be at least 1s"))
	case !r.OnEvents && !r.Scheduled():
		return problem.InField("on_events", errors.New("nothing would wake it: give it events or a schedule"))
	case !r.OnEvents && len(r.When) > 0:
		return problem.InField("when", errors.New("conditions are for events: let events wake it, or give none"))
	case r.ReadOnly && !r.Scheduled():
		return problem.InField("read_only", errors.New("only scheduled checks can be read-only; a rule does read-only work on events"))
	case r.rateLimit().ended(r.Created):
		return problem.InField("until", errors.New("the end date has passed"))
	}
	return nil
}
