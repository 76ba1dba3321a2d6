// Package audit describes what goes into the audit log.
package audit

import "time"

// Event names what happened.
type Event string

// The events of the gate.
const (
	ToolCalled  Event = "third_party_tool_call"
	ToolRefused Event = "third_party_tool_refused"
)

// Record is one entry. It never holds a secret, a URL's path, an argument or a result.
type Record struct {
	Time    time.Time `json:"time"` // set by the log
	Event   Event     `json:"event"`
	Agent   string    `json:"agent,omitzero"`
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
