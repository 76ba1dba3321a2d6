package home

import (
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/idle"
	"github.com/toolgate/toolgate/core/merge"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/upstream"
)

// mergedAlone is for a process that serves one client, whose own config started it.
func (h *Home) mergedAlone() relay.Open {
	pool := h.newPool(h.Config.Endpoint.MaxLocalServers)
	return h.merged(h.Agent(), nil, func(id server.ID) (gate.Config, error) {
		config, err := h.Gate(id, nil)
		config.Dial, config.AskClient = pool.Dial(config.Dial), !h.Config.Approvals.NotInClient
		return config, err
	})
}

func (h *Home) merged(agent string, polling *atomic.Int64, gateTo func(server.ID) (gate.Config, error)) relay.Open {
	config := merge.Config{
		Roster: merge.Stored(h.Vault, h.Agents, agent), Vault: h.Vault, Polling: polling, Now: time.Now,
		Gate: func(name string) (gate.Config, error) { return gateTo(server.ID{Agent: agent, Name: name}) },
		Missing: func(name string, cause error) {
			h.Log.Warn().Str("agent", agent).Str("server", name).Err(cause).Msg("left out of the merged listing")
		},
	}
	return func(client upstream.Client) relay.Target { return merge.New(config, client) }
}

func (h *Home) sharedPool() *idle.Pool {
	return h.newPool(idle.Share(h.Config.Endpoint.MaxLocalServers))
}

func (h *Home) newPool(perAgent int) *idle.Pool {
	settings := h.Config.Endpoint
	return idle.NewPool(idle.Limits{Timeout: settings.IdleTimeout, Max: settings.MaxLocalServers, PerAgent: perAgent}, time.Now)
}
