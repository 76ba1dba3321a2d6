package launch

import (
	"context"
	"sync"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// guestSuffix marks a server from the workspace's file. No setting, pin or
// stored server can have such a name, so the agent gains nothing by its choice
// of one: no trust, override, restored value or standing approval.
const guestSuffix = "@workspace"

// guestTerms gives the terms of the workspace's entry of that name. Its tools
// are not pinned: the agent wrote them, as far as anyone can tell.
func guestTerms(agents ports.Agents, name string, guest *server.Record) func(context.Context) (gate.Terms, error) {
	var mu sync.Mutex
	var from, derived *agent.Agent
	return func(context.Context) (gate.Terms, error) {
		current, err := agents.Get(guest.Agent)
		if err != nil {
			return gate.Terms{}, err
		}
		mu.Lock()
		defer mu.Unlock()
		if current != from {
			from, derived = current, new(*current)
			derived.Policy = current.Policy.WithAlias(name, guest.Name)
		}
		return gate.Terms{Server: guest, Agent: derived}, nil
	}
}
