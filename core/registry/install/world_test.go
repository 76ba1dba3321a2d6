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

// world is an installer on which every command starts the same fake server.
type world struct {
	*install.Installer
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

func newWorld(t *testing.T) *world {
	home := t.TempDir()
	w := &world{t: t, store: memory.NewStore(), log: &memory.AuditLog{}, agents: tomlconfig.NewAgents(home), now: time.Unix(1e9, 0)}
	fake := httptest.NewServer(fakemcp.New(fakemcp.Options{Paged: true}))
	t.Cleanup(fake.Close)
	v, now := vault.New(w.store, &memory.Keys{}), func() time.Time { return w.now }
	relays := commandline.Relays{Home: home, Locate: func() (string, error) { return filepath.Join(home, "toolgate"), nil }}
	w.Installer = &install.Installer{
		Roster: &install.Roster{
			Vault: v, Agents: w.agents, Clients: clientconfig.New(home, v, relays), Audit: w.log, Home: home, Now: now,
			Pins: gatestore.NewPins(v, w.log, now), Inbox: inbox.New(v, w.log, nil, approval.Limits{}, now),
			CommandLine: relays,
		},
		Locks:  w.store,
		Anchor: func(c server.Command) (server.Command, error) { return c, nil },
		Reach:  func(server.Record) sandbox.Reach { return sandbox.Reach{} },
		Dial: func(_ context.Context, _ server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
			if w.starts.Add(1); w.broken {
				return nil, errors.New("it crashed")
			}
			return mcphttp.Dial(mcphttp.Options{Client: fake.Client(), Remote: &server.Remote{URL: secret.New(fake.URL)}, Credentials: noToken{}}, receive), nil
		},
	}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) refuses(err error, cause string) {
	w.t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		w.t.Errorf("got %v, want an error with %q", err, cause)
	}
}

// command is a candidate as an import would give it.
func command(line string) registry.Candidate {
	words := strings.Fields(line)
	return registry.Candidate{Name: "tool", Command: &registry.Command{Program: words[0], Args: []registry.Argument{registry.Words(words[1:]...)}}}
}

func (w *world) plan(c registry.Candidate) install.Spec {
	w.t.Helper()
	plan, err := w.NewSpec(w.t.Context(), install.Order{Agent: agent.Default, Candidate: c})
	w.must(err)
	return plan
}

func (w *world) install(c registry.Candidate) server.ID {
	w.t.Helper()
	outcome, err := w.Install(w.t.Context(), w.plan(c), install.Options{})
	w.must(err)
	return outcome.Record.ID
}

func (w *world) servers() []server.Record {
	w.t.Helper()
	records, err := w.Servers(w.t.Context(), "")
	w.must(err)
	return records
}

func (w *world) settings() *agent.Agent {
	w.t.Helper()
	settings, err := tomlconfig.NewAgents(w.Home).Get(agent.Default)
	w.must(err)
	return settings
}

// sealedPlans counts the requests whose values are still stored.
func (w *world) sealedPlans() (count int) {
	w.must(w.store.View(w.t.Context(), func(tx ports.Tx) error {
		for range tx.Scan("install_request_plans", "") {
			count++
		}
		return nil
	}))
	return count
}
