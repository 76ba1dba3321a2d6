package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// OfServer names an agent's server.
type OfServer struct {
	Agent string `json:"agent_id"`
	Name  string `json:"name"`
}

func (p OfServer) subject() (server.ID, error) { return serverNamed(p.Agent, "name", p.Name) }

func (p OfServer) id() server.ID { return server.ID{Agent: p.Agent, Name: p.Name} }

func (c call) server(ctx context.Context, id server.ID) (record server.Record, err error) {
	err = c.Installer.Vault.View(ctx, func(tx vault.Tx) error {
		record, err = vault.Server(tx, id)
		return err
	})
	return record, err
}

// Servers lists local and remote servers, by agent and name.
type Servers struct {
	Servers []server.Summary `json:"servers"`
}

func (c call) listServers(ctx context.Context, p AnyAgent) (list Servers, err error) {
	list.Servers, err = c.Installer.Summaries(ctx, p.Agent)
	return list, err
}

// NewServer is a command that runs on the gateway's machine, as the gateway's user.
type NewServer struct {
	Agent   string                 `json:"agent_id"`
	Name    string                 `json:"name"`
	Command string                 `json:"command"`
	Args    []secret.Text          `json:"args"`
	Env     map[string]secret.Text `json:"env"`
	Dir     string                 `json:"dir"`
	Limits  server.Limits          `json:"limits"`
	// NoProbe saves it without starting it once.
	NoProbe bool `json:"no_probe"`
}

func (p NewServer) subject() (server.ID, error) { return serverNamed(p.Agent, "name", p.Name) }

func (p NewServer) command() (server.Command, error) {
	command := server.Command{Program: strings.TrimSpace(p.Command), Args: p.Args, Dir: p.Dir, Limits: p.Limits, Author: server.User}
	if command.Program == "" {
		return command, problem.InField("command", errors.New("name the program to run"))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		variable, err := server.ParseVariable(name, func(string) (secret.Text, error) { return p.Env[name], nil })
		if err != nil || variable.Name != name {
			return command, problem.InField("env", errors.New(`a variable's name is ASCII, with no space and no "="`))
		}
		command.Env = append(command.Env, variable)
	}
	if err := cmp.Or(checkLimits(p.Limits), problem.InField("limits", install.CheckLimits(&command))); err != nil {
		return command, err
	}
	return command, checkAbsolute("dir", p.Dir)
}

func (c call) addServer(ctx context.Context, p NewServer) (added server.Summary, err error) {
	command, err := p.command()
	if err != nil {
		return added, err
	}
	if command, err = c.Installer.Anchor(command); err != nil {
		return added, problem.InField("command", err)
	}
	id := server.ID{Agent: p.Agent, Name: p.Name}
	probe := func(record server.Record) error {
		if err := c.probe(ctx, record); err != nil {
			return problem.InField("command", fmt.Errorf("%w\nNothing was saved. Mend the command, or save it without starting it", err))
		}
		return nil
	}
	if p.NoProbe {
		probe = nil
	}
	record, _, err := c.Installer.Add(ctx, id, command, probe)
	return record.Summary(), err
}

// RemovedServer names the folders and files that still hold a local server's data.
type RemovedServer struct {
	Data []string `json:"data,omitempty"`
}

func (c call) removeServer(ctx context.Context, p OfServer) (RemovedServer, error) {
	data, err := c.Installer.Remove(ctx, p.id(), c.caller.Name)
	if err != nil {
		return RemovedServer{}, err
	}
	return RemovedServer{data}, c.Tails.Remove(p.id())
}

// Stderr is the last that a local server printed in any process, without its secrets.
type Stderr struct {
	Text string `json:"text"`
}

func (c call) serverStderr(ctx context.Context, p OfServer) (Stderr, error) {
	if _, err := c.server(ctx, p.id()); err != nil {
		return Stderr{}, err
	}
	text, err := c.Tails.Read(p.id())
	return Stderr{text}, err
}
