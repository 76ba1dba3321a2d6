package gate_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

func TestAnEmbeddedGateRefusesWhatNobodyApproved(t *testing.T) {
	for want, tt := range map[string]struct {
		approve ports.Approve
		detect  []string
	}{
		"nobody to ask":   {},
		"the pager died":  {approve: func(context.Context, approval.Call) (bool, error) { return true, errors.New("the pager died") }},
		"no Placeholders": {detect: []string{agent.DetectSecrets}},
		"canceled": {approve: func(ctx context.Context, _ approval.Call) (bool, error) {
			<-ctx.Done()
			return false, ctx.Err()
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			settings := agent.Agent{
				Policy:    policy.Policy{Rules: []policy.Rule{{Effect: policy.Delete, Verdict: policy.Ask}}},
				Redaction: agent.Redaction{Detect: tt.detect},
			}
			terms := gate.Fixed(server.Record{ID: server.ID{Name: "notes"}, Status: server.Connected}, settings)
			g := gate.New(gate.Config{Terms: terms, Dial: dialNotes, Approve: tt.approve, Now: time.Now}, upstream.NoClient{})
			defer g.Close()
			defer time.AfterFunc(time.Minute, g.StopWaiting).Stop()
			answer := g.Call(t.Context(), mcp.NewToolCall("delete_notes", rawjson.Value(`{}`)))
			if !answer.Failed || !strings.Contains(string(answer.Raw), want) {
				t.Errorf("want %q, got %s", want, answer.Raw)
			}
		})
	}
}

func TestAGateThatLacksAPartSaysWhich(t *testing.T) {
	v, agents := vault.New(memory.NewStore(), &memory.Keys{}), tomlconfig.NewAgents(t.TempDir())
	owner, err := agents.Create("nova", "")
	if err != nil {
		t.Fatal(err)
	}
	record := server.Record{ID: server.ID{Agent: "nova", Name: "notes"}, Status: server.Connected}
	fixed := gate.Fixed(record, *owner)
	for part, config := range map[string]gate.Config{
		"Pins":  {Terms: gatestore.Terms(v, agents, record.ID, &record), Dial: dialNotes, Now: time.Now},
		"Terms": {Dial: dialNotes, Now: time.Now},
		"Dial":  {Terms: fixed, Now: time.Now},
		"Now":   {Terms: fixed, Dial: dialNotes},
	} {
		g := gate.New(config, upstream.NoClient{})
		answer := g.Call(t.Context(), mcp.NewToolCall("read_notes", rawjson.Value(`{}`)))
		g.Close()
		_, explained := gate.Explain(t.Context(), config, false)
		for _, err := range []error{answer.Err(), gate.RefreshTools(t.Context(), config)} {
			if err == nil || !strings.Contains(err.Error(), part) || explained == nil {
				t.Errorf("without %s: %v, and Explain: %v", part, err, explained)
			}
		}
	}
}
