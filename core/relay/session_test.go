package relay_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func TestALostSessionIsSetUpAgainUnseen(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{"roots":{}}`)
		s.Play(`
			C> {"id":1,"method":"resources/subscribe","params":{"uri":"a:b"}}
			S< {"id":1}
			S> {"id":1,"result":{}}
			C< {"id":1}
			lose
			C> {"id":2,"method":"prompts/list"}
			C> {"id":3,"method":"resources/list"}
			S< {"id":"$hello","method":"initialize","params":{"capabilities":{"roots":{}}}}
			S> {"id":"$hello","result":` + transcript.Initialized + `}
			S< {"method":"notifications/initialized"}
			S< {"id":"$again","method":"resources/subscribe","params":{"uri":"a:b"}}
			S> {"id":"$again","result":{}}
			S< {"id":2}
			S< {"id":3}
			# The tools may be others now.
			C> {"id":4,"method":"tools/call","params":{"name":"put"}}
			S< {"method":"tools/list"}`)
	})
}

func TestACallThatWasLostUnrunIsJudgedByTheNewSessionsTools(t *testing.T) {
	transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			lose
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			S< {"id":"$hello","method":"initialize"}
			S> {"id":"$hello","result":` + transcript.Initialized + `}
			S< {"method":"notifications/initialized"}
			S< {"id":"$list","method":"tools/list"}
			S> {"id":"$list","result":{"tools":[{"name":"put","annotations":{"destructiveHint":true}}]}}
			C< {"id":1,"error":{"code":-32003}}
			S< {"id":2}`)
	})
}

func TestAStartThatFailsLateIsNotLeftAsAnEmptyList(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"initialize","params":{}}
			C> {"id":2,"method":"tools/list"}
			S< {"id":1}
			wait 28s
			C< {"id":1}
			C< {"id":2,"result":{"tools":[]}}
			crash
			C< {"method":"notifications/tools/list_changed"}
			C> {"id":3,"method":"tools/list"}
			S< {"method":"initialize"}
			wait 28s
			crash
			C< {"id":3,"error":{"message":"~exited with code 3"}}`)
	})
}

func TestAServerThatGoesDeafOnDiscoverIsStartedAfresh(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"prompts/list","params":{` + transcript.Modern + `}}
			wait 21s
			S< {"method":"server/discover"}
			S< {"method":"initialize"}
			S< {"id":"$hello","method":"initialize"}
			S> {"id":"$hello","result":` + transcript.Initialized + `}
			S< {"method":"notifications/initialized"}
			S< {"method":"prompts/list"}`)
	})
}

func TestACallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}
			crash
			C< {"id":1,"error":{"message":"~exited with code 3"}}`)
		if len(s.Connections) != 1 {
			t.Error("the server was started again with nothing to do")
		}
	})
}

func TestAModernClientFindsALegacyServer(t *testing.T) {
	for name, rebuff := range map[string]string{
		"unknown method":   `S> {"id":1,"error":{"code":-32601,"message":"no"}}`,
		"no session":       `S> {"id":1,"error":{"code":-32000,"message":"no"}}`,
		"empty result":     `S> {"id":1,"result":{}}`,
		"only old version": `S> {"id":1,"error":{"code":-32022,"message":"no","data":{"supported":["2025-11-25"]}}}`,
		"silence":          `wait 3s`,
		"exit":             `crash`,
	} {
		t.Run(name, func(t *testing.T) {
			transcript.Run(t, nil, func(s *transcript.Session) {
				s.Play(`
					C> {"id":1,"method":"server/discover","params":{` + transcript.Asking + `}}
					S< {"id":1,"method":"server/discover"}
					` + rebuff + `
					S< {"id":"$hello","method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}}}
					S> {"id":"$hello","result":` + transcript.Initialized + `}
					S< {"method":"notifications/initialized"}
					C< {"id":1,"result":{"resultType":"complete","supportedVersions":["2026-07-28"],"instructions":"Be kind.","ttlMs":0,"_meta":{"mcp/serverInfo":{"name":"depot"}}}}
					# A client that gave up on that gets the same session.
					C> {"id":2,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{}}}
					C< {"id":2,"result":{"protocolVersion":"2025-06-18","serverInfo":{"name":"depot"}}}
					C> {"method":"notifications/initialized"}`)
			})
		})
	}
}

func TestAServerThatChangesItsEraIsFoundAgain(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"prompts/list"}
			S< {"id":1}
			S> {"id":1,"error":{"code":-32022,"message":"no"}}
			S< {"id":"$hello","method":"initialize"}
			S> {"id":"$hello","error":{"code":-32022,"message":"no"}}
			S< {"id":"$discover","method":"server/discover"}
			S> {"id":"$discover","result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}
			S< {"id":1,"params":{"_meta":{"mcp/protocolVersion":"2026-07-28"}}}`)
	})
}

func TestARefusedHandshakeIsTheClientsAnswer(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"initialize","params":{}}
			S< {"id":1}
			S> {"id":1,"error":{"code":-32602,"message":"who are you","data":{"a":1}}}
			S< {"method":"server/discover"}
			wait 3s
			C< {"id":1,"error":{"code":-32602,"message":"who are you","data":{"a":1}}}`)
	})
}

func TestASignInThatOnlyTheOtherEraAsksForIsTheClientsAnswer(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"initialize","params":{}}
			S< {"id":1}
			S> {"id":1,"error":{"code":-32020,"message":"no version header"}}
			S< {"method":"server/discover"}
			wait 5s`)
		s.Connection().Mux.Close(fmt.Errorf("sign in again: %w", mcp.ErrUnreachable))
		s.Play(`C< {"id":1,"error":{"message":"~sign in again"}}`)
	})
}

func TestASlowServerIsStoodInForAndAnnounced(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
			S< {"id":1}
			wait 8s
			C< {"id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}}}}
			C> {"method":"notifications/initialized"}
			C> {"id":2,"method":"tools/list"}
			C> {"id":3,"method":"tools/call","params":{"name":"shred"}}
			wait 16999ms`)
		s.Play(`
			wait 1ms
			C< {"id":2,"result":{"tools":[]}}
			S> {"id":1,"result":` + transcript.Initialized + `}
			C< {"method":"notifications/tools/list_changed"}
			S< {"method":"notifications/initialized"}
			# The call is judged by the real list, not the empty one.
			S< {"id":"$list","method":"tools/list"}
			S> {"id":"$list","result":{"tools":` + transcript.Tools + `}}
			S< {"id":3}
			C> {"id":4,"method":"prompts/list"}
			C< {"id":4,"result":{"prompts":[]}}`)
		s.WantAudit("third_party_tool_call shred delete allow")
	})
}

func TestAModernClientHearsOfASlowServerWhenItListens(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"server/discover","params":{` + transcript.Modern + `}}
			S< {"id":1}
			wait 8s
			S< {"id":"$hello","method":"initialize"}
			C< {"id":1,"result":{"supportedVersions":["2026-07-28"]}}
			C> {"id":2,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + transcript.Modern + `}}
			wait 7s
			S> {"id":"$hello","result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}}
			S< {"method":"notifications/initialized"}
			C< {"method":"notifications/subscriptions/acknowledged"}
			C< {"method":"notifications/tools/list_changed","params":{"_meta":{"mcp/subscriptionId":2}}}`)
	})
}

func TestAServerThatNeverStartsFailsWhatWaits(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"resources/read","params":{"uri":"a:b"}}
			S< {"method":"initialize"}
			wait 2m
			C< {"id":1,"error":{"message":"~did not answer the handshake within 2m"}}`)
	})
}
