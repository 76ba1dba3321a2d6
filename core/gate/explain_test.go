package gate_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
	"github.com/toolgate/toolgate/ports"
)

func TestAnExplanationAgreesWithTheGate(t *testing.T) {
	for _, test := range []struct {
		name, tool, arguments string
		lane                  policy.Lane
		want                  policy.Verdict
	}{
		{name: "allowed", tool: "put", arguments: `{}`, want: policy.Allow},
		{name: "blocked by a rule", tool: "shred", arguments: `{}`, want: policy.Block},
		{name: "blocked by the lane", tool: "put", arguments: `{}`, lane: policy.Explore, want: policy.Block},
		{name: "another spelling", tool: "Put", arguments: `{}`, want: policy.Block},
		{name: "a placeholder for a restore tool", tool: "put", arguments: `{"to":"$address"}`, want: policy.Allow},
		{name: "a placeholder for another tool", tool: "read", arguments: `{"to":"$address"}`, want: policy.Ask},
	} {
		t.Run(test.name, func(t *testing.T) {
			transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
				s.Principal.Lane, s.Config.Hold = test.lane, 0
				readAddress(s)
				s.Server = func(jsonrpc.Message) string { return `"result":{"tools":` + transcript.Tools + `}` }
				arguments := s.Expand(test.arguments)
				s.Input <- []ports.Frame{{Text: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, test.tool, arguments)}}
				time.Sleep(time.Second)
				records := s.Audit.Records()
				judged := records[len(records)-1]

				explainer, err := gate.ExplainStored(policy.WithPrincipal(s.Context(), s.Principal), s.Config)
				s.Check(err)
				explained := explainer.Call(test.tool, rawjson.Value(arguments))
				if explained.Verdict != test.want || judged.Verdict != test.want.String() || judged.Rule != explained.Rule {
					t.Errorf("want %s; the gate audited %+v, and the explanation is %+v", test.want, judged, explained)
				}
			})
		})
	}
}

func TestRulesForToolsThatTheServerLacksAreReported(t *testing.T) {
	rules := append(transcript.ByTool("shed", policy.Block), transcript.ByTool("put", policy.Allow)...)
	transcript.Run(t, rules, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		explainer, err := gate.ExplainStored(s.Context(), s.Config)
		if got := explainer.Unmatched(); err != nil || !slices.Equal(got, []string{"shed"}) {
			t.Errorf("got %q and %v", got, err)
		}
	})
}
