package upstream_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
	"github.com/toolgate/toolgate/ports"
)

// openLegacyToModern leaves the id of the watch on the lists in $watch.
func openLegacyToModern(s *transcript.Session) {
	s.Helper()
	s.Play(`
		C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{"elicitation":{},"tasks":{}},"clientInfo":{"name":"old"}}}
		S< {"id":1}
		S> {"id":1,"error":{"code":-32601,"message":"no"}}
		S< {"id":"$discover","method":"server/discover","params":{"_meta":{"mcp/clientInfo":{"name":"old"},"mcp/clientCapabilities":{"elicitation":{},"tasks":"-"}}}}
		S> {"id":"$discover","result":` + transcript.Discovered + `}
		S< {"id":"$watch","method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true}}}
		S> {"method":"notifications/subscriptions/acknowledged","params":{"_meta":{"mcp/subscriptionId":"$watch"}}}
		C< {"id":1,"result":{"protocolVersion":"2025-06-18","serverInfo":{"name":"depot"},"capabilities":{"tools":{}}}}
		C> {"method":"notifications/initialized"}
		C> {"id":2,"method":"tools/list"}
		S< {"id":2,"params":{"_meta":{"mcp/protocolVersion":"2026-07-28"}}}
		S> {"id":2,"result":{"tools":[{"name":"put","outputSchema":{"type":"array"}}]}}
		C< {"id":2,"result":{"tools":[{"name":"put","outputSchema":"-"}]}}`)
}

func TestAModernServersRoundsBecomeRequestsToALegacyClient(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openLegacyToModern(s)
		s.Play(`
			C> {"id":3,"method":"logging/setLevel","params":{"level":"info"}}
			C< {"id":3,"result":{}}
			C> {"id":4,"method":"tools/call","params":{"name":"put","_meta":{"progressToken":7}}}
			S< {"id":4,"params":{"_meta":{"progressToken":7,"mcp/logLevel":"info"}}}
			S> {"id":4,"result":{"resultType":"input_required","requestState":"s1","inputRequests":{"k":{"method":"elicitation/create","params":{"mode":"url"}}}}}
			C< {"id":"$ask","method":"elicitation/create","params":{"elicitationId":"$any"}}
			C> {"id":"$ask","result":{"action":"accept"}}
			S< {"id":"$second","params":{"name":"put","requestState":"s1","inputResponses":{"k":{"action":"accept"}}}}
			S> {"id":"$second","result":{"resultType":"input_required","requestState":"s2"}}
			wait 50ms
			S< {"id":"$third","params":{"requestState":"s2","inputResponses":"-"}}
			S> {"id":"$third","result":{"resultType":"complete","structuredContent":[9007199254740993]}}
			C< {"id":4,"result":{"structuredContent":{"result":[9007199254740993]}}}

			C> {"id":5,"method":"tools/call","params":{"name":"put"}}
			S< {"id":5}
			S> {"id":5,"result":{"resultType":"input_required","inputRequests":{"k":{"method":"sampling/createMessage"}}}}
			C< {"id":5,"error":{"message":"~does not offer"}}`)
	})
}

func TestALaterRoundIsNotStartedOverWhenTheSessionIsLost(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openLegacyToModern(s)
		s.Play(`
			C> {"id":3,"method":"tools/call","params":{"name":"put"}}
			S< {"id":3}
			S> {"id":3,"result":{"resultType":"input_required","inputRequests":{"k":{"method":"elicitation/create"}}}}
			C< {"id":"$ask"}
			lose
			C> {"id":"$ask","result":{"action":"accept"}}
			C< {"id":3,"error":{"message":"~exited"}}`)
	})
}

func TestALegacyClientHearsAModernServersChanges(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openLegacyToModern(s)
		s.Play(`
			S> {"method":"notifications/tools/list_changed","params":{"_meta":{"mcp/subscriptionId":"$watch"}}}
			C< {"method":"notifications/tools/list_changed","params":{"_meta":"-"}}
			S> {"id":"$watch","result":{}}
			wait 1s
			S< {"method":"subscriptions/listen"}

			C> {"id":3,"method":"resources/subscribe","params":{"uri":"a:b"}}
			S< {"id":"$resource","method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["a:b"]}}}
			S> {"method":"notifications/subscriptions/acknowledged","params":{"_meta":{"mcp/subscriptionId":"$resource"}}}
			C< {"id":3,"result":{}}
			C> {"id":4,"method":"resources/unsubscribe","params":{"uri":"a:b"}}
			S< {"method":"notifications/cancelled","params":{"requestId":"$resource"}}
			C< {"id":4,"result":{}}`)
	})
}

func TestATranslatedRequestTakes100FurtherRoundsAtMost(t *testing.T) {
	for rounds, want := range map[int]string{100: `"result"`, 101: "after 100 rounds"} {
		transcript.Run(t, nil, func(s *transcript.Session) {
			openLegacyToModern(s)
			s.Server = func(jsonrpc.Message) string {
				if rounds--; rounds < 0 {
					return `"result":{"resultType":"complete","content":[]}`
				}
				return `"result":{"resultType":"input_required","requestState":"s"}`
			}
			s.Input <- []ports.Frame{{Text: []byte(`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"put"}}`)}}
			time.Sleep(time.Minute)
			if toClient, _ := s.Received(); !strings.Contains(strings.Join(toClient, ""), want) {
				t.Errorf("got %s, want %s", toClient, want)
			}
		})
	}
}

func TestAWatchIsReopenedWithBackOffUntilItIsAcknowledged(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openLegacyToModern(s)
		s.Play(`
			S> {"id":"$watch","result":{}}
			wait 1s
			S< {"id":"$second","method":"subscriptions/listen"}
			S> {"id":"$second","error":{"code":-32603,"message":"busy"}}
			wait 1999ms`)
		s.Play(`
			wait 1ms
			S< {"id":"$third","method":"subscriptions/listen"}
			S> {"method":"notifications/subscriptions/acknowledged","params":{"_meta":{"mcp/subscriptionId":"$third"}}}
			S> {"method":"notifications/cancelled","params":{"requestId":"$third"}}
			S< {"method":"notifications/cancelled"}
			wait 1s
			S< {"id":"$fourth","method":"subscriptions/listen"}
			S> {"id":"$fourth","error":{"code":-32601,"message":"never"}}
			wait 1h`)
	})
}
