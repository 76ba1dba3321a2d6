package install

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// store holds what every part needs to change the stored state.
type store struct {
	vault *vault.Vault
	locks ports.Locks
	audit ports.AuditLog
	now   func() time.Time
}

func (st store) lockName(ctx context.Context, id server.ID) (unlock func(), err error) {
	return st.locks.Lock(ctx, "install/"+strings.ToLower(id.Key()))
}

// recordOrID returns a server's record with its author. If the server is gone or damaged, the record has
// only the ID.
func (st store) recordOrID(ctx context.Context, id server.ID) server.Record {
	record := server.Record{ID: id}
	_ = st.vault.View(ctx, func(tx vault.Tx) error { // If the store cannot be read, the record has only the ID.
		record = recordOrID(tx, id)
		return nil
	})
	return record
}

func recordOrID(tx vault.Tx, id server.ID) server.Record {
	record, err := vault.Server(tx, id)
	if err != nil {
		return server.Record{ID: id}
	}
	return WithAuthor(tx, record)
}

// borrowers names, in order, the agents that a server is shared with.
func (st store) borrowers(ctx context.Context, id server.ID) (agents []string, err error) {
	err = st.vault.View(ctx, func(tx vault.Tx) error {
		agents = vault.Servers.SharedWith(tx, id)
		return nil
	})
	return agents, err
}

func serverNames(tx vault.Tx, agentName string) (names []string) {
	prefix := server.ID{Agent: agentName}.Key()
	for _, key := range vault.Servers.Keys(tx, prefix) {
		names = append(names, strings.TrimPrefix(key, prefix))
	}
	return names
}

// isTaken reports whether the agent has a server of that name in any letter case, which some clients and
// disks disregard.
func isTaken(tx vault.Tx, id server.ID) bool {
	return slices.ContainsFunc(serverNames(tx, id.Agent), func(name string) bool { return strings.EqualFold(name, id.Name) })
}

func freeTheName(id server.ID) []problem.Remedy {
	return []problem.Remedy{problem.Advise("choose another name"), problem.Do("first remove that server", problem.RemoveServer, id.Agent, id.Name)}
}

func errTaken(id server.ID) error {
	return problem.InField("server_name", problem.New(problem.Conflict, "agent %s already has a server %s", id.Agent, id.Name).With(freeTheName(id)...))
}

// writer stores servers, each with the lock of its package.
type writer struct {
	store
	packages *Packages
	noSweep  bool
}

// save stores a server and its source, if it has one. The function first runs in the same transaction, and
// can refuse. The audit record is written last, so that its failure undoes the rest.
func (w writer) save(ctx context.Context, record *server.Record, from *source, event audit.Record, first func(vault.Tx) error) error {
	if event.Detail == "" {
		event.Detail = describeForAudit(*record, from)
	}
	err := w.vault.Update(ctx, func(tx vault.Tx) error {
		if err := first(tx); err != nil {
			return err
		}
		if stored, found, _ := vault.Servers.Get(tx, record.Key()); found && (event.Event == audit.ServerAdded || event.Event == audit.ServerInstalled) {
			event.Before = cmp.Or(stored.Summary().Host, audit.LocalServer)
		}
		if err := saveLock(tx, *record); err != nil {
			return err
		}
		if from != nil {
			if err := sources.Put(tx, record.Key(), *from); err != nil {
				return err
			}
		}
		if err := vault.Servers.Put(tx, record.Key(), *record); err != nil {
			return err
		}
		return w.audit.Append(event)
	})
	if err == nil && record.Command != nil && !w.noSweep {
		w.packages.sweep(ctx)
	}
	return err
}

