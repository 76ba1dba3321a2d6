package upstream_test

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func TestASlowServerGetsFallbackAnswersAndIsAnnouncedLater(t *testing.T) {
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
			S< {"id":"$init","method":"initialize"}
			C< {"id":1,"result":{"supportedVersions":["2026-07-28"]}}
			C> {"id":2,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + transcript.Modern + `}}
			wait 7s
			S> {"id":"$init","result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}}
			S< {"method":"notifications/initialized"}
			C< {"method":"notifications/subscriptions/acknowledged"}
			C< {"method":"notifications/tools/list_changed","params":{"_meta":{"mcp/subscriptionId":2}}}`)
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
