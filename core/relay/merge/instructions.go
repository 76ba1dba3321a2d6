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

// storedInstructions are a server's instructions, as its gate let them pass. They are stored
// because a client takes instructions only in its handshake, before any server has been started.
type storedInstructions struct {
	Text    string    `json:"text"`
	Updated time.Time `json:"updated"` // the Updated of the server's record at the time
}

var instructionsTable = vault.Declare[storedInstructions]("instructions", vault.ServerInKey, vault.FromBackup)

// id returns the server's id. The caller holds the merger's mutex.
func (b *backend) id() server.ID { return server.ID{Agent: b.merger.servers.Agent.Name, Name: b.name} }

// SaveInstructions stores the instructions that a server gave when it was added or connected,
// so that its first client gets them. They are redacted as its gate would redact them, but
// with placeholders that cannot be restored. A failure is ignored, since the server's first
// use stores them again.
func SaveInstructions(ctx context.Context, store *vault.Vault, agents ports.Agents, record server.Record, instructions string) {
	if instructions == "" || record.Agent == "" {
		return
	}
	owner, err := agents.Get(record.Agent)
	if err != nil {
		return
	}
	answer := jsonrpc.NewResult(jsonrpc.NewID(), rawjson.Object{}.With("instructions", rawjson.String(instructions)))
	answer, _ = redact.New(redact.Options{Credentials: record.Secrets(), Settings: owner.Redaction}).Message(answer, mcp.Initialize)
	text, _ := answer.Body.Get("instructions").Text()
	storeInstructions(ctx, store, record.ID, storedInstructions{Text: text, Updated: record.Updated}, false)
}

// storeInstructions stores instructions if they have changed. If onlyIfStored is set, it does
// nothing for a server that has no record, as after a removal. A server that is being added has none yet.
func storeInstructions(ctx context.Context, store *vault.Vault, id server.ID, latest storedInstructions, onlyIfStored bool) {
	if store == nil {
		return
	}
	if len(latest.Text) > maxInstructions {
		latest.Text = strings.ToValidUTF8(latest.Text[:maxInstructions], "") + " [cut short]"
	}
	var stored storedInstructions
	err := store.View(ctx, func(tx vault.Tx) error {
		stored, _, _ = instructionsTable.Get(tx, id.Key())
		return nil
	})
	if err != nil || stored.Text == latest.Text && (latest.Text == "" || stored.Updated.Equal(latest.Updated)) {
		return
	}
	_ = store.Update(ctx, func(tx vault.Tx) error { // the next handshake tries again
		if onlyIfStored && !vault.Servers.Has(tx, id.Key()) {
			return nil
		}
		return instructionsTable.Put(tx, id.Key(), latest)
	})
}

// instructions returns the merged instructions. Each server's are quoted line by line, so that
// they cannot pass for another server's or for ours.
func (m *Merger) instructions(ctx context.Context, backends []*backend) rawjson.Value {
	var text strings.Builder
	text.WriteString("Toolgate merges several servers. Their tools and prompts are named SERVER__NAME, and their resources " + scheme + "SERVER/URI.")
	if m.agent().ToolSearch {
		text.WriteString(" Find tools with " + SearchTool + " and run them with " + callTool + ".")
	}
	if backends = m.visible(backends); m.config.Vault == nil || len(backends) == 0 {
		return rawjson.String(text.String())
	}
	_ = m.config.Vault.View(ctx, func(tx vault.Tx) error { // the handshake is still useful without them
		for _, b := range backends {
			m.mu.Lock()
			id, entry := b.id(), b.entry
			m.mu.Unlock()
			stored, _, _ := instructionsTable.Get(tx, id.Key())
			if stored.Text != "" && stored.Updated.Equal(entry.Updated) && (entry.Status == server.Connected || entry.Status == server.Local) {
				quoted := strings.ReplaceAll(plaintext.Lines(strings.TrimSpace(stored.Text)), "\n", "\n> ")
				fmt.Fprintf(&text, "\n\nServer %s says, of its own tools (%s...) only:\n> %s", b.name, b.prefix, quoted)
			}
		}
		return nil
	})
	return rawjson.String(text.String())
}
