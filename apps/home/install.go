package home

import (
	"context"
	"os"
	"time"

	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/registry/registrycache"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/registry/search"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// newServers wires the use cases that add, change and remove servers.
func (h *Home) newServers() *install.Servers {
	s := h.storage
	userHome, _ := os.UserHomeDir() // without it, the scan still knows where homes usually are
	return install.New(install.Config{
		Vault: s.vault, Locks: s.store, Audit: s.audit, Now: time.Now, Agents: s.agents,
		EditPolicy: func(ctx context.Context, agent, by string, edit func() error) error {
			return h.gates.inbox.EditPolicy(ctx, s.agents, agent, by, edit)
		},
		Clients: clientconfig.New(s.dir, s.vault, h.relays), CommandLine: h.relays, Home: s.dir,
		Protected: scan.ProtectedFolders{UserHome: userHome, ToolgateHome: s.dir}, Reach: h.sandboxes.reach, Homes: h.sandboxes.homes(),
		ResolvePaths: func(command server.Command) (server.Command, error) { return stdio.ResolvePaths(command, os.Environ()) },
		Environment:  s.live.environment, TrialFolder: trialFolder(userHome),
		InPresentProject: func(value, project string) bool { return inPresentProject(value, project, userHome) },
		Packages:         h.sandboxes.packages(),
		OnSwept: func(kept []string, err error) {
			for _, folder := range kept {
				h.Log.Warn().Msgf("a server wrote files into its package, which is no longer used; they are now in %s", folder)
			}
			if err != nil {
				h.Log.Warn().Err(err).Msg("packages that no server uses could not be deleted")
			}
		},
		Dial: h.gates.dialer.dialUnstored, Log: s.stderrLogs().Appender, Pins: h.gates.pins, SaveInstructions: s.saveInstructions,
		BeforeRemove: func(ctx context.Context, id server.ID, by string) error {
			return h.automation.subscriber().UnsubscribeAll(ctx, id, by)
		},
	})
}

// newFinder searches the registry and the home's index of it.
func newFinder(s *storage, n network) (*search.Finder, error) {
	url := s.config.Registry.URL
	registry, err := n.registry(url)
	if err != nil {
		return nil, err
	}
	return &search.Finder{Registry: registry, Cache: registrycache.New(s.path("registry"), url), Now: time.Now}, nil
}

// Clients returns the MCP clients of the user who runs this program, and of the present folder's project.
func (h *Home) Clients() ports.Clients {
	env := map[string]string{}
	if os.Getenv(keyFileVariable) != "" {
		env[keyFileVariable] = h.KeyFile
	}
	return clientconfig.New(h.Dir, h.storage.vault, h.relays).Machine(clientconfig.ThisSystem(), env)
}
