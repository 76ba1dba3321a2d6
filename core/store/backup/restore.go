package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// errHasData refuses to restore over something without being told to.
var errHasData = errors.New("the home already has data: --replace replaces it, and first saves it as a backup of its own")

// RestoreOptions say how to restore.
type RestoreOptions struct {
	By string
	// Replace allows a home that has data.
	Replace bool
	// Exact also brings back what the home knows to be revoked, spent or done.
	Exact bool
}

// RestoreResult is what a restore did beyond the obvious. It is also returned with an error.
type RestoreResult struct {
	// SavedAs names the backup of what was replaced, and MoveDamagedStore a damaged store.
	SavedAs, DamagedStore string
	// Notes say what did not come back, and what did that may be out of date.
	Notes []string
}

// Restore makes the home what the backup holds. If it is interrupted, the home
// is either as it was or refuses all use until a restore has run to its end.
func (k *Archiver) Restore(ctx context.Context, b *Backup, options RestoreOptions) (RestoreResult, error) {
	unlock, err := k.Locks.Lock(ctx, "restore")
	if err != nil {
		return RestoreResult{}, err
	}
	defer unlock()
	r := restore{Archiver: k, RestoreOptions: options, backup: b}
	if err := r.prepare(ctx); err != nil {
		return r.outcome, err
	}
	if err := k.Vault.BeginRestore(ctx, b.origin, func(tx vault.Tx, resumed bool) error { return r.store(ctx, tx, resumed) }); err != nil {
		return r.outcome, err
	}
	// Stopping now would only leave the home closed.
	if err := r.finish(context.WithoutCancel(ctx)); err != nil {
		return r.outcome, fmt.Errorf("the restore is unfinished, and the home refuses calls until it has been run again: %w", err)
	}
	r.outcome.Notes = append(r.outcome.Notes, r.past.notes(b)...)
	return r.outcome, nil
}

// restore is one under way.
type restore struct {
	*Archiver
	RestoreOptions
	backup  *Backup
	past    hindsight
	outcome RestoreResult
	// writeFile is what PrepareFiles has returned.
	writeFile func(doc agent.Document, text string) error
}

func (r *restore) prepare(ctx context.Context) (err error) {
	if r.Files != nil {
		if r.writeFile, err = r.PrepareFiles(); err != nil {
			return err
		}
	}
	if r.MoveDamagedStore != nil && r.Replace {
		r.outcome.DamagedStore, err = r.MoveDamagedStore(ctx)
	}
	return err
}

// store saves and replaces within one transaction, so that no write falls between the two.
func (r *restore) store(ctx context.Context, tx vault.Tx, resumed bool) error {
	if !resumed { // else the home is half of a backup, and what it was before has been saved
		if err := r.keep(ctx, tx); err != nil {
			return err
		}
	}
	if err := r.past.learn(ctx, r.Audit, tx, r.backup, r.Exact); err != nil {
		return err
	}
	agents, err := r.agents(tx)
	if err == nil {
		err = r.past.clear(tx, r.backup, agents)
	}
	if err != nil {
		return err
	}
	last := recordEntry
	if r.Files == nil {
		last = documentEntry
		if err := vault.ResetDocuments(tx); err != nil {
			return err
		}
	}
	for e, err := range r.backup.archive.entries(ctx, recordEntry, last) {
		switch {
		case err != nil:
		case e.kind == documentEntry:
			err = vault.RestoreDocument(tx, e.document(), string(e.content))
		default:
			err = r.past.put(tx, vault.Record{Table: e.group, Key: e.name, Plain: e.content})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// agents names those that the home has now.
func (r *restore) agents(tx vault.Tx) ([]string, error) {
	names := vault.AgentNames(tx)
	documents, err := r.files()
	for _, doc := range documents {
		if doc.Skill == "" {
			names = append(names, doc.Agent)
		}
	}
	return names, err
}

func (r *restore) keep(ctx context.Context, tx vault.Tx) error {
	switch beside, err := r.hasDataBesideStore(ctx); {
	case err != nil || !beside && !holdsRecords(tx):
		return err
	case !r.Replace:
		return errHasData
	}
	w := writer{Archiver: r.Archiver}
	name, err := r.SaveReplaced(func(to io.Writer) error {
		if err := w.state(ctx, to, tx); err != nil {
			return err
		}
		return w.finish(ctx)
	})
	if err != nil {
		return fmt.Errorf("nothing was restored, since the present data could not be saved first: %w", err)
	}
	r.outcome.SavedAs = name
	return nil
}

func (r *restore) finish(ctx context.Context) error {
	if r.Files != nil {
		if err := r.folder(ctx); err != nil {
			return err
		}
	}
	if !r.past.continues {
		if err := r.Audit.Import(ctx, r.auditLines(ctx)); err != nil {
			return err
		}
	}
	record := audit.Record{Event: audit.BackupRestored, By: r.By, Detail: r.backup.Made.UTC().Format(time.RFC3339)}
	if err := r.Audit.Append(record); err != nil {
		return err
	}
	if r.LocalVault != nil {
		if err := r.LocalVault.MarkMoved(ctx, r.backup.origin); err != nil {
			r.outcome.Notes = append(r.outcome.Notes, "Move the home's toolgate.db away, so that no bridge goes on using it. It could not be closed: "+err.Error())
		}
	}
	return r.Vault.EndRestore(ctx)
}

// folder removes first: on a disk that ignores letter case, two names may be one file.
func (r *restore) folder(ctx context.Context) error {
	present, err := r.Files.Documents()
	for _, doc := range present {
		if err == nil && !r.backup.documents[doc] {
			err = r.Files.Remove(doc)
		}
	}
	if err != nil {
		return err
	}
	for e, err := range r.backup.archive.entries(ctx, documentEntry, documentEntry) {
		if err == nil {
			err = r.writeFile(e.document(), string(e.content))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *restore) auditLines(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for e, err := range r.backup.archive.entries(ctx, markerEntry, auditEntry) {
			if !yield(e.content, err) {
				return
			}
		}
	}
}
