package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

// The methods for looking at one server.
var (
	ServerShow   = reads("servers.show", Admins, call.showServer)
	ServerLogs   = reads("servers.logs", Admins, call.serverLog)
	ServerStderr = reads("servers.stderr", Admins, call.serverStderr)
)

// ServerDetails is all that may be shown of one server.
type ServerDetails struct {
	install.Details
	// Clients are the entries through which the user's clients reach it. ClientsRead names the clients whose configs
	// were read, and is empty in a gateway that may serve other people. ClientsUnread names the files that could not be.
	Clients       []doctor.Entry `json:"clients"`
	ClientsRead   []string       `json:"clients_read"`
	ClientsUnread []string       `json:"clients_unread,omitempty"`
	// LastStart is when it last answered a handshake, and LastError the last failure or unasked exit in its log, which may be over.
	LastStart time.Time        `json:"last_start,omitzero"`
	LastError *server.LogEntry `json:"last_error,omitzero"`
}

// ClientUses says for each of Clients where the entry is, for a person.
func (d ServerDetails) ClientUses() (uses []string) {
	for _, e := range d.Clients {
		use := e.Title + ", as " + e.Name
		if e.Serves.Name == "" {
			use = e.Title + ", in the merged view " + e.Name
		}
		if e.Project != "" {
			use += ", for " + e.Project
		}
		uses = append(uses, use+" ("+e.Path+")")
	}
	return uses
}

func (c call) showServer(ctx context.Context, p OfServer) (d ServerDetails, err error) {
	record, details, err := c.Servers.Details(ctx, p.id())
	if err != nil {
		return d, err
	}
	d.Details = details
	if c.Inventory != nil {
		inventory := c.Inventory(ctx)
		d.Clients, d.ClientsRead = inventory.Using(record), inventory.Titles()
		for _, unread := range inventory.Unread {
			d.ClientsUnread = append(d.ClientsUnread, unread.Path)
		}
	}
	log, _ := c.readLog(record, "") // A log that cannot be read must not hide the rest.
	if ready := log.Last(server.Ready); ready != nil {
		d.LastStart = ready.Time
	}
	d.LastError = log.Last(server.Failed, server.Exited)
	return d, nil
}

// LogQuery asks for a server's log.
type LogQuery struct {
	OfServer
	// Cursor, from an earlier answer, leaves out all that had come by then.
	Cursor string `json:"cursor"`
	// Limit, unless it is zero, leaves out all but so many of the latest lines.
	Limit int `json:"limit"`
}

// maxLogLimit is more lines than a log can hold.
const maxLogLimit = 1_000_000

// ServerLog has an entry for each line.
type ServerLog struct {
	server.Log
	// Omitted counts the earlier lines that the limit has left out.
	Omitted int `json:"omitted"`
	// Remote is set for a server whose own output is not known here.
	Remote bool `json:"remote"`
}

func (c call) serverLog(ctx context.Context, p LogQuery) (shown ServerLog, err error) {
	if err := within("limit", p.Limit, maxLogLimit); err != nil {
		return shown, err
	}
	record, err := c.server(ctx, p.id())
	if err != nil {
		return shown, err
	}
	log, err := c.readLog(record, p.Cursor)
	shown.Cursor, shown.Remote = log.Cursor, record.Remote != nil
	for _, entry := range log.Entries {
		for line := range strings.Lines(entry.Text) {
			entry.Text = strings.TrimSuffix(line, "\n")
			shown.Entries = append(shown.Entries, entry)
		}
	}
	if p.Limit > 0 {
		shown.Omitted = max(0, len(shown.Entries)-p.Limit)
		shown.Entries = shown.Entries[shown.Omitted:]
	}
	return shown, err
}

// readLog scrubs the entries again, for those that an earlier version wrote and for values that have since been declared secret.
func (c call) readLog(record server.Record, cursor string) (server.Log, error) {
	log, err := c.Tails.Read(record.ID, cursor)
	if len(log.Entries) > 0 {
		scrub := redact.OutputScrubber(record)
		for i, entry := range log.Entries {
			log.Entries[i].Text = plaintext.Lines(scrub(entry.Text))
		}
	}
	return log, err
}

// Stderr is the latest output of a local server in any process, without its secrets.
type Stderr struct {
	Text string `json:"text"`
}

func (c call) serverStderr(ctx context.Context, p OfServer) (Stderr, error) {
	log, err := c.serverLog(ctx, LogQuery{OfServer: p})
	var text strings.Builder
	for _, entry := range slices.DeleteFunc(log.Entries, func(e server.LogEntry) bool { return e.Kind != server.Output }) {
		text.WriteString(entry.Text + "\n")
	}
	return Stderr{text.String()}, err
}
