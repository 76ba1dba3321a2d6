package server

import (
	"fmt"
	"slices"
	"time"
)

// LogKind says what a [LogEntry] is about.
type LogKind string

// The kinds of log entries. A remote server has only Ready, Overdue and Failed.
const (
	// Output is what a local server printed besides its messages.
	Output  LogKind = "output"
	Started LogKind = "started"
	// Ready means that the server has answered the handshake.
	Ready LogKind = "ready"
	// Overdue means that the server keeps a client waiting for its handshake or its tools. It may yet answer.
	Overdue LogKind = "overdue"
	// Exited is an exit of the server's own accord, and Stopped one that Toolgate asked for.
	Exited  LogKind = "exited"
	Stopped LogKind = "stopped"
	Failed  LogKind = "failed"
)

// LogEntry is a part of a server's log. It holds none of the server's known secrets.
type LogEntry struct {
	// Time is zero for output that an earlier version has kept.
	Time time.Time `json:"time,omitzero"`
	// Process is the id of the Toolgate process that ran or contacted the server.
	Process int     `json:"process,omitzero"`
	Kind    LogKind `json:"kind"`
	Text    string  `json:"text"`
}

// In returns an entry of one line for a person, with its time in a zone. A mark tells Toolgate's own lines from the server's.
func (e LogEntry) In(zone *time.Location) string {
	mark := "*"
	if e.Kind == Output {
		mark = "|"
	}
	if e.Time.IsZero() {
		return mark + " " + e.Text
	}
	return fmt.Sprintf("%s [%d] %s %s", e.Time.In(zone).Format(time.DateTime), e.Process, mark, e.Text)
}

// Log is the latest entries about a server, oldest first.
type Log struct {
	Entries []LogEntry `json:"entries"`
	// Cursor stands for the end of the log, so that a later reading can begin there.
	Cursor string `json:"cursor"`
}

// Last returns the latest entry of one of the kinds, or nil.
func (l Log) Last(kinds ...LogKind) *LogEntry {
	for _, entry := range slices.Backward(l.Entries) {
		if slices.Contains(kinds, entry.Kind) {
			return &entry
		}
	}
	return nil
}

// QuotedOutput stands between how a local server ended and its last output, in an error's text.
const QuotedOutput = "; its last output was:\n"
