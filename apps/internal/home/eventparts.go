package home

import (
	"cmp"
	"time"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/events"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
)

func (h *Home) eventParts() admin.EventParts { return admin.EventParts{Events: h.Events()} }

// Events returns the home's subscriptions and their events.
func (h *Home) Events() *events.Desk {
	settings := h.Config.Events
	settings.PublicBaseURL = cmp.Or(settings.PublicBaseURL, h.Config.Gateway.PublicURL)
	return &events.Desk{
		Vault: h.Vault, Locks: h.Store, Audit: h.Audit, Agents: h.Agents, Settings: settings, Now: time.Now,
		Gate: func(id server.ID) (gate.Config, error) { return h.Gate(id, nil) },
	}
}
