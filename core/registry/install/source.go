package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// sources has a row for each server that an [Installer] installed, under its key. It
// is apart from the record, which calls read and a sign-in rewrites. It is declared as
// the agent's, because a removed server's row stays until forgetSource has used it.
var sources = vault.Declare[source]("server_sources", vault.AgentInKey, vault.FromBackup)

// source is where a server came from, and all that an upgrade starts from.
type source struct {
	Plan Spec `json:"plan"`
	// Saved is the Updated of the record that the plan gave.
	Saved time.Time `json:"saved"`
	// Effects and Restores are what was written into the agent's settings for it, by tool.
	Effects  map[string]policy.Effect `json:"effects,omitempty"`
	Restores []string                 `json:"restores,omitempty"`
}

func (s source) granted() agent.Clauses {
	clauses := agent.Clauses{ToolEffects: map[policy.Selector]policy.Effect{}}
	for tool, effect := range s.Effects {
		clauses.ToolEffects[policy.Selector{Server: s.Plan.ID.Name, Tool: tool}] = effect
	}
	for _, tool := range s.Restores {
		clauses.RestoreTools = append(clauses.RestoreTools, policy.Selector{Server: s.Plan.ID.Name, Tool: tool})
	}
	return clauses
}

// FindDuplicate returns the name of the agent's local server that was installed from the
// same package and values as a plan, or nothing. So it can confirm a guess at a secret.
func (in *Installer) FindDuplicate(ctx context.Context, plan Spec) (name string, err error) {
	given := func(p Spec) registry.Values {
		values := maps.Clone(p.Values)
		maps.DeleteFunc(values, func(_ string, value secret.Text) bool { return value.IsZero() || isOldDataFile(p.ID, value) })
		return values
	}
	var all []source
	err = in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		all, err = sources.List(tx, server.ID{Agent: plan.ID.Agent}.Key())
		return err
	})
	for _, from := range all {
		a, b := from.Plan.Candidate, plan.Candidate
		if a.Command != nil && a.Origin == b.Origin && slices.Equal(a.Display(nil).Args, b.Display(nil).Args) &&
			maps.EqualFunc(given(from.Plan), given(plan), secret.Text.Equal) {
			return from.Plan.ID.Name, nil
		}
	}
	return "", err
}

// isOldDataFile recognises the value that store format 1 has for a data file which the user did not name.
func isOldDataFile(id server.ID, value secret.Text) bool {
	return filepath.Base(value.Reveal()) == ".toolgate-"+id.Name+".jsonl"
}

// Amend changes an agent's settings, and ends the standing approvals for the tools whose rules that changes.
func (ro *Roster) Amend(ctx context.Context, name, by string, decide func(*agent.Agent) (agent.Amendment, error)) error {
	return ro.Inbox.EditPolicy(ctx, ro.Agents, name, by, func() error { return ro.Agents.Amend(ctx, name, decide) })
}

// restrict writes the rules for a plan's tool filter. It comes before the server is
// stored, so that no call gets past them. Like any rule, they outlast the server.
func (ro *Roster) restrict(ctx context.Context, plan Spec, by string) error {
	rules := plan.Candidate.Tools.Rules(plan.ID.Name)
	if rules == nil {
		return nil
	}
	return ro.Amend(ctx, plan.ID.Agent, by, func(*agent.Agent) (agent.Amendment, error) {
		return agent.Amendment{Add: agent.Clauses{Rules: rules}}, nil
	})
}

// grant writes a catalogue server's settings for some of its tools. It notes them
// first, so that no crash can leave one that a removal would not know of.
func (ro *Roster) grant(ctx context.Context, plan Spec, wanted func(tool string) bool) error {
	entry, found := catalogue.ForPackage(plan.Scan.Package)
	if !found {
		return nil
	}
	return ro.Amend(ctx, plan.ID.Agent, "", func(current *agent.Agent) (agent.Amendment, error) {
		clauses := entry.Only(wanted).Clauses(plan.ID.Name, current)
		return agent.Amendment{Add: clauses}, ro.Vault.Update(ctx, func(tx vault.Tx) error {
			from, found, err := sources.Get(tx, plan.ID.Key())
			if err != nil || !found || from.Plan.Scan.Package != plan.Scan.Package {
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
			return sources.Put(tx, plan.ID.Key(), from)
		})
	})
}

// revoke takes back what was granted to a server, unless a person has changed it since.
func (ro *Roster) revoke(ctx context.Context, from source) error {
	if len(from.Effects)+len(from.Restores) == 0 {
		return nil
	}
	err := ro.Amend(ctx, from.Plan.ID.Agent, "", func(*agent.Agent) (agent.Amendment, error) {
		return agent.Amendment{Remove: from.granted()}, nil
	})
	if err != nil && !errors.Is(err, agent.ErrUnknown) {
		return fmt.Errorf("take the catalogue's settings for %s back: %w", from.Plan.ID.Name, err)
	}
	return nil
}

// forgetSource revokes first, so that a failure leaves the row for another try.
func (ro *Roster) forgetSource(ctx context.Context, id server.ID) error {
	from, found, err := ro.source(ctx, id)
	if !found { // a damaged row is found, and must be removable too
		return err
	}
	if err := ro.revoke(ctx, from); err != nil {
		return err
	}
	return ro.Vault.Update(ctx, func(tx vault.Tx) error { return sources.Delete(tx, id.Key()) })
}
