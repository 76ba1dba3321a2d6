package relay_test

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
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

func TestALegacyClientIsAskedAModernServersRounds(t *testing.T) {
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

func openModernToLegacy(s *transcript.Session, meta string) {
	s.Helper()
	s.Play(`
		C> {"id":1,"method":"tools/list","params":{` + meta + `}}
		S< {"id":"$discover","method":"server/discover"}
		S> {"id":"$discover","error":{"code":-32601,"message":"no"}}
		S< {"id":"$hello","method":"initialize"}
		S> {"id":"$hello","result":` + transcript.Initialized + `}
		S< {"method":"notifications/initialized"}
		S< {"id":"$list","method":"tools/list","params":{"_meta":"-"}}
		S> {"id":"$list","result":{"tools":` + transcript.Tools + `}}
		C< {"id":1,"result":{"resultType":"complete","ttlMs":0,"cacheScope":"private"}}`)
}

func withMeta(meta, member string) string { return meta[:len(meta)-1] + "," + member + "}" }

func TestALegacyServersRequestsBecomeRounds(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Asking)
		s.Play(`
			C> {"id":2,"method":"tools/call","params":{"name":"put",` + withMeta(transcript.Asking, `"progressToken":"first"`) + `}}
			S< {"id":"$call","params":{"_meta":{"progressToken":"first","mcp/protocolVersion":"-"}}}
			S> {"id":"ping","method":"ping"}
			S< {"id":"ping","result":{}}
			S> {"id":0,"method":"elicitation/create","params":{"message":"Which bay?"}}
			C< {"id":2,"result":{"resultType":"input_required","requestState":"$state","inputRequests":{"request 0":{"method":"elicitation/create","params":{"message":"Which bay?"}}}}}

			# The state is good for that tool only, and once.
			C> {"id":3,"method":"tools/call","params":{"name":"read","requestState":"$state",` + transcript.Asking + `}}
			C< {"id":3,"error":{"code":-32602}}
			C> {"id":2,"method":"tools/call","params":{"name":"put","requestState":"$state","inputResponses":{"request 0":{"action":"decline"}},` + withMeta(transcript.Asking, `"progressToken":"second"`) + `}}
			S< {"id":0,"result":{"action":"decline"}}
			S> {"method":"notifications/progress","params":{"progressToken":"first","progress":1}}
			C< {"params":{"progressToken":"second"}}
			S> {"id":"$call","result":{"content":[]}}
			C< {"id":2,"result":{"resultType":"complete","content":[]}}
			C> {"id":4,"method":"tools/call","params":{"name":"put","requestState":"$state",` + transcript.Asking + `}}
			C< {"id":4,"error":{"code":-32602}}`)
	})
}

func TestAnAnswerWaitsForTheRepeatOfARequestThatCarriedAnothersQuestion(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Asking)
		s.Play(`
			C> {"id":2,"method":"tools/call","params":{"name":"put",` + transcript.Asking + `}}
			C> {"id":3,"method":"tools/call","params":{"name":"read",` + transcript.Asking + `}}
			S< {"id":"$put"}
			S< {"id":"$read"}
			S> {"id":0,"method":"sampling/createMessage","params":{}}
			C< {"id":3,"result":{"requestState":"$state"}}
			S> {"id":"$read","result":{"of":"read"}}
			C> {"id":4,"method":"tools/call","params":{"name":"read","requestState":"$state","inputResponses":{"request 0":{}},` + transcript.Asking + `}}
			S< {"id":0,"result":{}}
			C< {"id":4,"result":{"of":"read"}}
			C> {"method":"notifications/cancelled","params":{"requestId":2}}
			S< {"method":"notifications/cancelled","params":{"requestId":"$put"}}`)
	})
}

func TestRootsThatWereAskedForOutOfTurnComeBeforeTheNextCall(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Asking)
		s.Play(`
			S> {"id":0,"method":"roots/list"}
			S< {"id":0,"error":{}}
			C> {"id":2,"method":"tools/call","params":{"name":"read",` + transcript.Asking + `}}
			S< {"method":"notifications/roots/list_changed"}
			S> {"id":1,"method":"roots/list"}
			C< {"id":2,"result":{"requestState":"$state"}}
			wait 1m
			C> {"id":3,"method":"tools/call","params":{"name":"read","requestState":"$state","inputResponses":{"request 1":{"roots":[]}},` + transcript.Asking + `}}
			S< {"id":1,"result":{"roots":[]}}
			wait 100ms
			S< {"method":"tools/call"}`)
	})
}

