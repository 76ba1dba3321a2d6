package inbox

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/vault"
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

// Revoke ends one of an agent's standing grants, so that the calls it covered
// ask again. No agent means any.
func (in *Inbox) Revoke(ctx context.Context, agent, id, by string) error {
	return in.vault.Update(ctx, func(tx vault.Tx) error {
		among, err := load(tx, agent)
		if err != nil {
			return err
		}
		owner := agent
		if at := slices.IndexFunc(among.Grants, func(g approval.Grant) bool { return g.ID == id }); at >= 0 {
			owner = among.Grants[at].Agent
		}
		return in.edit(tx, owner, func(ledger *approval.Ledger, now time.Time) ([]audit.Record, error) {
			return ledger.Revoke(id, by, now)
		})
	})
}
