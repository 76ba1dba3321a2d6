// Package inbox lets a call wait for a person, who may answer from any process
// that shares the store. No daemon is involved.
//
// All that it stores is sealed, under keys that are fixed words or random ids.
// A decision is audited before it is committed, so a crash between the two can
// leave a record without a decision, but never the reverse.
package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

const (
	ledgers   vault.Table[approval.Ledger] = "approvals"
	ledgerKey string                       = "ledger"
	// arguments holds each card's under its id, as text so that no byte changes.
	arguments vault.Table[string] = "approval_arguments"

	// pollInterval is how often a waiter asks whether the store has changed.
	pollInterval = 40 * time.Millisecond
)

// Inbox is safe for concurrent use.
type Inbox struct {
	vault    *vault.Vault
	audit    ports.AuditLog
	notifier ports.Notifier
	limits   approval.Limits
	now      func() time.Time
	// ledger is shared by all waiters, so a change costs one read however many there are.
	ledger func(context.Context) (*approval.Ledger, error)
}

// New touches nothing until it is used.
func New(v *vault.Vault, log ports.AuditLog, notifier ports.Notifier, limits approval.Limits, now func() time.Time) *Inbox {
	return &Inbox{vault: v, audit: log, notifier: notifier, limits: limits, now: now, ledger: vault.Watch(v, load)}
}

func load(tx vault.Tx) (*approval.Ledger, error) {
	ledger, _, err := ledgers.Get(tx, ledgerKey)
	return &ledger, err
}

// errUnchanged ends an edit without a commit, which would wake every waiter.
var errUnchanged = errors.New("nothing to save")

// edit changes, tidies, audits and saves the ledger in one transaction.
func (in *Inbox) edit(ctx context.Context, change func(vault.Tx, *approval.Ledger, time.Time) ([]audit.Record, error)) error {
	err := in.vault.Update(ctx, func(tx vault.Tx) error {
		ledger, err := load(tx)
		if err != nil {
			return err
		}
		now := in.now()
		records, err := change(tx, ledger, now)
		if err != nil {
			return err
		}
		records = append(records, ledger.Tidy(now)...)
		if err := save(tx, ledger); err != nil || len(records) == 0 {
			return err
		}
		return in.audit.Append(records...)
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

func save(tx vault.Tx, ledger *approval.Ledger) error {
	kept := make(map[string]bool, len(ledger.Entries))
	for i := range ledger.Entries {
		kept[ledger.Entries[i].Card.ID] = true
	}
	for _, id := range arguments.Keys(tx, "") {
		if kept[id] {
			continue
		}
		if err := arguments.Delete(tx, id); err != nil {
			return err
		}
	}
	return ledgers.Put(tx, ledgerKey, *ledger)
}

func withArguments(tx vault.Tx, card approval.Card) (approval.Card, error) {
	text, found, err := arguments.Get(tx, card.ID)
	if err == nil && !found {
		err = fmt.Errorf("the arguments of card %s are missing from the store: restore it from a backup", card.ID)
	}
	card.Arguments = rawjson.Value(text)
	return card, err
}

// pause waits out one poll interval, or returns why ctx ended.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollInterval):
		return nil
	}
}
