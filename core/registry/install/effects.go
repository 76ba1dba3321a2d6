package install

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// outdated returns the tools that were labelled read when their server was
// installed and that the catalogue now labels otherwise, with their present effects.
func (s source) outdated() map[string]policy.Effect {
	entry, _ := catalogue.ForPackage(s.Plan.Scan.Package)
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

// Corrected returns a server's terms, which it gives only once [Roster.CorrectEffects] has succeeded.
func (ro *Roster) Corrected(id server.ID, terms func(context.Context) (gate.Terms, error)) func(context.Context) (gate.Terms, error) {
	var corrected atomic.Bool
	return func(ctx context.Context) (gate.Terms, error) {
		if !corrected.Load() {
			if _, err := terms(ctx); err != nil { // Its error says best what is wrong with the store or the agent.
				return gate.Terms{}, err
			}
			if err := ro.CorrectEffects(ctx, id); err != nil {
				return gate.Terms{}, err
			}
			corrected.Store(true)
		}
		return terms(ctx)
	}
}

// CorrectEffects replaces the read effects that an install wrote for a server and
// that the catalogue has since withdrawn. It leaves those that a person set or changed.
func (ro *Roster) CorrectEffects(ctx context.Context, id server.ID) error {
	from, _, err := ro.source(ctx, id)
	outdated := from.outdated()
	if err != nil || len(outdated) == 0 {
		return err
	}
	err = ro.Amend(ctx, id.Agent, "", func(current *agent.Agent) (agent.Amendment, error) {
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
	return ro.Vault.Update(ctx, func(tx vault.Tx) error {
		from, found, err := sources.Get(tx, id.Key())
		if err != nil || !found {
			return err
		}
		maps.Copy(from.Effects, from.outdated())
		return sources.Put(tx, id.Key(), from)
	})
}
