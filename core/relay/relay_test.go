package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
	"github.com/toolgate/toolgate/ports"
)

func TestMessagesPassByteForByte(t *testing.T) {
	transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		request := `{ "params":{"arguments":{"n":9007199254740993,"f":1.10,"s":"\u00e9\ud83d"},"name":"put"}, "x":1, "method":"tools/call","id":9007199254740993,"jsonrpc":"2.0"}`
		answer := `{"result":{"structuredContent":{"n":9007199254740993, "$ref":"#/definitions/a"}} ,"jsonrpc":"2.0","id":9007199254740993}`
		s.Input <- []ports.Frame{{Text: []byte(request)}}
		s.Connection().Mux.Dispatch(jsonrpc.Parse([]byte(answer)))
		toClient, toServer := s.Received()
		if diff := cmp.Diff([]string{request, answer}, append(toServer, toClient...)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestWhatCouldBeReadInTwoWaysIsRefused(t *testing.T) {
	deep := strings.Repeat("[", rawjson.MaxDepth) + strings.Repeat("]", rawjson.MaxDepth)
	for message, reason := range map[string]string{
		`{"id":1,"method":"tools/call","params":{"name":"read","name":"shred"}}`:                "duplicate key",
		`{"id":1,"method":"tools/call","params":{"name":"read","n\u0061me":"shred"}}`:           "duplicate key",
		`{"id":1,"method":"tools/call","params":{"name":"read","Name":"shred"}}`:                "letter case",
		`{"id":1,"method":"tools/call","params":{"name":"read","argumentſ":{}}}`:                "letter case",
		`{"id":1,"method":"ping","Method":"tools/call","params":{"name":"shred"}}`:              "letter case",
		`{"id":1,"method":"ping"}{"id":2,"method":"tools/call","params":{"name":"shred"}}`:      "data follows",
		`{"id":1,"method":"tools/call","params":{"name":["shred"]}}`:                            "name is a string",
		`{"id":1,"method":"tools/call","params":{"name":"shred\ud800"}}`:                        "name is a string",
		`{"id":1,"method":"tools/call","params":{"name":"put","arguments":"{}"}}`:               "arguments are an object",
		`{"id":1,"method":"tools/call","params":["shred"]}`:                                     "params is an object",
		`{"id":1,"method":"tools/call","params":{"name":"put","arguments":{"a":` + deep + `}}}`: "deeper than",
		`{"id":1,"method":"tools/call","params":{"name":"put",}}`:                               "invalid JSON",
	} {
		transcript.Run(t, nil, func(s *transcript.Session) {
			s.OpenLegacy(`{}`)
			s.Play(`
				C> ` + message + `
				C< {"id":1,"error":{"message":"~` + reason + `"}}
				C> {"id":3,"method":"ping"}
				S< {"id":3}`)
		})
	}
}

func TestEachMemberOfABatchIsJudged(t *testing.T) {
	transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		const call = `"jsonrpc":"2.0","method":"tools/call","params":`
		s.Play(`
			C> [{"id":1,` + call + `{"name":"shred"}},{` + call + `{"name":"shred"}},{"id":2,` + call + `{"name":"put"}},{"id":3,` + call + `{"name":"put","name":"shred"}},[]]
			S< {"id":2,"params":{"name":"put"}}
			S> {"id":2,"result":{}}
			C< [{"id":1,"error":{"code":-32003}},{"id":3,"error":{"code":-32700}},{"id":null,"error":{"code":-32600}},{"id":2,"result":{}}]
			C> []
			C< {"id":null,"error":{"code":-32600}}
			C> [{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}]
			S< {"method":"notifications/roots/list_changed"}`)
	})
}

