// Package install keeps each agent's servers, and their entries in the
// .mcp.json of its workspace, in step.
package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/inbox"
	"github.com/toolgate/toolgate/core/pinning"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

// Installer adds and removes servers.
type Installer struct {
	Vault   *vault.Vault
	Agents  ports.Agents
	Clients ports.ClientConfig
	Audit   ports.AuditLog
	Pins    *pinning.Keeper
	Inbox   *inbox.Inbox
	// Binary and Home are what an entry starts. Binary is an absolute path.
	Binary func() (string, error)
	Home   string
	Now    func() time.Time
}

// Entry is a server's place in a client's config.
type Entry struct {
	ports.Entry
	File string
	ID   server.ID
}

// Agent returns an agent, and makes the default one on first use.
func (in *Installer) Agent(name string) (*agent.Agent, error) {
	found, err := in.Agents.Get(name)
	if !errors.Is(err, agent.ErrUnknown) || name != agent.Default {
		return found, err
	}
	if found, err = in.Agents.Create(name, ""); errors.Is(err, agent.ErrExists) {
		return in.Agents.Get(name)
	}
	return found, err
}

// PlanEntry returns the entry that a server would get, or why it cannot have
// one. Call it before saving anything.
func (in *Installer) PlanEntry(ctx context.Context, id server.ID, local bool) (Entry, error) {
	if err := id.Check(); err != nil {
		return Entry{}, err
	}
	owner, err := in.Agent(id.Agent)
	if err != nil {
		return Entry{}, err
	}
	binary, err := in.Binary()
	if err != nil {
		return Entry{}, fmt.Errorf("find this program: %w", err)
	}
	relay := "bridge"
	if local {
		relay = "proxy"
	}
	entry := Entry{File: configOf(owner), ID: id}
	entry.Command, entry.Args = binary, []string{relay, "--agent", id.Agent, "--server", id.Name, "--home", in.Home}
	return entry, in.Clients.Check(ctx, entry.File, id.Name, entry.Entry)
}

// WriteEntry puts a planned entry in its file.
func (in *Installer) WriteEntry(ctx context.Context, entry Entry) error {
	return in.Clients.Put(ctx, entry.File, entry.ID.Name, entry.Entry)
}

// Add stores a local server, or replaces one, and writes its entry. Nothing is
// stored unless probe accepts the server.
func (in *Installer) Add(ctx context.Context, id server.ID, command server.Command, probe func(server.Record) error) (Entry, error) {
	entry, err := in.PlanEntry(ctx, id, true)
	if err != nil {
		return Entry{}, err
	}
	now := in.Now()
	record := server.Record{ID: id, Status: server.Local, Created: now, Updated: now, Command: &command}
	succeed := func(tx vault.Tx) error {
		earlier, found, err := vault.Servers.Get(tx, id.Key())
		if found && earlier.Remote != nil {
			return fmt.Errorf("%s is a remote server: choose another name, or first run `toolgate remove %[1]s --agent %s`", id.Name, id.Agent)
		}
		if found {
			record.Created = earlier.Created
		}
		return err
	}
	if err := in.Vault.View(ctx, succeed); err != nil {
		return Entry{}, err
	}
	if err := probe(record); err != nil {
		return Entry{}, err
	}
	if err := in.Audit.Append(audit.Record{Event: audit.ServerAdded, Agent: id.Agent, Server: id.Name}); err != nil {
		return Entry{}, err
	}
	err = in.Vault.Update(ctx, func(tx vault.Tx) error {
		if err := succeed(tx); err != nil {
			return err
		}
		return vault.Servers.Put(tx, id.Key(), record)
	})
	if err != nil {
		return Entry{}, err
	}
	return entry, in.WriteEntry(ctx, entry)
}

// Servers returns an agent's servers, or everybody's if the name is empty.
func (in *Installer) Servers(ctx context.Context, agentName string) (records []server.Record, err error) {
	var prefix string
	if agentName != "" {
		prefix = server.ID{Agent: agentName}.Key()
	}
	err = in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		records, err = vault.Servers.List(tx, prefix)
		return err
	})
	return records, err
}

func configOf(a *agent.Agent) string { return filepath.Join(a.Workspace, ".mcp.json") }
