package launch

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

var errRemoved = errors.New("its agent was removed")

// checkPause refuses without a record, since whatever starts runs may keep trying.
func (r *launch) checkPause(ctx context.Context) error {
	var paused bool
	err := r.Vault.View(ctx, func(tx vault.Tx) error {
		paused = vault.PausedAgents.Has(tx, r.owner.Name)
		return nil
	})
	if err != nil || !paused {
		return err
	}
	refusal := &Refusal{audit.RunWhilePaused, agent.PausedError(r.owner.Name)}
	return errors.Join(refusal, r.Audit.Append(audit.Record{Event: refusal.Code, Agent: r.owner.Name}))
}

// standing is what the store says of a run that has started.
type standing struct{ removed, paused bool }

func (r *launch) standing(key string) func(context.Context) (standing, error) {
	return vault.Watch(r.Vault, func(tx vault.Tx) (standing, error) {
		return standing{removed: !runs.Has(tx, key), paused: vault.PausedAgents.Has(tx, r.owner.Name)}, nil
	})
}

// watch stops the run once its agent is paused or removed. While the store
// cannot be read the run goes on, and its gates refuse every call.
func (r *launch) watch(ctx context.Context, look func(context.Context) (standing, error), stop context.CancelCauseFunc) {
	for {
		now, _ := look(ctx)
		switch _, err := r.Agents.Get(r.owner.Name); {
		case now.removed, errors.Is(err, agent.ErrUnknown):
			stop(errRemoved)
		case now.paused:
			stop(agent.PausedError(r.owner.Name))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(agent.PauseCheckInterval):
		}
	}
}
