package home

import (
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/events"
)

func (h *Home) mountEvents(server *web.Server) error {
	gateway := events.NewGateway(h.Events(), h.arrived(), func(err error) { h.Log.Warn().Err(err).Msg("events are held up") })
	server.ReceiveEvents(gateway)
	server.Meanwhile(gateway.Run)
	return nil
}
