package upstream_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func openModernToLegacy(s *transcript.Session, meta string) {
	s.Helper()
	s.Play(`
		C> {"id":1,"method":"tools/list","params":{` + meta + `}}
		S< {"id":"$discover","method":"server/discover"}
		S> {"id":"$discover","error":{"code":-32601,"message":"no"}}
		S< {"id":"$init","method":"initialize"}
		S> {"id":"$init","result":` + transcript.Initialized + `}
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

func TestAnAnswerThatComesBetweenRoundsWaitsForTheNextRound(t *testing.T) {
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

func TestRootsAskedForOutsideACallAreFetchedBeforeTheNextCall(t *testing.T) {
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

func TestAResourceStaysSubscribedUntilItsLastListenerEnds(t *testing.T) {
	const listen = `"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["a:b"]},` + transcript.Modern + `}}`
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Modern)
		for _, id := range []string{"first", "second"} {
			s.Play(`
				C> {"id":"` + id + `",` + listen + `
				S< {"id":"$` + id + `","method":"resources/subscribe"}
				S> {"id":"$` + id + `","result":{}}
				C< {"method":"notifications/subscriptions/acknowledged"}`)
		}
		s.Play(`
			C> {"method":"notifications/cancelled","params":{"requestId":"first"}}
			S> {"method":"notifications/resources/updated","params":{"uri":"a:b/part"}}
			C< {"params":{"uri":"a:b/part","_meta":{"mcp/subscriptionId":"second"}}}
			C> {"method":"notifications/cancelled","params":{"requestId":"second"}}
			S< {"method":"resources/unsubscribe","params":{"uri":"a:b"}}`)
	})
}

func TestAListenEndsCleanlyWhenTheLegacyServerIsReplacedByAModernOne(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Modern)
		s.Play(`
			C> {"id":"l","method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + transcript.Modern + `}}
			C< {"method":"notifications/subscriptions/acknowledged"}
			lose
			C> {"id":2,"method":"prompts/list","params":{` + transcript.Modern + `}}
			S< {"id":"$again","method":"initialize"}
			S> {"id":"$again","error":{"code":-32601,"message":"no"}}
			S< {"id":"$found","method":"server/discover"}
			S> {"id":"$found","result":` + transcript.Discovered + `}
			S< {"id":2}
			C< {"id":"l","result":{"resultType":"complete"}}`)
	})
}

func TestARequestIsCancelledIfTheClientNeverSendsItsNextRound(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		openModernToLegacy(s, transcript.Asking)
		s.Play(`
			C> {"id":2,"method":"tools/call","params":{"name":"put",` + transcript.Asking + `}}
			S< {"id":"$call"}
			S> {"id":0,"method":"elicitation/create","params":{}}
			C< {"id":2,"result":{"resultType":"input_required"}}
			wait 14m59s`)
		time.Sleep(time.Second)
		_, toServer := s.Received()
		if got := strings.Join(toServer, "\n"); len(toServer) != 2 || !strings.Contains(got, "did not come back") || !strings.Contains(got, mcp.Cancelled) {
			t.Errorf("the server got %s", got)
		}
	})
}
