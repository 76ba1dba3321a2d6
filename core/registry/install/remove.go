package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Remove drops a server with its credentials, approvals, pins, subscriptions,
// entry and the catalogue's settings for it, unless other agents borrow it. The
// store goes first, so that no fault in another file can keep a server callable.
//
// A local server's data stays, in the folders and files that Remove returns.
func (ro *Roster) Remove(ctx context.Context, id server.ID, by string) (data []string, err error) {
	if err := id.Check(); err != nil {
		return nil, err
	}
	defer ro.SweepPackages(ctx)
	record := ro.RecordOrID(ctx, id)
	if err := ro.remove(ctx, id, by); err != nil || ro.Homes == nil {
		return nil, err
	}
	return ro.Homes.DataPaths(record), nil
}

// RecordOrID returns a server's attributed record, or one with only the ID if it is gone or damaged.
func (ro *Roster) RecordOrID(ctx context.Context, id server.ID) server.Record {
	record := server.Record{ID: id}
	_ = ro.Vault.View(ctx, func(tx vault.Tx) error { // a store that cannot be read leaves only the ID
		record = recordOrID(tx, id)
		return nil
	})
	return record
}

func recordOrID(tx vault.Tx, id server.ID) server.Record {
	record, err := vault.Server(tx, id)
	if err != nil {
		return server.Record{ID: id}
	}
	return WithAuthor(tx, record)
}

func (ro *Roster) remove(ctx context.Context, id server.ID, by string) error {
	if err := ro.Vault.View(ctx, func(tx vault.Tx) error { return vault.Servers.CheckUnshared(tx, id) }); err != nil {
		return err
	}
	ro.leave(ctx, id, by)
	var unknown error
	err := ro.Vault.Update(ctx, func(tx vault.Tx) error {
		if !vault.Servers.Has(tx, id.Key()) { // a damaged record must be removable too
			_, unknown = vault.Server(tx, id)
		}
		return vault.Remove(tx, id)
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
	if ro.BeforeRemove != nil {
		_ = ro.BeforeRemove(ctx, id, by) // what a server was not told of runs out there
	}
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

// RemovedAgent says what went with an agent.
type RemovedAgent struct {
	Servers []string `json:"servers"`
	// Data is the folder to which its servers' and its runtime's homes were moved, if they hold data.
	Data string `json:"data,omitzero"`
}

// RemoveAgent drops an agent with all that it has but its workspace and the data
// in its homes. It changes nothing while others borrow one of its servers.
//
// The agent is paused first, so that it can do nothing however far the removal
// gets. One transaction ends all that the store holds. Once its settings are
// gone, the pause goes too, with whatever its last calls have stored meanwhile.
func (ro *Roster) RemoveAgent(ctx context.Context, name, by string) (removed RemovedAgent, err error) {
	if err := server.CheckName("agent", name); err != nil {
		return RemovedAgent{}, err
	}
	defer ro.SweepPackages(ctx)
	all := server.ID{Agent: name}
	pause := func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, name, vault.Pause{By: by, Since: ro.Now()}) }
	err = ro.Vault.Update(ctx, func(tx vault.Tx) error {
		var shared error
		for _, serverName := range serverNames(tx, name) {
			shared = errors.Join(shared, vault.Servers.CheckUnshared(tx, server.ID{Agent: name, Name: serverName}))
		}
		return errors.Join(shared, pause(tx))
	})
	if err != nil {
		return RemovedAgent{}, err
	}
	ro.leave(ctx, all, by)
	ctx = context.WithoutCancel(ctx)
	var stored []server.Record
	err = ro.Vault.Update(ctx, func(tx vault.Tx) error {
		removed.Servers, stored = serverNames(tx, name), nil
		for _, serverName := range removed.Servers {
			stored = append(stored, recordOrID(tx, server.ID{Agent: name, Name: serverName}))
		}
		return errors.Join(vault.Remove(tx, all), pause(tx))
	})
	if err != nil {
		return RemovedAgent{}, fmt.Errorf("agent %s is paused, but not removed: %w", name, err)
	}

	var records []audit.Record
	var left error
	for _, serverName := range removed.Servers {
		records = append(records, audit.Record{Event: audit.ServerRemoved, Agent: name, Server: serverName, By: by})
		if err := ro.removeEntry(ctx, server.ID{Agent: name, Name: serverName}); err != nil {
			left = fmt.Errorf("the agent's servers are removed, but their entries are still in its workspace's .mcp.json: %w", err)
		}
	}
	if removed.Data, err = ro.setHomesAside(name, stored); err == nil {
		err = ro.Agents.Remove(agent.PolicyOf(name))
	}
	switch {
	case err == nil:
		records = append(records, audit.Record{Event: audit.AgentRemoved, Agent: name, By: by})
		fallthrough
	case errors.Is(err, agent.ErrUnknown):
		err = errors.Join(err, ro.Vault.Update(ctx, func(tx vault.Tx) error { return vault.Remove(tx, all) }))
	}
	if len(records) > 0 {
		err = errors.Join(err, ro.Audit.Append(records...))
	}
	return removed, errors.Join(err, left)
}

// setHomesAside must succeed before the agent's name is free again.
func (ro *Roster) setHomesAside(name string, stored []server.Record) (dir string, err error) {
	if ro.Homes == nil {
		return "", nil
	}
	if dir, err = ro.Homes.Archive(name, stored); err != nil {
		return "", fmt.Errorf("agent %s is paused and has no servers, but is not removed, since their data could not be moved aside: %w", name, err)
	}
	return dir, nil
}
