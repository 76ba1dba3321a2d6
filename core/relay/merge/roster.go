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
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// AgentServers is an agent's servers as they stand.
type AgentServers struct {
	// Agent is the same pointer while its settings are unchanged.
	Agent   *agent.Agent
	Servers []Server
	// Revision differs once this agent's servers, pins or pause have changed.
	Revision uint64
}

// Server is an entry of a [AgentServers].
type Server struct {
	Name string
	// Updated moves when what the server has said no longer holds.
	Updated time.Time
	Status  server.Status
}

// Stored gives an agent's roster from the home, at the cost of two stats while nothing changes.
func Stored(v *vault.Vault, agents ports.Agents, name string) func(context.Context) (AgentServers, error) {
	stored := vault.Watch(v, func(tx vault.Tx) (AgentServers, error) {
		all := server.ID{Agent: name}
		var roster AgentServers
		sum := fnv.New64a()
		fmt.Fprint(sum, vault.PausedAgents.Has(tx, name))
		for _, key := range vault.Servers.Keys(tx, all.Key()) {
			id := server.ID{Agent: name, Name: key[len(all.Key()):]}
			record, _ := vault.Server(tx, id) // if it cannot be read, its gate says so, and the others go on
			roster.Servers = append(roster.Servers, Server{Name: id.Name, Updated: record.Updated, Status: record.Status})
			pins, _ := gatestore.LoadPins(tx, id) // likewise
			fmt.Fprintln(sum, id.Name, record.Updated.UnixNano(), record.Status)
			_ = json.MarshalWrite(sum, pins, json.Deterministic(true)) // it was read as JSON
		}
		roster.Revision = sum.Sum64()
		return roster, nil
	})
	return func(ctx context.Context) (AgentServers, error) {
		roster, err := stored(ctx)
		if err == nil {
			roster.Agent, err = agents.Get(name)
		}
		return roster, err
	}
}

// current returns the members, in line with the roster.
func (v *Merger) current() ([]*member, error) {
	v.reading.Lock()
	defer v.reading.Unlock()
	roster, err := v.config.Servers(v.life)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.life.Err() != nil {
		return nil, errClosed
	}
	if roster.Agent != v.roster.Agent || roster.Revision != v.roster.Revision {
		v.adopt(roster)
	}
	return v.members, nil
}

// adopt is for a caller that holds v.mu.
func (v *Merger) adopt(roster AgentServers) {
	upheaval := v.roster.Agent != nil && v.roster.Agent.ToolSearch != roster.Agent.ToolSearch
	var members []*member
	for _, s := range roster.Servers {
		m, shut := find(v.members, s.Name), roster.Agent.Policy.In(policy.Normal).HidesServer(s.Name)
		switch {
		case m == nil:
			m, upheaval = &member{view: v, name: s.Name, prefix: prefixOf(s.Name)}, upheaval || !shut
		case !m.entry.Updated.Equal(s.Updated) || m.entry.Status != s.Status || m.shut != shut:
			m.startOver()
			upheaval = true
		}
		m.entry, m.shut = s, shut
		members = append(members, m)
	}
	for _, m := range v.members {
		if !slices.Contains(members, m) {
			m.dismiss()
			upheaval = true
		}
	}
	if v.roster.Agent != nil {
		v.changes.unreviewed, v.changes.upheaval = true, v.changes.upheaval || upheaval
	}
	v.roster, v.members = roster, members
}

// visible leaves out the members that are shut.
func (v *Merger) visible(members []*member) []*member {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.shut })
}

func (v *Merger) agent() *agent.Agent {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.roster.Agent
}

func find(members []*member, name string) *member {
	for _, m := range members {
		if m.name == name {
			return m
		}
	}
	return nil
}
