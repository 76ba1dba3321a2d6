// Package gatestore keeps in the vault what a gate works with: the terms for each
// of an agent's servers, the pins of their tools, the owners of their tasks, their failures,
// and what each session has read from them. Every process that shares the store sees the same.
package gatestore

import (
	"context"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Terms returns the [gate.Config.Terms] for one of an agent's servers. While nothing
// changes, reading them costs two stat calls. If given is not nil, it is used in
// place of the stored server.
func Terms(v *vault.Vault, agents ports.Agents, id server.ID, given *server.Record) func(context.Context) (gate.Terms, error) {
	stored := vault.Watch(v, func(tx vault.Tx) (gate.Terms, error) {
		pins, err := LoadPins(tx, id)
		terms := gate.Terms{Source: v, Server: given, Pins: &pins, Paused: vault.PausedAgents.Has(tx, id.Agent)}
		if err != nil || given != nil {
			return terms, err
		}
		record, err := vault.Server(tx, id)
		if !vault.Servers.Has(tx, id.Key()) {
			err = gate.Removed{Err: err}
		}
		terms.Server, terms.Failure = &record, LoadFailure(tx, record)
		return terms, err
	})
	return func(ctx context.Context) (gate.Terms, error) {
		terms, err := stored(ctx)
		if err == nil {
			terms.Agent, err = agents.Get(id.Agent)
		}
		return terms, err
	}
}
