// Package audit describes what goes into the audit log.
package audit

import "time"

// Record is one entry. It never holds a secret, a URL's path, an argument or a result.
type Record struct {
	Time    time.Time `json:"time"` // set by the log
	Event   Event     `json:"event"`
	Agent   string    `json:"agent,omitzero"`
	Lane    string    `json:"lane,omitzero"` // when a request was not in the normal lane
	Server  string    `json:"server,omitzero"`
	Tool    string    `json:"tool,omitzero"`
	Method  string    `json:"method,omitzero"` // when it was not a tool call
	Effect  string    `json:"effect,omitzero"`
	Verdict string    `json:"verdict,omitzero"`
	Rule    string    `json:"rule,omitzero"`
	Host    string    `json:"host,omitzero"`
	Auth    string    `json:"auth,omitzero"`
	By      string    `json:"by,omitzero"`     // the person who acted
	Detail  string    `json:"detail,omitzero"` // a fixed word or an id, never a peer's text
}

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
