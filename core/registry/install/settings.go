package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/scan"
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
	// Effects and Restores are what was written into the agent's settings for it, by tool.
	Effects  map[string]policy.Effect `json:"effects,omitempty"`
	Restores []string                 `json:"restores,omitempty"`
}

func (s source) granted() agent.Clauses {
	clauses := agent.Clauses{ToolEffects: map[policy.Selector]policy.Effect{}}
	for tool, effect := range s.Effects {
		clauses.ToolEffects[policy.Selector{Server: s.Spec.ID.Name, Tool: tool}] = effect
	}
	for _, tool := range s.Restores {
		clauses.RestoreTools = append(clauses.RestoreTools, policy.Selector{Server: s.Spec.ID.Name, Tool: tool})
	}
	return clauses
}

func (st store) source(ctx context.Context, id server.ID) (from source, found bool, err error) {
	err = st.vault.View(ctx, func(tx vault.Tx) (err error) {
		from, found, err = sources.Get(tx, id.Key())
		return err
	})
	return from, found, err
}

// Settings reads the agents' settings, and writes into them what a server comes
// with: its tool filter, and the catalogue's effects for its tools.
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

// grantEffects writes the catalogue's settings for the wanted tools into the agent's settings. It notes
// them in the source first, so that a removal finds them even after a crash.
func (se *Settings) grantEffects(ctx context.Context, spec Spec, wanted func(tool string) bool) error {
	entry, found := catalogue.ForPackage(spec.Scan.Package)
	if !found {
		return nil
	}
	return se.Amend(ctx, spec.ID.Agent, "", func(current *agent.Agent) (agent.Amendment, error) {
		clauses := entry.Only(wanted).Clauses(spec.ID.Name, current)
		return agent.Amendment{Add: clauses}, se.vault.Update(ctx, func(tx vault.Tx) error {
			from, found, err := sources.Get(tx, spec.ID.Key())
			if err != nil || !found || from.Spec.Scan.Package != spec.Scan.Package {
				return errors.Join(err, errors.New("the server was removed or replaced meanwhile"))
			}
			if from.Effects == nil {
				from.Effects = map[string]policy.Effect{}
			}
			for selector, effect := range clauses.ToolEffects {
				from.Effects[selector.Tool] = effect
			}
			for _, selector := range clauses.RestoreTools {
				from.Restores = append(from.Restores, selector.Tool)
			}
			return sources.Put(tx, spec.ID.Key(), from)
		})
	})
}

// revokeEffects takes back what grantEffects wrote, except where a person has changed it since.
func (se *Settings) revokeEffects(ctx context.Context, from source) error {
	if len(from.Effects)+len(from.Restores) == 0 {
		return nil
	}
	err := se.Amend(ctx, from.Spec.ID.Agent, "", func(*agent.Agent) (agent.Amendment, error) {
		return agent.Amendment{Remove: from.granted()}, nil
	})
	if err != nil && !errors.Is(err, agent.ErrUnknown) {
		return fmt.Errorf("take the catalogue's settings for %s back: %w", from.Spec.ID.Name, err)
	}
	return nil
}

// dropSource takes back a server's effects and then deletes its source, so that a failure leaves the row
// for another try.
func (se *Settings) dropSource(ctx context.Context, id server.ID) error {
	from, found, err := se.source(ctx, id)
	if !found { // A damaged row counts as found, so that it can be deleted too.
		return err
	}
	if err := se.revokeEffects(ctx, from); err != nil {
		return err
	}
	return se.vault.Update(ctx, func(tx vault.Tx) error { return sources.Delete(tx, id.Key()) })
}

// borrowed returns the spec that is stored for a borrower. It names the package, so that the catalogue's
// settings can be found, and has no values.
func (p Spec) borrowed(id server.ID) Spec {
	return Spec{ID: id, Scan: scan.Report{Package: p.Scan.Package}}
}

