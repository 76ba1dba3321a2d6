package home

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/endpoint"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
)

func (h *Home) mountEndpoint(s *web.Server) {
	// An agent may name any server that it likes, so the store is opened only when it has changed.
	stored := vault.Watch(h.Vault, func(tx vault.Tx) (map[string]bool, error) {
		keys := map[string]bool{}
		for _, key := range vault.Servers.Keys(tx, "") {
			keys[key] = true
		}
		return keys, nil
	})
	s.Meanwhile(paceCollector)
	s.MCP(endpoint.Config{Endpoint: h.Config.Endpoint, Now: time.Now, Open: func(ctx context.Context, r endpoint.Route) (relay.Open, error) {
		if r.Server == "" {
			return h.Merged(r.Caller.Agent, r.Caller.Lane), nil
		}
		id := server.ID{Agent: r.Caller.Agent, Name: r.Server}
		if keys, err := stored(ctx); err != nil {
			return nil, err
		} else if !keys[id.Key()] {
			return nil, endpoint.ErrNoServer
		}
		config, err := h.PooledGate(id, r.Caller.Lane)
		return relay.Through(config), err
	}})
}

// paceCollector suits the garbage collector to a gateway of any size. By default
// it runs every few hundred calls in a small one, and lets a large one double.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const ballastSize, growthPercent = 32 << 20, 35
	ballast := make([]byte, ballastSize) // counts as heap, yet is never touched and so takes no memory
	defer runtime.KeepAlive(ballast)
	defer debug.SetGCPercent(debug.SetGCPercent(growthPercent))
	<-ctx.Done()
}
