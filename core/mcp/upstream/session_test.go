package upstream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func TestALostSessionIsReplacedWithoutTheClientNoticing(t *testing.T) {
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
			S< {"id":"$init","method":"initialize","params":{"capabilities":{"roots":{}}}}
			S> {"id":"$init","result":` + transcript.Initialized + `}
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

func TestAnUnsentCallIsJudgedByTheNewSessionsTools(t *testing.T) {
	transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			lose
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			S< {"id":"$init","method":"initialize"}
			S> {"id":"$init","result":` + transcript.Initialized + `}
			S< {"method":"notifications/initialized"}
			S< {"id":"$list","method":"tools/list"}
			S> {"id":"$list","result":{"tools":[{"name":"put","annotations":{"destructiveHint":true}}]}}
			C< {"id":1,"error":{"code":-32003}}
			S< {"id":2}`)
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

func TestAModernClientsListenOutlastsItsStreamAndItsServer(t *testing.T) {
	const (
		filter       = `"notifications":{"toolsListChanged":true,"resourceSubscriptions":["a:b"]}`
		acknowledged = `S> {"method":"notifications/subscriptions/acknowledged","params":{` + filter + `,"_meta":{"mcp/subscriptionId":"l"}}}`
		reopened     = `
			wait 1s
			S< {"id":"l","method":"subscriptions/listen"}
			` + acknowledged + `
			C< {"method":"notifications/tools/list_changed","params":{"_meta":{"mcp/subscriptionId":"l"}}}
			C< {"method":"notifications/resources/updated","params":{"uri":"a:b"}}`
	)
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"server/discover","params":{` + transcript.Modern + `}}
			S< {"id":1}
			S> {"id":1,"result":{"supportedVersions":["2026-07-28"]}}
			C< {"id":1}
			C> {"id":"l","method":"subscriptions/listen","params":{` + filter + `,` + transcript.Modern + `}}
			S< {"id":"l"}
			` + acknowledged + `
			C< {"method":"notifications/subscriptions/acknowledged"}
			S> {"id":"l","result":{},"error":{}}` + reopened)

		s.Play(`
			crash
			wait 1h
			C> {"id":2,"method":"prompts/list","params":{` + transcript.Modern + `}}
			S< {"id":"$init","method":"server/discover"}
			S> {"id":"$init","result":{"supportedVersions":["2026-07-28"]}}
			S< {"id":2}
			S> {"id":2,"result":{}}
			C< {"id":2}` + reopened + `
			S> {"id":"l","result":{"resultType":"complete"}}
			C< {"id":"l","result":{}}
			wait 1h`)
	})
}

func TestAtMost256OfAServersRequestsWaitForTheClient(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{"sampling":{}}`)
		var script strings.Builder
		for id := range 256 {
			fmt.Fprintf(&script, "S> {\"id\":%d,\"method\":\"roots/list\"}\nC< {\"id\":%[1]d}\n", id)
		}
		s.Play(script.String() + `
			S> {"id":256,"method":"roots/list"}
			S< {"id":256,"error":{"message":"~too many"}}`)
	})
}
