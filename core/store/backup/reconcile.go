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

// reconciler keeps a restore from undoing what has been revoked, used up or done since the backup.
// That is possible only if the home's audit log continues the backup's.
type reconciler struct {
	hasLog, logContinues bool
	// active is false if the log does not continue, or if the restore is to be exact.
	active bool
	// hasStore is false if the store was lost, and the log alone has survived.
	hasStore bool

	// revokedAt holds when each token, user or agent was last revoked or removed.
	revokedAt map[revocation]time.Time
	servers   map[rowID]server.Record

	revoked, renewed, removed int
}

type (
	revocation struct {
		event audit.Event
		name  string
	}
	rowID struct{ table, key string }
)

// readLog starts afresh, with what the home's audit log says.
func (rc *reconciler) readLog(ctx context.Context, log ports.AuditArchive, b *Backup) error {
	*rc = reconciler{revokedAt: map[revocation]time.Time{}}
	for line, err := range log.Export(ctx) {
		if err != nil {
			return err
		}
		rc.hasLog = rc.hasLog || len(line) > 0
		rc.logContinues = rc.logContinues || len(line) > 0 && bytes.Equal(line, b.lastLine)
		var r audit.Record
		if !bytes.Contains(line, []byte(`"event":"`+audit.ToolCalled+`"`)) && json.Unmarshal(line, &r) == nil {
			rc.addAuditRecord(r)
		}
	}
	return nil
}

func (rc *reconciler) readStore(tx vault.Tx, b *Backup, exact bool) error {
	_, identity := tx.MasterKey()
	if rc.active, rc.hasStore = rc.logContinues && !exact, identity.ID == b.identity.ID; rc.active {
		rc.loadGrants(tx)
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

func (rc *reconciler) loadGrants(tx vault.Tx) {
	rc.servers = map[rowID]server.Record{}
	for _, table := range tx.Tables() {
		if declarationOf(table).Contents != vault.ServerRows {
			continue
		}
		for r, damage := range tx.Records(table) {
			var present server.Record
			if damage == nil && json.Unmarshal(r.Plain, &present) == nil && (present.Owner != "" || hasGrant(present)) {
				rc.servers[rowID{r.Table, r.Key}] = present
			}
		}
	}
}

func (rc *reconciler) addAuditRecord(r audit.Record) {
	subject, _, _ := strings.Cut(r.Detail, " ")
	switch r.Event {
	case audit.UserRefused:
		if r.Auth == string(accounts.BySSO) && subject != "" { // that ends the user's tokens, as a removal does
			rc.revokedAt[revocation{audit.UserRemoved, subject}] = r.Time
		}
	case audit.TokenRevoked, audit.UserRemoved:
		rc.revokedAt[revocation{r.Event, subject}] = r.Time
	case audit.AgentRemoved:
		rc.revokedAt[revocation{r.Event, r.Agent}] = r.Time
	}
}

// keepsCurrent reports whether the home keeps its own rows of a table instead of the backup's.
func (rc *reconciler) keepsCurrent(table string) bool {
	policy := declarationOf(table).Restore
	return rc.active && (policy == vault.KeepCurrent || rc.hasStore && policy == vault.KeepUnlessLost)
}

// clear empties the tables that the backup replaces. From the others it removes the rows of the
// servers and agents that the backup does not have.
func (rc *reconciler) clear(tx vault.Tx, b *Backup, documents []agent.Document) error {
	var gone []server.ID
	for _, key := range vault.Servers.Keys(tx, "") {
		if owner, name, _ := strings.Cut(key, "/"); !b.servers[key] {
			gone = append(gone, server.ID{Agent: owner, Name: name})
		}
	}
	for _, doc := range documents {
		if doc.Skill == "" && !b.documents[doc] {
			gone = append(gone, server.ID{Agent: doc.Agent})
		}
	}
	if err := tx.Clear(slices.DeleteFunc(tx.Tables(), rc.keepsCurrent)...); err != nil || !rc.active {
		return err
	}
	for _, id := range gone {
		if err := vault.Remove(tx, id); err != nil {
			return problem.New(problem.Conflict, "%w", err).With(restoreExactly)
		}
	}
	rc.removed = len(gone)
	return nil
}

// put restores a record, unless it has been revoked. A server keeps its newer OAuth tokens.
func (rc *reconciler) put(tx vault.Tx, r vault.Record) error {
	switch d := declarationOf(r.Table); {
	case rc.keepsCurrent(r.Table), rc.active && d.Restore == vault.Discard:
		return nil
	case rc.active && d.Contents == vault.TokenRows && rc.isRevoked(r):
		rc.revoked++
		return nil
	}
	// A provider that sees a replaced refresh token again may end the whole grant.
	var past server.Record
	present := rc.servers[rowID{r.Table, r.Key}]
	if present.Owner != "" { // the sign-in may have been handed over
		present = rc.servers[rowID{r.Table, present.OwnerID().Key()}]
	}
	if hasGrant(present) && json.Unmarshal(r.Plain, &past) == nil && hasGrant(past) && isNewerGrant(present.Remote, past.Remote) {
		rc.renewed++
		disabled := past.Status == server.Disabled
		past.Status, past.WhenEnabled, past.Remote.OAuth = present.Status, present.WhenEnabled, present.Remote.OAuth
		return vault.Table[server.Record](r.Table).Put(tx, r.Key, past.WithDisabled(disabled))
	}
	return tx.Put(r)
}

func (rc *reconciler) isRevoked(r vault.Record) bool {
	var t accounts.Token
	if json.Unmarshal(r.Plain, &t) != nil {
		return false
	}
	_, revoked := rc.revokedAt[revocation{audit.TokenRevoked, t.ID}]
	return revoked || rc.revokedAt[revocation{audit.UserRemoved, t.User}].After(t.Created) || rc.revokedAt[revocation{audit.AgentRemoved, t.Agent}].After(t.Created)
}

func hasGrant(r server.Record) bool { return r.Remote != nil && r.Remote.OAuth.Grant != nil }

func isNewerGrant(present, past *server.Remote) bool {
	return past.Auth == present.Auth && past.URL.Reveal() == present.URL.Reveal() &&
		present.OAuth.Grant.Issued.After(past.OAuth.Grant.Issued)
}
