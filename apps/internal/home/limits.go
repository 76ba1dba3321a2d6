package home

import (
	"context"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
)

// terms gives the terms of an agent's server: the stored one, or given if that is not nil.
func (h *Home) terms(id server.ID, given *server.Record) func(context.Context) (gate.Terms, error) {
	stored, meter := gate.Stored(h.Vault, h.Agents, id, given), h.meters.Of(id.Agent)
	return func(ctx context.Context) (gate.Terms, error) {
		terms, err := stored(ctx)
		terms.Meter = meter
		return terms, err
	}
}
