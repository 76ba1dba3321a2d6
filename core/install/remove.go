package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/events"
	"github.com/toolgate/toolgate/core/inbox"
	"github.com/toolgate/toolgate/core/launch"
	"github.com/toolgate/toolgate/core/merge"
	"github.com/toolgate/toolgate/core/pause"
	"github.com/toolgate/toolgate/core/pinning"
	"github.com/toolgate/toolgate/core/placeholder"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/signin"
	"github.com/toolgate/toolgate/core/task"
	"github.com/toolgate/toolgate/core/toolloop"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/core/work"
	"github.com/toolgate/toolgate/ports"
)

// Remove drops a server with its credentials, approvals, pins, subscriptions,
// entry and the catalogue's settings for it, unless other agents borrow it. The
// store goes first, so that no fault in another file can keep a server callable.
func (ro *Roster) Remove(ctx context.Context, id server.ID, by string) error {
	if err := id.Check(); err != nil {
		return err
	}
	if err := ro.Vault.View(ctx, func(tx vault.Tx) error { return vault.Servers.CheckUnshared(tx, id) }); err != nil {
		return err
	}
	ro.leave(ctx, id, by)
	var unknown error
	err := ro.Vault.Update(ctx, func(tx vault.Tx) error {
		if !vault.Servers.Has(tx, id.Key()) { // a damaged record must be removable too
			_, unknown = vault.Server(tx, id)
		}
		return drop(tx, id)
	})
	if err != nil {
		return err
	}
	// Also for an unknown server: that finishes a removal which was cut short.
	err = ro.tidy(ctx, id)
	if unknown != nil {
		return unknown
	}
	return errors.Join(err, ro.Audit.Append(audit.Record{Event: audit.ServerRemoved, Agent: id.Agent, Server: id.Name, By: by}))
}

func (ro *Roster) leave(ctx context.Context, id server.ID, by string) {
	if ro.Leaving != nil {
		_ = ro.Leaving(ctx, id, by) // what a server was not told of runs out there
	}
}

// drop takes a server out of the store.
func drop(tx vault.Tx, id server.ID) error {
	return errors.Join(vault.Servers.Delete(tx, id.Key()), forget(tx, id))
}

// forget drops what other packages keep of a server, or of a whole agent if id.Name is empty.
func forget(tx vault.Tx, id server.ID) error {
	return errors.Join(inbox.Forget(tx, id), pinning.Forget(tx, id), signin.Forget(tx, id),
		task.Forget(tx, id), merge.Forget(tx, id), events.Forget(tx, id), work.Forget(tx, id))
}

// tidy takes a server that has been dropped out of its agent's files.
func (ro *Roster) tidy(ctx context.Context, id server.ID) error {
	if err := errors.Join(ro.removeEntry(ctx, id), ro.forgetSource(ctx, id)); err != nil {
		return fmt.Errorf("server %s is removed from agent %s, but not all that belongs to it: %w", id.Name, id.Agent, err)
	}
	return nil
}

func (ro *Roster) removeEntry(ctx context.Context, id server.ID) error {
	owner, err := ro.Agents.Get(id.Agent)
	if err == nil {
		err = ro.Clients.Delete(ctx, configOf(owner), id.Name, id.Agent)
	}
	if errors.Is(err, agent.ErrUnknown) || errors.Is(err, ports.ErrForeignEntry) {
		return nil
	}
	return err
}

// RemoveAgent drops an agent with all that it has but its workspace, and returns
// the names of the servers that went with it. It changes nothing while others
// borrow one of them.
//
// The agent is paused first, so that it can do nothing however far the removal
// gets. One transaction ends all that the store holds. Once its settings are
// gone, the pause goes too, with whatever its last calls have stored meanwhile.
func (ro *Roster) RemoveAgent(ctx context.Context, name, by string) (servers []string, err error) {
	if err := server.CheckName("agent", name); err != nil {
		return nil, err
	}
	err = ro.Vault.Update(ctx, func(tx vault.Tx) error {
		var shared error
		for _, serverName := range serverNames(tx, name) {
			shared = errors.Join(shared, vault.Servers.CheckUnshared(tx, server.ID{Agent: name, Name: serverName}))
		}
		return errors.Join(shared, pause.Agents.Put(tx, name, pause.Pause{By: by, Since: ro.Now()}))
	})
	if err != nil {
		return nil, err
	}
	ro.leave(ctx, server.ID{Agent: name}, by)
	ctx = context.WithoutCancel(ctx)
	err = ro.Vault.Update(ctx, func(tx vault.Tx) error {
		servers = serverNames(tx, name)
		return dropAgent(tx, name)
	})
	if err != nil {
		return nil, fmt.Errorf("agent %s is paused, but not removed: %w", name, err)
	}

	var records []audit.Record
	var left error
	for _, serverName := range servers {
		records = append(records, audit.Record{Event: audit.ServerRemoved, Agent: name, Server: serverName, By: by})
		if err := ro.removeEntry(ctx, server.ID{Agent: name, Name: serverName}); err != nil {
			left = fmt.Errorf("the agent's servers are removed, but their entries are still in its workspace's .mcp.json: %w", err)
		}
	}
	switch err = ro.Agents.Remove(name); {
	case err == nil:
		records = append(records, audit.Record{Event: audit.AgentRemoved, Agent: name, By: by})
		fallthrough
	case errors.Is(err, agent.ErrUnknown):
		err = errors.Join(err, ro.Vault.Update(ctx, func(tx vault.Tx) error {
			return errors.Join(dropAgent(tx, name), pause.Agents.Delete(tx, name))
		}))
	}
	if len(records) > 0 {
		err = errors.Join(err, ro.Audit.Append(records...))
	}
	return servers, errors.Join(err, left)
}

func dropAgent(tx vault.Tx, name string) (err error) {
	all := server.ID{Agent: name}
	for _, key := range vault.Servers.Keys(tx, all.Key()) {
		err = errors.Join(err, vault.Servers.Delete(tx, key))
	}
	for _, key := range sources.Keys(tx, all.Key()) { // the settings go whole, even if they cannot be read
		err = errors.Join(err, sources.Delete(tx, key))
	}
	return errors.Join(err, forget(tx, all), dropRequests(tx, name), placeholder.Forget(tx, name),
		accounts.ForgetAgent(tx, name), toolloop.ForgetAgent(tx, name), launch.Forget(tx, name))
}
