package autopilot

import (
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// Source names a rule or else a responsibility.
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

// Title is the name alone.
func (s Source) Title() string { return s.Rule + s.Responsibility }

// Key is the trigger of its runs, such as "rule:triage", and its key in the store.
func (s Source) Key() string { return s.Kind() + ":" + s.Title() }

// Check returns an error unless the name is well formed.
func (s Source) Check() error {
	if s.Title() == "" {
		return problem.InField("name", errors.New("the name is empty"))
	}
	return problem.InField("name", server.CheckName(s.Kind(), s.Title()))
}

// State is how a piece of work stands.
type State string

// The states. The last four are final.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	// Interrupted was cut short, perhaps before it began, and is not repeated.
	Interrupted State = "interrupted"
	// Dropped never started.
	Dropped State = "dropped"
)

// The reasons for which work is dropped.
const (
	ExploreLane = "explore_lane"
	QueueFull   = "queue_full"
	Removed     = "removed"
	Replaced    = "replaced"
	PastEnd     = "ended"
)

// Item is one piece of work: what one event, or one turn of a schedule, led to.
type Item struct {
	// ID rises in the order of arrival.
	ID int64 `json:"id"`
	Source
	// Agent does the work, in Lane.
	Agent string `json:"agent"`
	Lane  string `json:"lane"`

	// These are empty for a scheduled check.
	EventAgent   string `json:"event_agent,omitzero"`
	Subscription string `json:"subscription,omitzero"`
	Server       string `json:"server,omitzero"`
	EventName    string `json:"event_name,omitzero"`
	EventID      string `json:"event_id,omitzero"`

	State  State  `json:"state"`
	Reason string `json:"reason,omitzero"`
	// Run is shared by the events that woke a responsibility together.
	Run     string    `json:"run,omitzero"`
	Queued  time.Time `json:"queued"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

// Outcome is the state, in the form "dropped(explore_lane)" for dropped work.
func (i Item) Outcome() string {
	if i.State == Dropped {
		return "dropped(" + i.Reason + ")"
	}
	return string(i.State)
}
