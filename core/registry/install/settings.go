package install

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// sources has a row for each server that was installed from a spec, under the server's key. It is kept
// apart from the record, which every call reads and a sign-in rewrites. It is declared as the agent's,
// because a removed server's row stays until dropSource has used it.
var sources = vault.Declare[source]("server_sources", vault.AgentInKey, vault.FromBackup)

// source says where a server came from. An upgrade starts from it.
type source struct {
	Spec Spec `json:"plan"`
	// Saved is the record's Updated at the time when the spec was installed.
	Saved time.Time `json:"saved"`
	// Edited is set once the stored command is no longer the one that the spec gives.
	Edited bool `json:"edited,omitzero"`
	// Restored has the places in which an undo has put back an entry of the server.
	Restored []formerEntry `json:"restored,omitempty"`
	copies
}

func (st store) source(ctx context.Context, id server.ID) (from source, found bool, err error) {
	err = st.vault.View(ctx, func(tx vault.Tx) (err error) {
		from, found, err = sources.Get(tx, id.Key())
		return err
	})
	return from, found, err
}

// Settings reads the agents' settings, and writes into them the tool filter that a server comes with.
type Settings struct {
	store
	agents     ports.Agents
	editPolicy func(ctx context.Context, agent, by string, edit func() error) error
}

// Agent returns an agent, and makes the default one on first use.
func (se *Settings) Agent(name string) (*agent.Agent, error) {
	found, err := se.agents.Get(name)
	if !errors.Is(err, agent.ErrUnknown) || name != agent.Default {
		return found, err
	}
	var used bool
	if err := se.vault.View(context.Background(), func(tx vault.Tx) error {
		all := server.ID{Agent: name}
		used = len(vault.Servers.Keys(tx, all.Key())) > 0 || gatestore.HasPins(tx, all)
		return nil
	}); err != nil {
		return nil, err
	}
	if used { // The agent's settings are lost, and the defaults must not silently take their place.
		return se.agents.Get(name)
	}
	if found, err = se.agents.Create(name, ""); errors.Is(err, agent.ErrExists) {
		return se.agents.Get(name)
	}
	return found, err
}

// Amend changes an agent's settings, and ends the standing approvals for the tools whose rules that changes.
func (se *Settings) Amend(ctx context.Context, name, by string, decide func(*agent.Agent) (agent.Amendment, error)) error {
	return se.editPolicy(ctx, name, by, func() error { return se.agents.Amend(ctx, name, decide) })
}

// writeToolFilter writes the rules for a spec's tool filter. It runs before the server is stored, so that
// no call gets past them. Like any rule, they stay when the server is removed.
func (se *Settings) writeToolFilter(ctx context.Context, spec Spec, by string) error {
	rules := spec.Candidate.Tools.Rules(spec.ID.Name)
	if rules == nil {
		return nil
	}
	return se.Amend(ctx, spec.ID.Agent, by, func(*agent.Agent) (agent.Amendment, error) {
		return agent.Amendment{Add: agent.Clauses{Rules: rules}}, nil
	})
}

// dropSource deletes a server's source, after what an earlier version copied into the agent's settings
// for it, so that a failure leaves the row for another try.
func (se *Settings) dropSource(ctx context.Context, id server.ID) error {
	from, found, err := se.source(ctx, id)
	if !found { // A damaged row counts as found, so that it can be deleted too.
		return err
	}
	if !from.isEmpty() {
		if err := se.removeCopies(ctx, id, func(*agent.Agent) (agent.Amendment, error) { return from.removal(id.Name, nil), nil }); err != nil {
			return err
		}
	}
	return se.vault.Update(ctx, func(tx vault.Tx) error { return sources.Delete(tx, id.Key()) })
}

// moveSource gives the new owner the spec to upgrade from. Each agent keeps its own copies.
func moveSource(tx vault.Tx, from, to server.ID) error {
	old, found, err := sources.Get(tx, from.Key())
	if err != nil || !found {
		return err
	}
	newOwner, _, err := sources.Get(tx, to.Key())
	newOwner.Spec, newOwner.Saved = old.Spec, old.Saved
	newOwner.Spec.ID = to
	return errors.Join(err, sources.Put(tx, to.Key(), newOwner), sources.Put(tx, from.Key(), source{Spec: Spec{ID: from}, copies: old.copies}))
}
