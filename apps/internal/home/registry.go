package home

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/registrycache"
	"github.com/toolgate/toolgate/adapters/registryhttp"
	"github.com/toolgate/toolgate/core/search"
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

// Finder searches that registry and the home's index of it.
func (h *Home) Finder() (*search.Finder, error) {
	remote, err := h.Registry()
	if err != nil {
		return nil, err
	}
	cache := registrycache.New(filepath.Join(h.Dir, "registry"), h.Config.Registry.URL)
	return &search.Finder{Registry: remote, Cache: cache, Now: time.Now}, nil
}
