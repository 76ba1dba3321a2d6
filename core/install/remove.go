package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/placeholder"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/toolloop"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

// Remove drops a server with its credentials, approvals, pins, entry and the
// catalogue's settings for it. The record goes first, so that no fault in
// another file can keep a server callable.
func (in *Installer) Remove(ctx context.Context, id server.ID) error {
	if err := id.Check(); err != nil {
		return err
	}
	var unknown error
	err := in.Vault.Update(ctx, func(tx vault.Tx) error {
		if !slices.Contains(vault.Servers.Keys(tx, id.Key()), id.Key()) { // a damaged record must be removable too
			_, unknown = vault.Server(tx, id)
		}
		return vault.Servers.Delete(tx, id.Key())
	})
	if err != nil {
		return err
	}
	// Also for an unknown server: that finishes a removal which was cut short.
	err = errors.Join(in.Inbox.Forget(ctx, id), in.Pins.Forget(ctx, id), in.removeEntry(ctx, id), in.forgetSource(ctx, id))
	if unknown != nil {
		return unknown
	}
	if err := errors.Join(err, in.Audit.Append(audit.Record{Event: audit.ServerRemoved, Agent: id.Agent, Server: id.Name})); err != nil {
		return fmt.Errorf("server %s is removed, but not all that belongs to it: %w", id.Name, err)
	}
	return nil
}

func (in *Installer) removeEntry(ctx context.Context, id server.ID) error {
	owner, err := in.Agents.Get(id.Agent)
	if err == nil {
		err = in.Clients.Delete(ctx, configOf(owner), id.Name, id.Agent)
	}
	if errors.Is(err, agent.ErrUnknown) || errors.Is(err, ports.ErrForeignEntry) {
		return nil
	}
	return err
}

// RemoveAgent drops an agent with all that it has but its workspace, and
// returns the names of the servers that went with it.
func (in *Installer) RemoveAgent(ctx context.Context, name string) (servers []string, err error) {
	if err := server.CheckName("agent", name); err != nil {
		return nil, err
	}
	all := server.ID{Agent: name}
	err = in.Vault.Update(ctx, func(tx vault.Tx) error {
		servers = serverNames(tx, name)
		for _, key := range sources.Keys(tx, all.Key()) { // the settings go whole, even if they cannot be read
			if err := sources.Delete(tx, key); err != nil {
				return err
			}
		}
		return errors.Join(dropRequests(tx, name), placeholder.Forget(tx, name), accounts.ForgetAgent(tx, name), toolloop.ForgetAgent(tx, name))
	})
	if err != nil {
		return nil, err
	}
	for _, serverName := range servers {
		err = errors.Join(err, in.Remove(ctx, server.ID{Agent: name, Name: serverName}))
	}
	if err := errors.Join(err, in.Inbox.Forget(ctx, all), in.Pins.Forget(ctx, all)); err != nil {
		return servers, err
	}
	if err := in.Agents.Remove(name); err != nil {
		return servers, err
	}
	return servers, in.Audit.Append(audit.Record{Event: audit.AgentRemoved, Agent: name})
}
