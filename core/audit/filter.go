package audit

import "time"

// Filter selects records. A field that is left empty selects all.
type Filter struct {
	Agent   string
	Server  string
	Tool    string
	Event   Event
	Verdict string
	Since   time.Time // inclusive
}

// Match reports whether r meets every condition.
func (f Filter) Match(r Record) bool {
	return selects(f.Agent, r.Agent) && selects(f.Server, r.Server) && selects(f.Tool, r.Tool) &&
		selects(f.Event, r.Event) && selects(f.Verdict, r.Verdict) && !r.Time.Before(f.Since)
}

func selects[T ~string](want, got T) bool { return want == "" || want == got }
