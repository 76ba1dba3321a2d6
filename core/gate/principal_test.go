package gate_test

import (
	"slices"
	"testing"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func TestTheStricterOfThePrincipalsLaneAndTheCeilingApplies(t *testing.T) {
	const passes, refused = `S< {"id":1}`, `C< {"id":1,"error":{"message":"~explore"}}`
	for _, test := range []struct {
		principal, ceiling policy.Lane
		want               string
	}{
		{policy.Normal, policy.Normal, passes},
		{policy.Explore, policy.Normal, refused},
		{policy.Normal, policy.Explore, refused},
	} {
		transcript.Run(t, nil, func(s *transcript.Session) {
			s.Principal.Lane, s.Config.Lane = test.principal, test.ceiling
			s.OpenLegacy(`{}`)
			s.Play(`C> {"id":1,"method":"tools/call","params":{"name":"put"}}` + "\n" + test.want)
		})
	}
}

func TestARequestWithoutItsAgentsPrincipalNeverReachesTheServer(t *testing.T) {
	for name, test := range map[string]struct {
		agent    string
		required bool
	}{
		"missing":                       {"", true},
		"another agent's":               {"vega", true},
		"another agent's, not required": {"vega", false},
	} {
		t.Run(name, func(t *testing.T) {
			transcript.Run(t, nil, func(s *transcript.Session) {
				s.Principal.Agent, s.Config.RequirePrincipal = test.agent, test.required
				s.Play(`
					C> {"id":1,"method":"tools/call","params":{"name":"read"}}
					C< {"id":1,"error":{"code":-32003,"message":"~not known to come from this agent"}}
					C> {"method":"notifications/roots/list_changed"}`)
				s.WantAudit("third_party_tool_refused read block", "third_party_tool_refused notifications/roots/list_changed block")

				g := gate.New(s.Config, upstream.NoClient{})
				defer g.Close()
				if _, err := g.List(policy.WithPrincipal(s.Context(), s.Principal), mcp.Lists[0], jsonrpc.Message{}); err == nil || len(s.Connections) > 0 {
					t.Errorf("List returned %v, after %d connections", err, len(s.Connections))
				}
			})
		})
	}
}

func TestAMissingPrincipalIsHeldToTheCeiling(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Principal, s.Config.RequirePrincipal, s.Config.Lane = policy.Principal{}, false, policy.Explore
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			C< {"id":1,"error":{"message":"~explore"}}
			C> {"method":"vendor/extra"}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			S< {"id":2}`)
	})
}

func TestTheAuditLogNamesThePrincipal(t *testing.T) {
	for lane, want := range map[policy.Lane]string{policy.Normal: "", policy.Explore: "explore"} {
		transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
			s.Principal.Lane, s.Principal.Person = lane, "ada"
			s.OpenLegacy(`{}`)
			s.Play(`
				C> {"id":1,"method":"tools/call","params":{"name":"read"}}
				S< {"id":1}
				C> {"id":2,"method":"tools/call","params":{"name":"shred"}}
				C< {"id":2,"error":{}}
				C> {"id":3,"method":"events/list"}
				C< {"id":3,"error":{}}`)
			var got [][3]string
			for _, record := range s.Audit.Records() {
				got = append(got, [3]string{record.Agent, record.Lane, record.By})
			}
			if !slices.Equal(got, slices.Repeat([][3]string{{"nova", want, "ada"}}, 3)) {
				t.Errorf("in the %s lane, the records name %q", lane, got)
			}
		})
	}
}
