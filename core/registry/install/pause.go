package install

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Pause stops an agent's calls and runs, in every process, until it is resumed.
// It reports whether the agent was running. Neither broken settings nor a broken
// audit log keep it from taking hold.
func (ro *Roster) Pause(ctx context.Context, name, by string) (changed bool, err error) {
	if _, err := ro.Agent(name); errors.Is(err, agent.ErrUnknown) {
		return false, err
	}
	err = ro.Vault.Update(ctx, func(tx vault.Tx) error {
		if changed = !vault.PausedAgents.Has(tx, name); !changed {
			return nil
		}
		return vault.PausedAgents.Put(tx, name, vault.Pause{By: by, Since: ro.Now()})
	})
	if err != nil || !changed {
		return false, err
	}
	return true, ro.Audit.Append(audit.Record{Event: audit.AgentPaused, Agent: name, By: by})
}

// Resume ends a pause, and reports whether there was one.
func (ro *Roster) Resume(ctx context.Context, name, by string) (changed bool, err error) {
	if _, err := ro.Agent(name); errors.Is(err, agent.ErrUnknown) {
		return false, err
	}
	err = ro.Vault.Update(ctx, func(tx vault.Tx) error {
		if changed = vault.PausedAgents.Has(tx, name); !changed {
			return nil
		}
		if err := vault.PausedAgents.Delete(tx, name); err != nil {
			return err
		}
		return ro.Audit.Append(audit.Record{Event: audit.AgentResumed, Agent: name, By: by})
	})
	return changed && err == nil, err
}

// Paused returns the paused agents, by name.
func (ro *Roster) Paused(ctx context.Context) (map[string]*vault.Pause, error) {
	paused := map[string]*vault.Pause{}
	return paused, ro.Vault.View(ctx, func(tx vault.Tx) error {
		for _, name := range vault.PausedAgents.Keys(tx, "") {
			p, _, _ := vault.PausedAgents.Get(tx, name) // a damaged row pauses all the same
			paused[name] = &p
		}
		return nil
	})
}
