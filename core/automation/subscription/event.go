package subscription

import (
	"time"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/gate/injection"
	"github.com/toolgate/toolgate/core/rawjson"
)

// MaxData is the size of the largest data that is stored as it came, in bytes.
const MaxData = 16 << 10

// maxEventID bounds what is kept of a server's id. Repeats are told by all of it.
const maxEventID = 256

// Event is a stored mcp.event. EventID, Occurred and Data are the server's word.
type Event struct {
	// ID is Toolgate's own: unique, safe as a key, and in the order of arrival.
	ID           string `json:"id"`
	Subscription string `json:"subscription"`
	Agent        string `json:"agent"`
	Server       string `json:"server"`
	Name         string `json:"name"`
	EventID      string `json:"event_id"`
	Lane         Mode   `json:"lane"`
	// Time is when it was stored.
	Time     time.Time     `json:"time"`
	Occurred time.Time     `json:"occurred,omitzero"`
	Data     rawjson.Value `json:"data"`
	// Truncated says that Data is a string, which holds the start of the data's JSON text.
	Truncated  bool `json:"truncated,omitzero"`
	Suspicious bool `json:"suspicious"`
}

// NewEvent scans all of data and keeps at most [MaxData] of it. Whoever stores the event sets ID and Time.
func (s Subscription) NewEvent(name, eventID string, occurred time.Time, data rawjson.Value) Event {
	e := Event{
		Subscription: s.ID, Agent: s.Agent, Server: s.Server, Lane: s.Mode,
		Name: name, EventID: Truncate(eventID, maxEventID), Occurred: occurred, Data: data,
		Suspicious: injection.ScanJSON(data).Suspicious() || injection.Scan(eventID).Suspicious(),
	}
	if len(data) > MaxData {
		e.Data, e.Truncated = rawjson.String(Truncate(string(data[:MaxData+1]), MaxData)), true
	}
	return e
}

// Truncate returns the whole characters among the first bytes of text.
func Truncate(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	for bytes > 0 && !utf8.RuneStart(text[bytes]) {
		bytes--
	}
	return text[:bytes]
}