func TestEveryRequestGetsOneAnswer(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"ping"}
			S< {"id":1}
			C> {"id":1,"method":"tools/list"}
			C< {"id":1,"error":{"message":"~has not been answered"}}
			S> {"id":1,"result":{}}
			S> {"id":1,"result":{"again":true}}
			C< {"id":1,"result":{"again":"-"}}

			C> {"id":2,"method":"ping"}
			S< {"id":2}
			S> {"id":2,"result":{"a":1,"a":2}}
			C< {"id":2,"error":{"message":"~duplicate key"}}

			C> {"id":3,"method":"ping"}
			S< {"id":3}
			S> {"id":null,"error":{"code":-32700,"message":"too deep for me"}}
			C< {"id":3,"error":{"message":"too deep for me"}}
			C> {"id":5,"method":"ping"}
			C> {"id":6,"method":"ping"}
			S< {"id":5}
			S< {"id":6}
			S> {"result":{"text":"a"b"},"jsonrpc":"2.0","id":5}
			C< {"id":5,"error":{"message":"~invalid JSON"}}
			S> {"result":{},"id":6}
			C< {"id":6,"error":{"message":"~jsonrpc"}}

			# A response to nothing goes nowhere.
			C> {"id":7,"result":{}}`)
		s.Input <- []ports.Frame{{TooLarge: &jsonrpc.Malformed{Code: jsonrpc.CodeInvalidRequest, Kind: jsonrpc.Request, ID: jsonrpc.ID("4"), Reason: "too large"}}}
		s.Play(`C< {"id":4,"error":{"message":"too large"}}`)
	})
}

func TestACancelledRequestGetsNoAnswerAndItsLateAnswerReachesNoOtherRequest(t *testing.T) {
	transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"tools/list"}
			S< {"id":1}
			C> {"method":"notifications/cancelled","params":{"requestId":1,"reason":"bored"}}
			S< {"method":"notifications/cancelled","params":{"requestId":1,"reason":"bored"}}
			C> {"id":1,"method":"ping"}
			S< {"id":"$ping","method":"ping"}
			S> {"id":1,"result":{"tools":` + transcript.Tools + `}}
			S> {"id":"$ping","result":{}}
			C< {"id":1,"result":{"tools":"-"}}`)
	})
}

func TestTheServersRequestsReachTheClient(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{"sampling":{}}`)
		s.Play(`
			S> {"id":1,"method":"sampling/createMessage","params":{}}
			S> {"id":2,"method":"roots/list"}
			S> {"id":3,"method":"roots/list"}
			C< {"id":1}
			C< {"id":2}
			C< {"id":3}
			C> {"id":2,"result":{"roots":[]}}
			S< {"id":2,"result":{"roots":[]}}
			C> {"id":3,"result":{"a":1,"a":1}}
			S< {"id":3,"error":{"message":"~duplicate key"}}
			S> {"method":"notifications/cancelled","params":{"requestId":1}}
			C< {"method":"notifications/cancelled","params":{"requestId":1}}
			C> {"id":1,"result":{}}`)
	})
}

func TestPendingCallsAreAnsweredBeforeTheEnd(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			C> {"id":2,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}
			S< {"id":2}
			eof
			wait 4999ms
			S> {"id":1,"result":{}}
			C< {"id":1,"result":{}}`)
		time.Sleep(time.Millisecond)
		if toClient, _ := s.Received(); len(toClient) != 1 || !strings.Contains(toClient[0], "may have run") {
			t.Errorf("at the end of the grace the client got %s", toClient)
		}
		if !s.Connection().Closed {
			t.Error("the session is still open")
		}
	})
}

func TestASlowReaderIsNotReadFurther(t *testing.T) {
	const sent, limit = 1000, 256
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Server = func(jsonrpc.Message) string { return `"result":{}` }
		s.Reading = make(chan struct{})
		for id := range sent {
			s.Input <- []ports.Frame{{Text: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"ping"}`, id)}}
		}
		time.Sleep(time.Hour)
		if _, toServer := s.Received(); len(toServer) != limit {
			t.Errorf("%d requests went on while the client did not read, want %d", len(toServer), limit)
		}
		close(s.Reading)
		toClient, _ := s.Received()
		if results := strings.Count(strings.Join(toClient, ""), `"result"`); results != sent {
			t.Errorf("%d results, want %d", results, sent)
		}
	})
}

func TestAStuckServerDoesNotKeepACancellationFromBeingRead(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		var script strings.Builder
		for id := range 256 {
			fmt.Fprintf(&script, "C> {\"id\":%d,\"method\":\"ping\"}\nS< {\"id\":%[1]d}\n", id)
		}
		s.Play(script.String() + `
			C> {"id":"one more","method":"ping"}
			C> {"id":"another","method":"ping"}
			C> {"method":"notifications/cancelled","params":{"requestId":0}}
			wait 10s
			C< {"id":"one more","error":{"message":"~256 requests"}}
			C< {"id":"another","error":{"message":"~256 requests"}}
			S< {"method":"notifications/cancelled"}

			# Now that one has ended, a request that finds no room waits again.
			C> {"id":"fits","method":"ping"}
			S< {"id":"fits"}
			C> {"id":"waits","method":"ping"}
			wait 9s
			S> {"id":1,"result":{}}
			C< {"id":1}
			S< {"id":"waits"}`)
	})
}
