package home

import (
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/registrycache"
	"github.com/toolgate/toolgate/adapters/registryhttp"
	"github.com/toolgate/toolgate/core/address"
	"github.com/toolgate/toolgate/core/search"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/ports"
)

// Registry is the one that config.toml names. An administrator typed its host,
// which may therefore be on a private network.
func (h *Home) Registry() (ports.Registry, error) {
	var client *http.Client
	typed, err := address.Parse(h.Config.Registry.URL)
	if err == nil {
		client, err = h.Client(secret.New(h.Config.Registry.URL), address.Typed(typed))
	}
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
