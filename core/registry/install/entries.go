package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// Entries keeps each server's entry in the .mcp.json of its agent's workspace.
type Entries struct {
	settings    *Settings
	clients     ports.ClientConfig
	commandLine ports.CommandLine
}

// Entry is a server's place in a client's config.
type Entry struct {
	ports.ClientEntry
	File string
	ID   server.ID
}

// Prepare returns the entry that a server would get, or why it cannot have
// one. Call it before saving anything. The entry has no File if the server is
// stored, and is not offered everywhere.
func (es *Entries) Prepare(ctx context.Context, id server.ID, local bool) (Entry, error) {
	if err := id.Check(); err != nil {
		return Entry{}, err
	}
	owner, err := es.settings.Agent(id.Agent)
	if err != nil {
		return Entry{}, err
	}
	entry, err := EntryOf(es.commandLine, id, local)
	if err != nil || !es.settings.recordOrID(ctx, id).Everywhere() {
		return entry, err
	}
	entry.File = configOf(owner)
	return entry, es.clients.Check(ctx, entry.File, id.Name, entry.ClientEntry)
}

// EntryOf returns what a client starts for a server, without a file to put it in.
func EntryOf(commandLine ports.CommandLine, id server.ID, local bool) (Entry, error) {
	binary, err := commandLine.Program()
	if err != nil {
		return Entry{}, fmt.Errorf("find this program: %w", err)
	}
	entry := Entry{ID: id}
	entry.Command, entry.Args = binary, commandLine.ServerArgs(id, local)
	return entry, nil
}

// Write puts a prepared entry in its file, if it has one.
func (es *Entries) Write(ctx context.Context, entry Entry) error {
	if entry.File == "" {
		return nil
	}
	return es.clients.Put(ctx, entry.File, entry.ID.Name, entry.ClientEntry)
}

func (es *Entries) prepareFor(ctx context.Context, spec Spec) (Entry, error) {
	local := spec.Candidate.Command != nil
	if !spec.NoEntry {
		return es.Prepare(ctx, spec.ID, local)
	}
	if _, err := es.settings.Agent(spec.ID.Agent); err != nil {
		return Entry{}, err
	}
	return EntryOf(es.commandLine, spec.ID, local)
}

func (es *Entries) remove(ctx context.Context, id server.ID) error {
	owner, err := es.settings.agents.Get(id.Agent)
	if err == nil {
		err = es.clients.Delete(ctx, configOf(owner), id.Name, id.Agent)
	}
	if errors.Is(err, agent.ErrUnknown) || errors.Is(err, ports.ErrForeignEntry) {
		return nil
	}
	return err
}

// WriteBackups writes the kept versions of an agent's .mcp.json into a folder, and returns their paths.
func (es *Entries) WriteBackups(ctx context.Context, agentName, dir string) ([]string, error) {
	owner, err := es.settings.agents.Get(agentName)
	if err != nil {
		return nil, err
	}
	return es.clients.WriteBackups(ctx, configOf(owner), dir)
}

func configOf(a *agent.Agent) string { return filepath.Join(a.Workspace, ".mcp.json") }

// ParseRelay reads a program with its arguments, and returns nil unless they start a relay of Toolgate.
func (es *Entries) ParseRelay(words []string) *manifest.Relay { return es.commandLine.Parse(words) }
