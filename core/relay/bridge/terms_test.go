package bridge_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/relay/bridge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
)

func TestRulesApplyOnlyWhenBothAgentAndServerAreNamed(t *testing.T) {
	for _, tt := range []struct{ agent, server, want string }{
		{"nova", "docs", "nova/docs"},
		{agent.Default, "docs", agent.Default + "/docs"},
		{"", "", "/remote"},
		{"", "docs", "/docs"},
		{agent.Default, "", "/remote"},
		{"nova", "", "agent nova is named"},
		{"nova", "a b", "invalid server name"},
		{"", "a b", "invalid server name"},
	} {
		id, err := bridge.Identify(tt.agent, tt.server)
		got := id.Key()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, tt.want) {
			t.Errorf("agent %q, server %q: got %q, want %q", tt.agent, tt.server, got, tt.want)
		}
	}
}

func TestGateIsTransparentOnlyWithoutAnAgentAndALane(t *testing.T) {
	novas := gate.Fixed(server.Record{}, agent.Agent{Name: "nova"})
	for _, tt := range []struct {
		agent string
		lane  policy.Lane
		want  string
	}{
		{"", policy.Normal, "transparent"},
		{"", policy.Explore, "judged for "},
		{"nova", policy.Normal, "judged for nova"},
	} {
		s := bridge.New(bridge.Config{SignIn: &signin.Connector{}, ID: server.ID{Agent: tt.agent, Name: "docs"}, Remote: server.Remote{Auth: server.AuthNone}})
		defer s.Close()
		terms, err := s.Terms(novas, tt.lane)(t.Context())
		got := "transparent"
		if terms.Agent != nil {
			got = "judged for " + terms.Agent.Name
		}
		if err != nil || got != tt.want || terms.Server.Name != "docs" {
			t.Errorf("agent %q in lane %v: %q, %v", tt.agent, tt.lane, got, err)
		}
	}
}
