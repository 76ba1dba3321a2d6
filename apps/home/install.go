package home

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/commandline"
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

func (h *Home) wireServers() {
	userHome, _ := os.UserHomeDir() // Without it, the scan still knows where homes usually are.
	h.Servers = install.New(install.Config{
		Vault: h.Vault, Locks: h.Store, Audit: h.Audit, Now: time.Now, Agents: h.Agents,
		EditPolicy: func(ctx context.Context, agent, by string, edit func() error) error {
			return h.Inbox.EditPolicy(ctx, h.Agents, agent, by, edit)
		},
		Clients: h.clientConfigs(), CommandLine: commandline.Relays{Home: h.Dir}, Home: h.Dir,
		Protected: scan.ProtectedFolders{UserHome: userHome, ToolgateHome: h.Dir}, Reach: h.reach, Homes: h.Homes(),
		ResolvePaths: func(command server.Command) (server.Command, error) { return stdio.ResolvePaths(command, os.Environ()) },
		Packages:     h.packages(), OnSwept: h.logSweep,
		Dial: h.dialUnstored, Pins: h.Pins, SaveInstructions: h.rememberInstructions,
		BeforeRemove: func(ctx context.Context, id server.ID, by string) error {
			return h.Events().UnsubscribeAll(ctx, id, by)
		},
	})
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