// describeForAudit says what a server is, and what it was given. It leaves out the command and its variables, which are sealed.
func describeForAudit(record server.Record, from *source) string {
	var words []string
	if from != nil {
		origin := from.Spec.Candidate.Origin
		words = append(words, cmp.Or(origin.Identifier, origin.Server), cmp.Or(origin.Version, origin.ServerVersion))
	}
	if record.Command != nil {
		for _, limit := range slices.Backward(record.Command.Limits.Options()) { // The log cuts a long text, so the widest come first.
			words = append(words, strings.TrimSuffix(limit.Name+"="+limit.Value, "="))
		}
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

func auditOf(event audit.Event, record server.Record, by string) audit.Record {
	entry := audit.Record{Event: event, Agent: record.Agent, Server: record.Name, By: by}
	if record.Remote != nil {
		entry.Host = record.Remote.Host()
	}
	return entry
}

// Records reads the stored servers, and switches them off and on.
type Records struct{ store }

// List returns an agent's servers, or everybody's if the name is empty.
func (rs *Records) List(ctx context.Context, agentName string) (records []server.Record, err error) {
	var prefix string
	if agentName != "" {
		prefix = server.ID{Agent: agentName}.Key()
	}
	err = rs.vault.View(ctx, func(tx vault.Tx) (err error) {
		records, err = vault.Servers.List(tx, prefix)
		return err
	})
	return records, err
}

// Summaries returns what may be shown of an agent's servers, or of everybody's if the name is empty.
func (rs *Records) Summaries(ctx context.Context, agentName string) (summaries []server.Summary, err error) {
	var prefix string
	if agentName != "" {
		prefix = server.ID{Agent: agentName}.Key()
	}
	err = rs.vault.View(ctx, func(tx vault.Tx) error {
		records, err := vault.Servers.List(tx, prefix)
		summaries = server.Summaries(records)
		for i := range summaries {
			summaries[i] = completed(tx, records[i], summaries[i])
			if agentName != "" { // The borrowers are not among the records.
				summaries[i].SharedWith = vault.Servers.SharedWith(tx, summaries[i].ID)
			}
		}
		return err
	})
	return summaries, err
}

// completed adds to a record's summary what the record alone does not say.
func completed(tx vault.Tx, record server.Record, summary server.Summary) server.Summary {
	if summary.Failure = gatestore.LoadFailure(tx, record); record.Command != nil {
		summary.Runs = scan.Name(record)
	}
	return summary
}

// SetDisabled switches a server off or on, for its owner and its borrowers. It keeps all else. An audit log
// that cannot be written does not prevent switching off: see [audit.Done].
func (rs *Records) SetDisabled(ctx context.Context, id server.ID, disabled bool, by string) (summary server.Summary, changed bool, err error) {
	var record server.Record
	err = rs.vault.Update(ctx, func(tx vault.Tx) (err error) {
		if record, err = vault.Server(tx, id); err != nil {
			return err
		}
		changed, summary = disabled != (record.Status == server.Disabled), record.WithDisabled(disabled).Summary()
		summary.SharedWith, summary.Failure = vault.Servers.SharedWith(tx, id), gatestore.LoadFailure(tx, record.WithDisabled(disabled))
		if err := vault.Servers.SetDisabled(tx, record, disabled); err != nil || !changed || disabled {
			return err
		}
		return rs.audit.Append(auditOf(audit.ServerEnabled, record, by))
	})
	if err == nil && changed && disabled {
		err = audit.Unrecorded(rs.audit.Append(auditOf(audit.ServerDisabled, record, by)))
	}
	return summary, changed, err
}

// WithAuthor is [WithAuthor] outside a transaction. It reads the store only if it must.
func (rs *Records) WithAuthor(ctx context.Context, record server.Record) (_ server.Record, err error) {
	if record.Command != nil && record.Command.Author == "" {
		err = rs.vault.View(ctx, func(tx vault.Tx) error {
			record = WithAuthor(tx, record)
			return nil
		})
	}
	return record, err
}

// WithAuthor completes a record of store format 1, which does not say who wrote its command. A server that
// was limited to certain folders in that format does not gain access to the project.
func WithAuthor(tx vault.Tx, record server.Record) server.Record {
	if record.Command == nil || record.Command.Author != "" {
		return record
	}
	record.Command = new(*record.Command)
	record.Command.Author = server.User
	if from, found, err := sources.Get(tx, record.OwnerID().Key()); found || err != nil {
		if from.Spec.setAuthor(record.Command); err != nil { // Its source cannot be read, so it is trusted no more than a publisher's command.
			record.Command.Author = server.Publisher
		}
	}
	if limits := &record.Command.Limits; limits.Project == nil && len(slices.Concat(limits.Folders, limits.ReadFolders)) > 0 {
		limits.Project = new(false)
	}
	return record
}
