package merge

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// AgentServers is the current state of an agent's servers.
type AgentServers struct {
	// Agent is the same pointer while its settings are unchanged.
	Agent   *agent.Agent
	Servers []Server
	// Revision changes whenever the agent's servers or pins change, or it is paused or resumed.
	Revision uint64
}

// Server is an entry of [AgentServers].
type Server struct {
	Name string
	// Updated changes when the server is reconfigured, after which its handshake and lists are out of date.
	Updated time.Time
	Status  server.Status
}

// Stored returns a [Config.Servers] that reads an agent's servers from the home. A call costs
// two stats while nothing changes.
func Stored(v *vault.Vault, agents ports.Agents, name string) func(context.Context) (AgentServers, error) {
	stored := vault.Watch(v, func(tx vault.Tx) (AgentServers, error) {
		all := server.ID{Agent: name}
		var servers AgentServers
		sum := fnv.New64a()
		fmt.Fprint(sum, vault.PausedAgents.Has(tx, name))
		for _, key := range vault.Servers.Keys(tx, all.Key()) {
			id := server.ID{Agent: name, Name: key[len(all.Key()):]}
			record, _ := vault.Server(tx, id) // if it cannot be read, its gate reports that and the other servers keep working
			if !record.Everywhere() || record.Status == server.Disabled {
				continue
			}
			servers.Servers = append(servers.Servers, Server{Name: id.Name, Updated: record.Updated, Status: record.Status})
			pins, _ := gatestore.LoadPins(tx, id) // likewise
			fmt.Fprintln(sum, id.Name, record.Updated.UnixNano(), record.Status)
			_ = json.MarshalWrite(sum, pins, json.Deterministic(true)) // it was decoded from JSON, so this cannot fail
		}
		servers.Revision = sum.Sum64()
		return servers, nil
	})
	return func(ctx context.Context) (AgentServers, error) {
		servers, err := stored(ctx)
		if err == nil {
			servers.Agent, err = agents.Get(name)
		}
		return servers, err
	}
}

// currentBackends reads the agent's servers, and returns the backends for them.
func (m *Merger) currentBackends() ([]*backend, error) {
	m.reading.Lock()
	defer m.reading.Unlock()
	servers, err := m.config.Servers(m.ctx)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil, mcp.ErrClosed
	}
	if servers.Agent != m.servers.Agent || servers.Revision != m.servers.Revision {
		m.updateBackends(servers)
	}
	return m.backends, nil
}

// updateBackends adds, resets and removes backends to match the agent's servers. The caller holds m.mu.
func (m *Merger) updateBackends(servers AgentServers) {
	serversChanged := m.servers.Agent != nil && m.servers.Agent.ToolSearch != servers.Agent.ToolSearch
	var backends []*backend
	for _, s := range servers.Servers {
		b, hidden := findBackend(m.backends, s.Name), servers.Agent.Policy.In(policy.Normal).HidesServer(s.Name)
		switch {
		case b == nil:
			b, serversChanged = &backend{merger: m, name: s.Name, prefix: prefixOf(s.Name)}, serversChanged || !hidden
		case !b.entry.Updated.Equal(s.Updated) || b.entry.Status != s.Status || b.hidden != hidden:
			b.reset()
			serversChanged = true
		}
		b.entry, b.hidden = s, hidden
		backends = append(backends, b)
	}
	for _, b := range m.backends {
		if !slices.Contains(backends, b) {
			b.remove()
			serversChanged = true
		}
	}
	if m.servers.Agent != nil {
		m.changes.dirty, m.changes.serversChanged = true, m.changes.serversChanged || serversChanged
	}
	m.servers, m.backends = servers, backends
}

// visible leaves out the backends that the agent's rules hide.
func (m *Merger) visible(backends []*backend) []*backend {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(backends), func(b *backend) bool { return b.hidden })
}

func (m *Merger) agent() *agent.Agent {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.servers.Agent
}

func findBackend(backends []*backend, name string) *backend {
	for _, b := range backends {
		if b.name == name {
			return b
		}
	}
	return nil
}