// grantBorrowers writes the catalogue's settings for the owner's package into each borrower's own
// settings. Without them a tool could count as less harmful than it is.
func (se *Settings) grantBorrowers(ctx context.Context, id server.ID, borrowers []string, wanted func(tool string) bool) error {
	lent, _, err := se.source(ctx, id)
	if _, found := catalogue.ForPackage(lent.Spec.Scan.Package); !found {
		return err
	}
	for _, name := range borrowers {
		spec := lent.Spec.borrowed(server.ID{Agent: name, Name: id.Name})
		failure := se.vault.Update(ctx, func(tx vault.Tx) error { return setSpec(tx, spec) })
		if failure == nil {
			failure = se.grantEffects(ctx, spec, wanted)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// dropBorrowedSources takes the catalogue's settings from a server's borrowers, before its command is
// replaced.
func (se *Settings) dropBorrowedSources(ctx context.Context, id server.ID) error {
	borrowers, err := se.borrowers(ctx, id)
	for _, name := range borrowers {
		err = errors.Join(err, se.dropSource(ctx, server.ID{Agent: name, Name: id.Name}))
	}
	return err
}

// moveSource gives the new owner the spec to upgrade from. Each agent keeps the note of what was written
// into its own settings.
func moveSource(tx vault.Tx, from, to server.ID) error {
	old, found, err := sources.Get(tx, from.Key())
	if err != nil || !found {
		return err
	}
	newOwner, _, err := sources.Get(tx, to.Key())
	newOwner.Spec, newOwner.Saved = old.Spec, old.Saved
	newOwner.Spec.ID = to
	return errors.Join(err, sources.Put(tx, to.Key(), newOwner), setSpec(tx, old.Spec.borrowed(from)))
}

func setSpec(tx vault.Tx, spec Spec) error {
	from, _, err := sources.Get(tx, spec.ID.Key())
	from.Spec = spec
	return errors.Join(err, sources.Put(tx, spec.ID.Key(), from))
}

// outdated returns the tools that were labelled read when their server was
// installed and that the catalogue now labels otherwise, with their present effects.
func (s source) outdated() map[string]policy.Effect {
	entry, _ := catalogue.ForPackage(s.Spec.Scan.Package)
	effects := map[string]policy.Effect{}
	for effect, tools := range entry.Effects {
		for _, tool := range tools {
			if s.Effects[tool] == policy.Read && effect != policy.Read {
				effects[tool] = effect
			}
		}
	}
	return effects
}

// Corrected wraps the function that gives a server's terms. Before the first call, it corrects the effects
// that the catalogue has withdrawn, and it gives no terms until that has succeeded.
func (se *Settings) Corrected(id server.ID, terms func(context.Context) (gate.Terms, error)) func(context.Context) (gate.Terms, error) {
	var corrected atomic.Bool
	return func(ctx context.Context) (gate.Terms, error) {
		if !corrected.Load() {
			if _, err := terms(ctx); err != nil { // Its error says best what is wrong with the store or the agent.
				return gate.Terms{}, err
			}
			if err := se.correctEffects(ctx, id); err != nil {
				return gate.Terms{}, err
			}
			corrected.Store(true)
		}
		return terms(ctx)
	}
}

// correctEffects replaces the read effects that an install wrote for a server and
// that the catalogue has since withdrawn. It leaves those that a person set or changed.
func (se *Settings) correctEffects(ctx context.Context, id server.ID) error {
	from, _, err := se.source(ctx, id)
	outdated := from.outdated()
	if err != nil || len(outdated) == 0 {
		return err
	}
	err = se.Amend(ctx, id.Agent, "", func(current *agent.Agent) (agent.Amendment, error) {
		wrong, right := map[policy.Selector]policy.Effect{}, map[policy.Selector]policy.Effect{}
		for tool, effect := range outdated {
			if selector := (policy.Selector{Server: id.Name, Tool: tool}); current.Policy.ToolEffects[selector] == policy.Read {
				wrong[selector], right[selector] = policy.Read, effect
			}
		}
		return agent.Amendment{Remove: agent.Clauses{ToolEffects: wrong}, Add: agent.Clauses{ToolEffects: right}}, nil
	})
	if err != nil {
		return fmt.Errorf("agent %s's tool_effects call tools of %s read that write files or navigate, and could not be corrected: %w", id.Agent, id.Name, err)
	}
	// This comes last, so that after a crash the correction is made again.
	return se.vault.Update(ctx, func(tx vault.Tx) error {
		from, found, err := sources.Get(tx, id.Key())
		if err != nil || !found {
			return err
		}
		maps.Copy(from.Effects, from.outdated())
		return sources.Put(tx, id.Key(), from)
	})
}
