package install_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// harness holds the parts, on which every command starts the same fake server.
type harness struct {
	*install.Servers
	config install.Config
	t      *testing.T
	store  *memory.Store
	log    *memory.AuditLog
	agents *tomlconfig.Agents
	now    time.Time
	starts atomic.Int32
	broken bool
}

type noToken struct{}

func (noToken) Token(context.Context) (secret.Text, error)           { return secret.Text{}, nil }
func (noToken) Rejected(context.Context, ports.TokenRejection) error { return errors.New("refused") }

func newHarness(t *testing.T) *harness {
	home := t.TempDir()
	h := &harness{t: t, store: memory.NewStore(), log: &memory.AuditLog{}, agents: tomlconfig.NewAgents(home), now: time.Unix(1e9, 0)}
	fake := httptest.NewServer(fakemcp.New(fakemcp.Options{Paged: true}))
	t.Cleanup(fake.Close)
	v, now := vault.New(h.store, &memory.Keys{}), func() time.Time { return h.now }
	relays := commandline.Relays{Home: home, Locate: func() (string, error) { return filepath.Join(home, "toolgate"), nil }}
	pending := inbox.New(v, h.log, nil, approval.Limits{}, now)
	h.config = install.Config{
		Vault: v, Locks: h.store, Audit: h.log, Now: now, Agents: h.agents, Pins: gatestore.NewPins(v, h.log, now),
		Clients: clientconfig.New(home, v, relays), CommandLine: relays, Home: home,
		EditPolicy: func(ctx context.Context, agent, by string, edit func() error) error {
			return pending.EditPolicy(ctx, h.agents, agent, by, edit)
		},
		SaveInstructions: func(context.Context, server.Record, string) {},
		ResolvePaths:     func(c server.Command) (server.Command, error) { return c, nil },
		Reach:            func(server.Record) sandbox.Reach { return sandbox.Reach{} },
		Dial: func(_ context.Context, _ server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
			if h.starts.Add(1); h.broken {
				return nil, errors.New("it crashed")
			}
			return mcphttp.Dial(mcphttp.Options{Client: fake.Client(), Remote: &server.Remote{URL: secret.New(fake.URL)}, Credentials: noToken{}}, receive), nil
		},
	}
	h.Servers = install.New(h.config)
	return h
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) refuses(err error, cause string) {
	h.t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		h.t.Errorf("got %v, want an error with %q", err, cause)
	}
}

// command is a candidate as an import would give it.
func command(line string) registry.Candidate {
	words := strings.Fields(line)
	return registry.Candidate{Name: "tool", Command: &registry.Command{Program: words[0], Args: []registry.Argument{registry.Words(words[1:]...)}}}
}

func (h *harness) spec(c registry.Candidate) install.Spec {
	h.t.Helper()
	spec, err := h.Planner.NewSpec(h.t.Context(), install.Order{Agent: agent.Default, Candidate: c})
	h.must(err)
	return spec
}

func (h *harness) install(c registry.Candidate) server.ID {
	h.t.Helper()
	result, err := h.Installer.Install(h.t.Context(), h.spec(c), install.Options{})
	h.must(err)
	return result.Record.ID
}

func (h *harness) servers() []server.Record {
	h.t.Helper()
	records, err := h.Records.List(h.t.Context(), "")
	h.must(err)
	return records
}

func (h *harness) settings() *agent.Agent {
	h.t.Helper()
	settings, err := tomlconfig.NewAgents(h.config.Home).Get(agent.Default)
	h.must(err)
	return settings
}

// sealedSpecs counts the requests whose values are still stored.
func (h *harness) sealedSpecs() (count int) {
	h.must(h.store.View(h.t.Context(), func(tx ports.Tx) error {
		for range tx.Scan("install_request_plans", "") {
			count++
		}
		return nil
	}))
	return count
}
