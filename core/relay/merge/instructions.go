package merge

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// maxInstructions bounds one server's instructions, in bytes.
const maxInstructions = 8 << 10

// said is a server's instructions, as its gate let them pass. They are stored
// because a client takes them only in its handshake, before any server is started.
type said struct {
	Text    string    `json:"text"`
	Updated time.Time `json:"updated"` // of the server, when it said so
}

var sayings = vault.Declare[said]("instructions", vault.ServerInKey, vault.FromBackup)

// id is for a caller that holds the view's mutex.
func (m *member) id() server.ID { return server.ID{Agent: m.view.roster.Agent.Name, Name: m.name} }

// SaveInstructions keeps the instructions that a server gave when it was added or connected,
// for its first client. They are redacted as its gate would, but with placeholders that cannot be
// restored. A failure only delays them until the server's first use, which replaces them anyway.
func SaveInstructions(ctx context.Context, store *vault.Vault, agents ports.Agents, record server.Record, instructions string) {
	if instructions == "" || record.Agent == "" {
		return
	}
	owner, err := agents.Get(record.Agent)
	if err != nil {
		return
	}
	greeting := jsonrpc.NewResult(jsonrpc.NewID(), rawjson.Object{}.With("instructions", rawjson.String(instructions)))
	greeting, _ = redact.New(redact.Options{Credentials: record.Secrets(), Settings: owner.Redaction}).Message(greeting, mcp.Initialize)
	text, _ := greeting.Body.Get("instructions").Text()
	keep(ctx, store, record.ID, said{Text: text, Updated: record.Updated}, false)
}

// keep stores what differs. A server that is being added is not stored yet, so only onlyIfStored looks for it.
func keep(ctx context.Context, store *vault.Vault, id server.ID, latest said, onlyIfStored bool) {
	if store == nil {
		return
	}
	if len(latest.Text) > maxInstructions {
		latest.Text = strings.ToValidUTF8(latest.Text[:maxInstructions], "") + " [cut short]"
	}
	var stored said
	err := store.View(ctx, func(tx vault.Tx) error {
		stored, _, _ = sayings.Get(tx, id.Key())
		return nil
	})
	if err != nil || stored.Text == latest.Text && (latest.Text == "" || stored.Updated.Equal(latest.Updated)) {
		return
	}
	_ = store.Update(ctx, func(tx vault.Tx) error { // the next handshake tries again
		if onlyIfStored && !vault.Servers.Has(tx, id.Key()) {
			return nil
		}
		return sayings.Put(tx, id.Key(), latest)
	})
}

// instructions quotes each server's line by line, so that none can pass for another's or for ours.
func (v *Merger) instructions(ctx context.Context, members []*member) rawjson.Value {
	var text strings.Builder
	text.WriteString("Toolgate merges several servers. Their tools and prompts are named SERVER__NAME, and their resources " + scheme + "SERVER/URI.")
	if v.agent().ToolSearch {
		text.WriteString(" Find tools with " + searchTool + " and run them with " + callTool + ".")
	}
	if members = v.visible(members); v.config.Vault == nil || len(members) == 0 {
		return rawjson.String(text.String())
	}
	_ = v.config.Vault.View(ctx, func(tx vault.Tx) error { // a handshake is of use without them
		for _, m := range members {
			v.mu.Lock()
			id, entry := m.id(), m.entry
			v.mu.Unlock()
			stored, _, _ := sayings.Get(tx, id.Key())
			if stored.Text != "" && stored.Updated.Equal(entry.Updated) && (entry.Status == server.Connected || entry.Status == server.Local) {
				quoted := strings.ReplaceAll(plaintext.Lines(strings.TrimSpace(stored.Text)), "\n", "\n> ")
				fmt.Fprintf(&text, "\n\nServer %s says, of its own tools (%s...) only:\n> %s", m.name, m.prefix, quoted)
			}
		}
		return nil
	})
	return rawjson.String(text.String())
}
