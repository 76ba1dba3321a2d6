package backup

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// hindsight is what a home knows of the time after the backup that replaces it.
// It knows something only if its audit log continues the backup's.
type hindsight struct {
	continues bool
	// heeded is continues, unless the restore is to be exact.
	heeded bool
	// hasStore is false if the store was lost, and the log alone has survived.
	hasStore bool

	// ended holds when a token's id, a user or an agent was last revoked or removed.
	ended   map[ending]time.Time
	servers map[place]server.Record
	undone  map[audit.Event][]string

	revoked, renewed, forgotten int
}

type (
	ending struct {
		event audit.Event
		name  string
	}
	place struct{ table, key string }
)

func (h *hindsight) learn(ctx context.Context, log ports.AuditArchive, tx vault.Tx, b *Backup, exact bool) error {
	*h = hindsight{ended: map[ending]time.Time{}, servers: map[place]server.Record{}, undone: map[audit.Event][]string{}}
	for line, err := range log.Export(ctx) {
		if err != nil {
			return err
		}
		h.continues = h.continues || len(line) > 0 && bytes.Equal(line, b.lastLine)
		var r audit.Record
		if !bytes.Contains(line, []byte(`"event":"`+audit.ToolCalled+`"`)) && json.Unmarshal(line, &r) == nil {
			h.note(r, b.Made)
		}
	}
	_, origin := tx.Secrets()
	if h.heeded, h.hasStore = h.continues && !exact, origin.ID == b.origin.ID; h.heeded {
		h.learnGrants(tx)
		return checkDeclared(tx, b)
	}
	return nil
}

// checkDeclared refuses to guess whether a table's rows in the backup have since been revoked or used up.
func checkDeclared(tx vault.Tx, b *Backup) error {
	for _, table := range slices.AppendSeq(tx.Tables(), maps.Keys(b.tables)) {
		if _, declared := vault.Declared(table); !declared && (b.tables[table] || hasRows(tx, table)) {
			return problem.New(problem.Conflict, "this program does not know how to restore the table %s", table).With(
				problem.Advise("use the version of Toolgate that wrote it"), restoreExactly)
		}
	}
	return nil
}

var restoreExactly = problem.Advise("restore without regard to what the home holds").Set("exact", "")

func declarationOf(table string) vault.Declaration {
	d, _ := vault.Declared(table)
	return d
}

func (h *hindsight) learnGrants(tx vault.Tx) {
	for _, table := range tx.Tables() {
		if declarationOf(table).Contents != vault.ServerRows {
			continue
		}
		for r, damage := range tx.Records(table) {
			var present server.Record
			if damage == nil && json.Unmarshal(r.Plain, &present) == nil && (present.Owner != "" || hasGrant(present)) {
				h.servers[place{r.Table, r.Key}] = present
			}
		}
	}
}

func (h *hindsight) note(r audit.Record, made time.Time) {
	subject, _, _ := strings.Cut(r.Detail, " ")
	switch r.Event {
	case audit.UserRefused:
		if r.Auth == string(accounts.BySSO) && subject != "" { // that ends the user's tokens, as a removal does
			h.ended[ending{audit.UserRemoved, subject}] = r.Time
		}
	case audit.TokenRevoked, audit.UserRemoved:
		h.ended[ending{r.Event, subject}] = r.Time
	case audit.AgentRemoved:
		subject = r.Agent
		h.ended[ending{r.Event, subject}] = r.Time
	case audit.RoleChanged, audit.PasswordChanged:
	case audit.ServerUnshared:
		subject += "/" + r.Server
	default:
		subject = strings.TrimSuffix(r.Agent+"/"+r.Server, "/")
	}
	if r.Time.After(made) && undoing(r.Event) != "" && len(h.undone[r.Event]) <= maxNamed && !slices.Contains(h.undone[r.Event], subject) {
		h.undone[r.Event] = append(h.undone[r.Event], subject)
	}
}

// stays reports whether the home keeps its own table in place of the backup's.
func (h *hindsight) stays(table string) bool {
	policy := declarationOf(table).Restore
	return h.heeded && (policy == vault.KeepCurrent || h.hasStore && policy == vault.KeepUnlessLost)
}

// clear empties the tables that do not stay, and takes out of the others what
// belongs to the servers and agents that the backup does not have.
func (h *hindsight) clear(tx vault.Tx, b *Backup, agents []string) error {
	var gone []server.ID
	for _, key := range vault.Servers.Keys(tx, "") {
		if owner, name, _ := strings.Cut(key, "/"); !b.servers[key] {
			gone = append(gone, server.ID{Agent: owner, Name: name})
		}
	}
	for _, name := range agents {
		if !b.documents[agent.Document{Agent: name}] {
			gone = append(gone, server.ID{Agent: name})
		}
	}
	if err := tx.Clear(slices.DeleteFunc(tx.Tables(), h.stays)...); err != nil || !h.heeded {
		return err
	}
	for _, id := range gone {
		if err := vault.Remove(tx, id); err != nil {
			return problem.New(problem.Conflict, "%w", err).With(restoreExactly)
		}
	}
	h.forgotten = len(gone)
	return nil
}

// put restores a record, as far as it is still true.
func (h *hindsight) put(tx vault.Tx, r vault.Record) error {
	switch d := declarationOf(r.Table); {
	case h.stays(r.Table), h.heeded && d.Restore == vault.Discard:
		return nil
	case h.heeded && d.Contents == vault.TokenRows && h.isRevoked(r):
		h.revoked++
		return nil
	}
	// A provider that sees a replaced refresh token again may end the whole grant.
	var past server.Record
	present := h.servers[place{r.Table, r.Key}]
	if present.Owner != "" { // the sign-in may have been handed over
		present = h.servers[place{r.Table, present.OwnerID().Key()}]
	}
	if hasGrant(present) && json.Unmarshal(r.Plain, &past) == nil && hasGrant(past) && renews(present.Remote, past.Remote) {
		h.renewed++
		past.Status, past.Remote.OAuth = present.Status, present.Remote.OAuth
		return vault.Table[server.Record](r.Table).Put(tx, r.Key, past)
	}
	return tx.Put(r)
}

func (h *hindsight) isRevoked(r vault.Record) bool {
	var t accounts.Token
	if json.Unmarshal(r.Plain, &t) != nil {
		return false
	}
	_, revoked := h.ended[ending{audit.TokenRevoked, t.ID}]
	return revoked || h.ended[ending{audit.UserRemoved, t.User}].After(t.Created) || h.ended[ending{audit.AgentRemoved, t.Agent}].After(t.Created)
}

func hasGrant(r server.Record) bool { return r.Remote != nil && r.Remote.OAuth.Grant != nil }

func renews(present, past *server.Remote) bool {
	return past.Auth == present.Auth && past.URL.Reveal() == present.URL.Reveal() &&
		present.OAuth.Grant.Issued.After(past.OAuth.Grant.Issued)
}
