// Package backup writes a home into one sealed stream, and restores it into a
// home on either kind of store.
//
// A backup holds the store as of one moment, the agents' policies and skills,
// and the audit log up to that moment or a little beyond. Nothing in it can be
// read or changed without the key that sealed the store at the time.
//
// A restore changes nothing until it has read the whole backup. The store is
// replaced in one transaction and refuses all use until the files and the audit
// log have followed, so no call is judged by half a home.
package backup

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Archiver backs one home up and restores it.
type Archiver struct {
	Vault     *vault.Vault
	Locks     ports.Locks
	NewSealer ports.NewSealer
	Audit     interface {
		ports.AuditLog
		ports.AuditArchive
	}
	// Files keeps the agents' documents if they are files, and is nil if they are in the store.
	Files ports.Agents
	// PrepareFiles goes with Files. It returns what writes a restored document, valid or
	// not, and fails if a link would lead a restore out of the home.
	PrepareFiles func() (write func(doc agent.Document, text string) error, err error)
	// SaveReplaced saves a backup of what a restore replaces, durably, and returns its name.
	SaveReplaced func(write func(io.Writer) error) (name string, err error)
	// MoveDamagedStore moves a damaged store out of the way and returns its new name, or
	// "" for a sound one. It is nil for a store that is not a file.
	MoveDamagedStore func(context.Context) (name string, err error)
	// LocalVault is the home's own store if Vault is a shared one beside it, and else nil.
	LocalVault *vault.Vault
	Now        func() time.Time
}

// Summary describes a backup.
type Summary struct {
	Made                                time.Time
	KeyID                               string
	Records, Agents, Skills, AuditLines int
	// Damaged has an error for each record that did not open, and so was left out.
	Damaged []error
	// AuditErr is why the home's log has no record of the backup, which is whole all the same.
	AuditErr error
}

func (s *Summary) count(e entry) {
	switch {
	case e.kind == recordEntry:
		s.Records++
	case e.kind == documentEntry && e.name == "":
		s.Agents++
	case e.kind == documentEntry:
		s.Skills++
	case e.kind == auditEntry:
		s.AuditLines++
	}
}

// errEmpty refuses to pass a backup of nothing off as a backup.
var errEmpty = errors.New("the home holds nothing to back up; check --home, and url under [store]")

// Write backs the home up while it is in use.
func (k *Archiver) Write(ctx context.Context, to io.Writer, by string) (Summary, error) {
	if has, err := k.hasData(ctx); err != nil {
		return Summary{}, err
	} else if !has {
		return Summary{}, errEmpty
	}
	// By this record a restore knows the home again, and what has happened in it since.
	// A home that can take no more is no reason to go without a backup.
	unaudited := k.Audit.Append(audit.Record{Event: audit.BackupMade, By: by})
	w := writer{Archiver: k}
	err := k.Vault.View(ctx, func(tx vault.Tx) error { return w.state(ctx, to, tx) })
	if err == nil {
		err = w.finish(ctx)
	}
	w.summary.AuditErr = unaudited
	return w.summary, err
}

func (k *Archiver) hasData(ctx context.Context) (has bool, err error) {
	err = k.Vault.View(ctx, func(tx vault.Tx) error {
		has = holdsRecords(tx)
		return nil
	})
	if has || err != nil {
		return has, err
	}
	return k.hasDataBesideStore(ctx)
}

func (k *Archiver) hasDataBesideStore(ctx context.Context) (bool, error) {
	for piece, err := range k.Audit.Export(ctx) {
		if len(piece) > 0 || err != nil {
			return true, err
		}
	}
	documents, err := k.files()
	return len(documents) > 0, err
}

func holdsRecords(tx vault.Tx) bool {
	return slices.ContainsFunc(tx.Tables(), func(table string) bool { return hasRows(tx, table) })
}

func hasRows(tx vault.Tx, table string) bool {
	for range tx.Records(table) {
		return true
	}
	return false
}

func (k *Archiver) files() ([]agent.Document, error) {
	if k.Files == nil {
		return nil, nil
	}
	return k.Files.Documents()
}

// writer writes one backup.
type writer struct {
	*Archiver
	out     io.WriteCloser
	summary Summary
}

func (w *writer) add(ctx context.Context, e entry) error {
	w.summary.count(e)
	return errors.Join(ctx.Err(), e.writeTo(w.out))
}

// state writes all but the audit log, which is long and needs no transaction.
func (w *writer) state(ctx context.Context, to io.Writer, tx vault.Tx) (err error) {
	secret, origin := tx.Secrets()
	if secret == nil {
		return errors.New("the store has just been removed; try again")
	}
	w.summary = Summary{Made: w.Now(), KeyID: vault.KeyID(secret)}
	if w.out, err = beginFile(to, w.NewSealer, secret); err != nil {
		return err
	}
	if err := w.add(ctx, entry{aboutEntry, w.summary.Made.UTC().Format(time.RFC3339Nano), origin.ID, origin.Root}); err != nil {
		return err
	}
	for _, table := range slices.DeleteFunc(tx.Tables(), vault.IsDocumentTable) {
		for r, damage := range tx.Records(table) {
			if damage != nil {
				w.summary.Damaged = append(w.summary.Damaged, damage)
			} else if err := w.add(ctx, entry{recordEntry, r.Table, r.Key, r.Plain}); err != nil {
				return err
			}
		}
	}
	return w.documents(ctx, tx)
}

func (w *writer) documents(ctx context.Context, tx vault.Tx) error {
	for text, damage := range vault.AllDocuments(tx) {
		if damage != nil {
			w.summary.Damaged = append(w.summary.Damaged, damage)
		} else if err := w.add(ctx, entry{documentEntry, text.Agent, text.Skill, []byte(text.Text)}); err != nil {
			return err
		}
	}
	documents, err := w.files()
	for i := 0; i < len(documents) && err == nil; i++ {
		var text string
		if text, err = w.Files.Read(documents[i]); err == nil {
			err = w.add(ctx, entry{documentEntry, documents[i].Agent, documents[i].Skill, []byte(text)})
		}
	}
	return err
}

func (w *writer) finish(ctx context.Context) error {
	next := markerEntry
	for piece, err := range w.Audit.Export(ctx) {
		if err == nil {
			err = w.add(ctx, entry{kind: next, content: piece})
		}
		if err != nil {
			return err
		}
		next = auditEntry
	}
	return w.out.Close()
}
