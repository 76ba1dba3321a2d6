package home

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/registry/registrycache"
	"github.com/toolgate/toolgate/adapters/registry/registryhttp"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/registry/search"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Installer returns what installs, upgrades and takes requests.
func (h *Home) Installer() *install.Installer {
	userHome, _ := os.UserHomeDir() // without it, the scan still knows where homes usually are
	return &install.Installer{
		Roster: h.Roster, Machine: scan.ProtectedFolders{UserHome: userHome, ToolgateHome: h.Dir}, Dial: h.dialUnstored, Locks: h.Store,
		Anchor: func(command server.Command) (server.Command, error) { return stdio.ResolvePaths(command, os.Environ()) },
		Reach:  h.reach,
	}
}

func (h *Home) dialUnstored(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	if record.Remote == nil {
		return h.dial(ctx, record, receive)
	}
	return h.dialRemote(record, signin.StaticCredentials(record.Remote), receive)
}

// Registry is the one that config.toml names. An administrator typed its host,
// which may therefore be on a private network.
func (h *Home) Registry() (ports.Registry, error) {
	var client *http.Client
	typed, err := address.Parse(h.Config.Registry.URL)
	if err == nil {
		client, err = h.Client(secret.New(h.Config.Registry.URL), address.TypedHostException(typed))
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
