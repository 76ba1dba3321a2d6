package inbox

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Decide answers a pending card. For any other, its error wraps [approval.ErrSettled].
func (in *Inbox) Decide(ctx context.Context, id string, decision approval.Decision) (approval.Card, error) {
	var card approval.Card
	err := in.vault.Update(ctx, func(tx vault.Tx) error {
		agent, err := ownerOf(tx, id)
		if err != nil {
			return err
		}
		return in.edit(tx, agent, func(ledger *approval.Ledger, now time.Time) ([]audit.Record, error) {
			records, err := ledger.Decide(id, decision, now)
			if at := len(ledger.Grants) - 1; err == nil && decision.For > 0 {
				ledger.Grants[at].Stamp = in.stamp(agent)
			}
			if err == nil {
				card, err = withArguments(tx, ledger.Find(id).Card)
			}
			return records, err
		})
	})
	if err != nil {
		return approval.Card{}, err
	}
	return card, nil
}
