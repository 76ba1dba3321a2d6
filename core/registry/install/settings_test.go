package install

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestOnlyTheWrongEffectsThatAnInstallWroteAreCorrected(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	v, agents := vault.New(memory.NewStore(), &memory.Keys{}), tomlconfig.NewAgents(t.TempDir())
	settings := New(Config{Vault: v, Agents: agents, EditPolicy: func(_ context.Context, _, _ string, edit func() error) error { return edit() }}).Settings
	id := server.ID{Agent: "nova", Name: "web"}
	_, err := agents.Create(id.Agent, "")
	must(err)
	type effects = map[policy.Selector]policy.Effect
	of := func(tool string) policy.Selector { return policy.Selector{Server: id.Name, Tool: "browser_" + tool} }
	setByHand := func(set effects) {
		must(agents.Amend(context.Background(), id.Agent, func(a *agent.Agent) (agent.Amendment, error) {
			return agent.Amendment{Remove: agent.Clauses{ToolEffects: a.Policy.ToolEffects}, Add: agent.Clauses{ToolEffects: set}}, nil
		}))
	}
	correctsTo := func(want effects) {
		t.Helper()
		_, err := settings.Corrected(id, gate.Fixed(server.Record{}, agent.Agent{}))(t.Context())
		must(err)
		must(agents.Amend(t.Context(), id.Agent, func(a *agent.Agent) (agent.Amendment, error) {
			if diff := cmp.Diff(want, a.Policy.ToolEffects); diff != "" {
				t.Error(diff)
			}
			return agent.Amendment{}, nil
		}))
	}

	// The first release wrote three. The user changed one, deleted one, and had set a fourth before.
	written := source{
		Spec:    Spec{ID: id, Scan: scan.Report{Package: scan.Package{Kind: registry.NPM, Name: "@playwright/mcp", Genuine: true}}},
		Effects: map[string]policy.Effect{"browser_navigate": policy.Read, "browser_snapshot": policy.Read, "browser_find": policy.Read},
	}
	must(v.Update(t.Context(), func(tx vault.Tx) error { return sources.Put(tx, id.Key(), written) }))
	setByHand(effects{of("navigate"): policy.Read, of("snapshot"): policy.Send, of("wait_for"): policy.Read})
	correctsTo(effects{of("navigate"): policy.Modify, of("snapshot"): policy.Send, of("wait_for"): policy.Read})

	setByHand(effects{of("navigate"): policy.Read})
	correctsTo(effects{of("navigate"): policy.Read})
}

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, requests)
	stored.Opens(t, requestSpecs)
	stored.Opens(t, sources)
	stored.Opens(t, packageLocks)
}
