package home

import (
	"fmt"

	"github.com/toolgate/toolgate/adapters/registryhttp"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/ports"
)

// Registry is the one that config.toml names.
func (h *Home) Registry() (ports.Registry, error) {
	client, err := h.Client(secret.New(h.Config.Registry.URL), nil)
	if err != nil {
		return nil, fmt.Errorf("url under [registry] in config.toml: %w", err)
	}
	return registryhttp.New(client, h.Config.Registry.URL)
}
