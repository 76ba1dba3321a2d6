package launch

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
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
			derived.Policy.Rules = slices.Concat(current.Policy.Rules, tightening(current.Policy.Rules, name, guest.Name))
		}
		return gate.Terms{Server: guest, Agent: derived}, nil
	}
}

// tightening returns the rules about one name that restrict, made to hold for another.
func tightening(rules []policy.Rule, name, other string) (kept []policy.Rule) {
	for _, rule := range rules {
		if rule.Verdict == policy.Allow || !strings.EqualFold(rule.Tool.Server, name) {
			continue
		}
		rule.Tool.Server = other
		kept = append(kept, rule)
		// An ask by name can outrank a block by effect, so that block is restated at its rank.
		for _, block := range rules {
			if rule.Verdict == policy.Ask && block.Verdict == policy.Block && block.Tool == (policy.Selector{}) {
				block.Tool, block.When = rule.Tool, slices.Concat(rule.When, block.When)
				kept = append(kept, block)
			}
		}
	}
	return kept
}
