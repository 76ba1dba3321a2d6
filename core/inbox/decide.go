package inbox

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
)

// Decide answers a pending card. For any other, its error wraps [approval.ErrSettled].
func (in *Inbox) Decide(ctx context.Context, id string, decision approval.Decision) (approval.Card, error) {
	var card approval.Card
	err := in.edit(ctx, func(tx vault.Tx, ledger *approval.Ledger, now time.Time) ([]audit.Record, error) {
		records, err := ledger.Decide(id, decision, now)
		if err == nil {
			card, err = withArguments(tx, ledger.Find(id).Card)
		}
		return records, err
	})
	if err != nil {
		return approval.Card{}, err
	}
	return card, nil
}

// Revoke ends one of an agent's standing grants, so that the calls it covered
// ask again. No agent means any.
func (in *Inbox) Revoke(ctx context.Context, agent, id, by string) error {
	return in.edit(ctx, func(_ vault.Tx, ledger *approval.Ledger, now time.Time) ([]audit.Record, error) {
		return ledger.Revoke(agent, id, by, now)
	})
}

// Forget drops the cards and grants of a server, or of a whole agent if id.Name
// is empty, so that a later namesake inherits nothing. Their waiters are refused.
func (in *Inbox) Forget(ctx context.Context, id server.ID) error {
	return in.edit(ctx, func(_ vault.Tx, ledger *approval.Ledger, _ time.Time) ([]audit.Record, error) {
		if !ledger.Forget(id.Agent, id.Name) {
			return nil, errUnchanged
		}
		return nil, nil
	})
}
