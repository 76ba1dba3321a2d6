package home

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/relay/endpoint"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
)

func (h *Home) mountEndpoint(s *web.Server) {
	polling := new(atomic.Int64)
	s.MCP(endpoint.Config{Endpoint: h.Config.Endpoint, NewSealer: keyfile.NewSealer, Now: time.Now, Open: func(ctx context.Context, r endpoint.Route) (relay.Open, error) {
		gateTo := func(id server.ID) (gate.Config, error) {
			config, err := h.Gate(id, nil)
			config.Dial = h.pool().Dial(config.Dial)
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

// mergedAlone is for a process that serves one client, whose own config started it.
func (h *Home) mergedAlone(agent string) relay.Open {
	pool := h.newPool(h.Config.Endpoint.MaxLocalServers)
	return h.merged(agent, nil, func(id server.ID) (gate.Config, error) {
		config, err := h.Gate(id, nil)
		config.Dial, config.AskClient = pool.Dial(config.Dial), !h.Config.Approvals.NotInClient
		return config, err
	})
}

func (h *Home) merged(agent string, polling *atomic.Int64, gateTo func(server.ID) (gate.Config, error)) relay.Open {
	config := merge.Config{
		Servers: merge.Stored(h.Vault, h.Agents, agent), Vault: h.Vault, Pollers: polling, Wording: h.wording, Now: time.Now,
		Gate: func(name string) (gate.Config, error) { return gateTo(server.ID{Agent: agent, Name: name}) },
		OnMissing: func(name string, cause error) {
			h.Log.Warn().Str("agent", agent).Str("server", name).Str(zerolog.ErrorFieldName, problem.Describe(cause, h.wording)).Msg("left out of the merged listing")
		},
	}
	return func(ctx context.Context, client upstream.Client) relay.Target { return merge.New(ctx, config, client) }
}

func (h *Home) newPool(perAgent int) *upstream.Pool {
	settings := h.Config.Endpoint
	return upstream.NewPool(upstream.PoolLimits{Timeout: settings.IdleTimeout, Max: settings.MaxLocalServers, PerAgent: perAgent}, time.Now)
}
