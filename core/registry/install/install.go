// Package install keeps each agent's servers, and their entries in the
// .mcp.json of its workspace, in step.
//
// A [Roster] stores what an administrator typed, shares servers between
// agents, and pauses and removes agents. An [Installer] installs what the
// catalogue, the registry or an imported file describes: it makes a [Spec], which
// a person can review, and installs exactly that, at once or through a request.
package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Roster keeps which agent has which server, and their entries.
type Roster struct {
	Vault   *vault.Vault
	Agents  ports.Agents
	Clients ports.ClientConfig
	Audit   ports.AuditLog
	Pins    *gatestore.Pins
	Inbox   *inbox.Inbox
	// Packages, if set, installs what npx and uvx would download.
	Packages ports.Packages
	// OnSwept, if set, is told what became of a clean-up of packages: see [Roster.SweepPackages].
	OnSwept func(kept []string, err error)
	// Homes is nil where local servers have no private homes.
	Homes ports.ServerHomes
	// CommandLine writes what an entry starts, and Home is the home that entries name.
	CommandLine ports.CommandLine
	Home        string
	// BeforeRemove, if set, ends at the servers what an agent holds there, while it still has the
	// credentials. It gets a server, or a whole agent if Name is empty. Its failure stops no removal.
	BeforeRemove func(ctx context.Context, id server.ID, by string) error
	Now          func() time.Time
}

// Entry is a server's place in a client's config.
type Entry struct {
	ports.ClientEntry
	File string
	ID   server.ID
}

// Agent returns an agent, and makes the default one on first use.
func (ro *Roster) Agent(name string) (*agent.Agent, error) {
	found, err := ro.Agents.Get(name)
	if !errors.Is(err, agent.ErrUnknown) || name != agent.Default {
		return found, err
	}
	var used bool
	if err := ro.Vault.View(context.Background(), func(tx vault.Tx) error {
		all := server.ID{Agent: name}
		used = len(vault.Servers.Keys(tx, all.Key())) > 0 || gatestore.HasPins(tx, all)
		return nil
	}); err != nil {
		return nil, err
	}
	if used { // its rules are lost, and the starting ones must not silently take their place
		return ro.Agents.Get(name)
	}
	if found, err = ro.Agents.Create(name, ""); errors.Is(err, agent.ErrExists) {
		return ro.Agents.Get(name)
	}
	return found, err
}

// PlanEntry returns the entry that a server would get, or why it cannot have
// one. Call it before saving anything.
func (ro *Roster) PlanEntry(ctx context.Context, id server.ID, local bool) (Entry, error) {
	if err := id.Check(); err != nil {
		return Entry{}, err
	}
	owner, err := ro.Agent(id.Agent)
	if err != nil {
		return Entry{}, err
	}
	entry, err := ro.EntryOf(id, local)
	if err != nil {
		return Entry{}, err
	}
	entry.File = configOf(owner)
	return entry, ro.Clients.Check(ctx, entry.File, id.Name, entry.ClientEntry)
}

// EntryOf returns what a client starts for a server, without a file to put it in.
func (ro *Roster) EntryOf(id server.ID, local bool) (Entry, error) {
	binary, err := ro.CommandLine.Program()
	if err != nil {
		return Entry{}, fmt.Errorf("find this program: %w", err)
	}
	entry := Entry{ID: id}
	entry.Command, entry.Args = binary, ro.CommandLine.ServerArgs(id, local)
	return entry, nil
}

// WriteEntry puts a planned entry in its file.
func (ro *Roster) WriteEntry(ctx context.Context, entry Entry) error {
	return ro.Clients.Put(ctx, entry.File, entry.ID.Name, entry.ClientEntry)
}

// save stores a server and its source, if it has one, provided that first agrees.
// The audit comes last, so that its failure undoes the rest.
func (ro *Roster) save(ctx context.Context, record *server.Record, from *source, event audit.Record, first func(vault.Tx) error) error {
	err := ro.Vault.Update(ctx, func(tx vault.Tx) error {
		if err := first(tx); err != nil {
			return err
		}
		if err := saveLock(tx, *record); err != nil {
			return err
		}
		if from != nil {
			if err := sources.Put(tx, record.Key(), *from); err != nil {
				return err
			}
		}
		if err := vault.Servers.Put(tx, record.Key(), *record); err != nil {
			return err
		}
		return ro.Audit.Append(event)
	})
	if err == nil && record.Command != nil {
		ro.SweepPackages(ctx)
	}
	return err
}

// Servers returns an agent's servers, or everybody's if the name is empty.
func (ro *Roster) Servers(ctx context.Context, agentName string) (records []server.Record, err error) {
	var prefix string
	if agentName != "" {
		prefix = server.ID{Agent: agentName}.Key()
	}
	err = ro.Vault.View(ctx, func(tx vault.Tx) (err error) {
		records, err = vault.Servers.List(tx, prefix)
		return err
	})
	return records, err
}

// Summaries is what may be shown of an agent's servers, or of everybody's if the name is empty.
func (ro *Roster) Summaries(ctx context.Context, agentName string) (summaries []server.Summary, err error) {
	if agentName == "" {
		records, err := ro.Servers(ctx, "")
		return server.Summaries(records), err
	}
	err = ro.Vault.View(ctx, func(tx vault.Tx) error {
		records, err := vault.Servers.List(tx, server.ID{Agent: agentName}.Key())
		summaries = server.Summaries(records)
		for i := range summaries {
			summaries[i].SharedWith = vault.Servers.SharedWith(tx, summaries[i].ID)
		}
		return err
	})
	return summaries, err
}

func configOf(a *agent.Agent) string { return filepath.Join(a.Workspace, ".mcp.json") }
