package home

import (
	"context"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/rate"
	"github.com/toolgate/toolgate/core/server"
)

// meters are the process's, so that an agent's limits hold across all its gates.
var meters rate.Meters

// terms gives the terms of an agent's server: the stored one, or given if that is not nil.
func (h *Home) terms(id server.ID, given *server.Record) func(context.Context) (gate.Terms, error) {
	stored, meter := gate.Stored(h.Vault, h.Agents, id, given), meters.Of(id.Agent)
	return func(ctx context.Context) (gate.Terms, error) {
		terms, err := stored(ctx)
		terms.Meter = meter
		return terms, err
	}
}
