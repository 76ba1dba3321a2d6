package home

import "github.com/toolgate/toolgate/adapters/tomlconfig"

// wireAgents keeps the agents' texts in the store if other machines share it.
func (h *Home) wireAgents(shared bool) {
	if h.Agents = tomlconfig.NewAgents(h.Dir); shared {
		h.Agents = tomlconfig.NewStoredAgents(h.Dir, h.Vault, h.Store)
	}
}