func TestANewCapabilityGetsANewLegacySession(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Modern)
		s.Play(`
			C> {"id":2,"method":"prompts/get","params":{"name":"a",` + transcript.Asking + `}}
			S< {"method":"initialize","params":{"capabilities":{"sampling":{}}}}`)
	})
}

func TestAModernClientListensToALegacyServer(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Modern)
		s.Play(`
			S> {"method":"notifications/tools/list_changed"}
			C> {"id":"l","method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true,"promptsListChanged":true,"resourceSubscriptions":["a:b"]},` + transcript.Modern + `}}
			S< {"id":"$subscribe","method":"resources/subscribe","params":{"uri":"a:b"}}
			S> {"id":"$subscribe","result":{}}
			C< {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true,"promptsListChanged":"-","resourceSubscriptions":["a:b"]},"_meta":{"mcp/subscriptionId":"l"}}}
			S> {"method":"notifications/resources/updated","params":{"uri":"a:c"}}
			S> {"method":"notifications/resources/updated","params":{"uri":"a:b"}}
			C< {"params":{"uri":"a:b","_meta":{"mcp/subscriptionId":"l"}}}
			S> {"method":"notifications/tools/list_changed"}
			C< {"method":"notifications/tools/list_changed"}
			C> {"method":"notifications/cancelled","params":{"requestId":"l"}}
			S< {"method":"resources/unsubscribe"}
			S> {"method":"notifications/tools/list_changed"}`)
		if !s.Connection().Listening {
			t.Error("the server's own stream was not asked for")
		}
	})
}

func TestAModernClientGetsOnlyWhatItsEraHas(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Modern)
		s.Play(`
			C> {"id":2,"method":"resources/read","params":{"uri":"a:b",` + withMeta(transcript.Modern, `"mcp/logLevel":"warning"`) + `}}
			S< {"id":"$level","method":"logging/setLevel"}
			S> {"id":"$level","result":{}}
			S< {"id":"$read"}
			S> {"method":"notifications/message","params":{"level":"info"}}
			S> {"method":"notifications/message","params":{"level":"error"}}
			C< {"params":{"level":"error"}}
			S> {"id":0,"method":"elicitation/create","params":{}}
			S< {"id":0,"error":{"code":-32601}}
			S> {"id":"$read","error":{"code":-32002,"message":"gone"}}
			C< {"id":2,"error":{"code":-32602,"message":"gone"}}
			S> {"method":"notifications/message","params":{"level":"error"}}

			C> {"id":3,"method":"tools/call","params":{"name":"put",` + transcript.Modern + `}}
			S< {"id":"$call"}
			S> {"id":"$call","error":{"code":-32042,"message":"visit","data":{"elicitations":[{"mode":"url","url":"https://a.test"}]}}}
			C< {"id":3,"result":{"resultType":"input_required","inputRequests":{"0":{"params":{"url":"https://a.test"}}}}}
			C> {"id":4,"method":"tools/call","params":{"name":"put","inputResponses":{"0":{"action":"decline"}},` + transcript.Modern + `}}
			C< {"id":4,"error":{"message":"~declined"}}

			C> {"id":5,"method":"prompts/list","params":{"_meta":{"mcp/protocolVersion":"2031-01-01"}}}
			C< {"id":5,"error":{"code":-32022,"data":{"supported":["2026-07-28"]}}}`)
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
			S< {"id":"$hello","method":"server/discover"}
			S> {"id":"$hello","result":{"supportedVersions":["2026-07-28"]}}
			S< {"id":2}
			S> {"id":2,"result":{}}
			C< {"id":2}` + reopened + `
			S> {"id":"l","result":{"resultType":"complete"}}
			C< {"id":"l","result":{}}
			wait 1h`)
	})
}
