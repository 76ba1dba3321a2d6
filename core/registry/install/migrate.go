package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/profile"
	"github.com/toolgate/toolgate/core/store/vault"
)

// copies are the settings for a server that earlier versions wrote into its agent's file, by tool.
// They would hide what the server's profile says, so those that nobody has changed are taken out.
type copies struct {
	Effects  map[string]policy.Effect `json:"effects,omitempty"`
	Restores []string                 `json:"restores,omitempty"`
	// Deleted are those of Restores that a person took out of the file. Compared is set once they
	// are known, which must be before the others are taken out.
	Deleted  []string `json:"deleted_restores,omitempty"`
	Compared bool     `json:"compared,omitzero"`
}

func (c copies) isEmpty() bool { return len(c.Effects)+len(c.Restores) == 0 }

// removal takes the unchanged copies out, and keeps a profile from restoring what a person has deleted.
func (c copies) removal(serverName string, known *profile.Profile) (m agent.Amendment) {
	of := func(tool string) policy.Selector { return policy.Selector{Server: serverName, Tool: tool} }
	m.Remove.ToolEffects = map[policy.Selector]policy.Effect{}
	for tool, effect := range c.Effects {
		m.Remove.ToolEffects[of(tool)] = effect
	}
	for _, tool := range c.Restores {
		m.Remove.RestoreTools = append(m.Remove.RestoreTools, of(tool))
		if slices.Contains(c.Deleted, tool) && known.Restores(tool) {
			m.Add.NoRestoreTools = append(m.Add.NoRestoreTools, of(tool))
		}
	}
	return m
}

// mayStay reports whether the copies allow nothing that the server's profile would not.
func (c copies) mayStay(known *profile.Profile) bool {
	for tool, effect := range c.Effects {
		if label := known.Label(tool); label == nil || effect == policy.Read && (label.Effect != policy.Read || len(label.Cases) > 0) {
			return false
		}
	}
	return known != nil
}

// Migrated wraps the function that gives a server's terms, for what earlier versions have stored. It
// completes a record that lacks its author. Before the first call it takes the copies out of the agent's
// settings, and gives no terms while copies remain that allow too much.
func (se *Settings) Migrated(id server.ID, read func(context.Context) (gate.Terms, error)) func(context.Context) (gate.Terms, error) {
	var migrated atomic.Bool
	read = withChangedServer(read, (&Records{se.store}).WithAuthor)
	return func(ctx context.Context) (gate.Terms, error) {
		terms, err := read(ctx)
		if err != nil || migrated.Load() {
			return terms, err
		}
		from, _, err := se.source(ctx, id)
		if err == nil && !from.isEmpty() {
			known := profile.Of(terms.Server)
			if err = se.migrateCopies(ctx, id, known); from.mayStay(known) && len(from.missingFrom(terms.Agent, id.Name)) == 0 {
				err = nil // A file that cannot be written stops no calls without need.
			}
		}
		if err != nil {
			return gate.Terms{}, err
		}
		migrated.Store(true)
		return read(ctx)
	}
}

// withChangedServer returns terms whose server has gone through change. It gives equal pointers for
// as long as read does, as a gate expects.
func withChangedServer(read func(context.Context) (gate.Terms, error), change func(context.Context, server.Record) (server.Record, error)) func(context.Context) (gate.Terms, error) {
	type pair struct{ stored, changed *server.Record }
	var latest atomic.Pointer[pair]
	return func(ctx context.Context) (gate.Terms, error) {
		terms, err := read(ctx)
		if err != nil {
			return terms, err
		}
		records := latest.Load()
		if records == nil || records.stored != terms.Server {
			changed, err := change(ctx, *terms.Server)
			if err != nil {
				return gate.Terms{}, err
			}
			records = &pair{terms.Server, &changed}
			latest.Store(records)
		}
		terms.Server = records.changed
		return terms, nil
	}
}

// missingFrom returns those of Restores that an agent's settings lack.
func (c copies) missingFrom(current *agent.Agent, serverName string) []string {
	return slices.DeleteFunc(slices.Clone(c.Restores), func(tool string) bool { return current.Redaction.Restores(serverName, tool) })
}

// migrateCopies can be cut short at any point, and can run in several processes at once.
func (se *Settings) migrateCopies(ctx context.Context, id server.ID, known *profile.Profile) error {
	err := se.removeCopies(ctx, id, func(current *agent.Agent) (agent.Amendment, error) {
		var found copies
		err := se.editCopies(ctx, id, func(c *copies) {
			if !c.Compared && !c.isEmpty() {
				c.Deleted, c.Compared = c.missingFrom(current, id.Name), true
			}
			found = *c
		})
		return found.removal(id.Name, known), err
	})
	if err != nil {
		return err
	}
	return se.editCopies(ctx, id, func(c *copies) { *c = copies{} })
}

func (se *Settings) removeCopies(ctx context.Context, id server.ID, removal func(*agent.Agent) (agent.Amendment, error)) error {
	if err := se.Amend(ctx, id.Agent, "", removal); err != nil && !errors.Is(err, agent.ErrUnknown) {
		return fmt.Errorf("take the settings that were written when %s was installed out of agent %s's: %w", id.Name, id.Agent, err)
	}
	return nil
}

func (se *Settings) editCopies(ctx context.Context, id server.ID, edit func(*copies)) error {
	return se.vault.Update(ctx, func(tx vault.Tx) error {
		from, found, err := sources.Get(tx, id.Key())
		if err != nil || !found {
			return err
		}
		edit(&from.copies)
		return sources.Put(tx, id.Key(), from)
	})
}
