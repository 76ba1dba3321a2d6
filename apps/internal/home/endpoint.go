package home

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/endpoint"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/server"
)

func (h *Home) mountEndpoint(s *web.Server) {
	polling := new(atomic.Int64)
	s.MCP(endpoint.Config{Endpoint: h.Config.Endpoint, Now: time.Now, Open: func(ctx context.Context, r endpoint.Route) (relay.Open, error) {
		gateTo := func(id server.ID) (gate.Config, error) {
			config, err := h.Gate(id, nil)
			config.Lane, config.Dial = r.Caller.Lane, h.pool().Dial(config.Dial)
			return config, err
		}
		if r.Server == "" {
			return h.merged(r.Caller.Agent, polling, gateTo), nil
		}
		id := server.ID{Agent: r.Caller.Agent, Name: r.Server}
		if err := endpoint.CheckServer(ctx, h.Vault, id); err != nil {
			return nil, err
		}
		config, err := gateTo(id)
		return relay.Through(config), err
	}})
}
