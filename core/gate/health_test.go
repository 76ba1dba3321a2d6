package gate_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func TestAServerThatKeepsAClientWaitingOrDoesNotListItsToolsHasFailed(t *testing.T) {
	const (
		hello = `C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
			S< {"id":1}
			`
		answer = `S> {"id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}
			`
		list = hello + answer + `C< {"id":1}
			C> {"id":2,"method":"tools/list"}
			S< {"id":2}
			`
		overdue = hello + `wait 9s
			C< {"id":1}
			`
		refused = list + `S> {"id":2,"error":{"code":-32000,"message":"db down"}}
			C< {"id":2}
			`
	)
	for name, c := range map[string]struct{ script, cause string }{
		"a short wait":      {hello + "wait 2s", ""},
		"a hanging start":   {overdue, "has not answered the handshake after 8s"},
		"a slow start":      {overdue + answer + `C< {"method":"notifications/tools/list_changed"}` + "\nwait 2s", ""},
		"a hanging listing": {list + "wait 5s", "has not answered the request for its tools"},
		"a slow listing":    {list + "wait 5s\n" + `S> {"id":2,"result":{"tools":[]}}` + "\n" + `C< {"id":2}` + "\nwait 2s", ""},
		"a failed listing":  {refused + "wait 2s", "would not list its tools: db down"},
		"another answer": {refused + `C> {"id":3,"method":"prompts/list"}
			S< {"id":3}
			S> {"id":3,"result":{"prompts":[]}}
			C< {"id":3}
			wait 2s`, "db down"},
		"no tools at all": {list + `S> {"id":2,"error":{"code":-32601,"message":"no"}}` + "\n" + `C< {"id":2}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var saved atomic.Pointer[server.Failure]
			transcript.Run(t, nil, func(s *transcript.Session) {
				s.Config.SaveFailure = func(_ context.Context, _ server.Record, failure *server.Failure) error {
					saved.Store(failure)
					return nil
				}
				s.Play(c.script)
				// It is stored before the gate is closed, since a client may kill its relay.
				if got := saved.Load(); (got != nil) != (c.cause != "") || got != nil && !strings.Contains(got.Cause, c.cause) {
					t.Errorf("stored %+v, want %q", got, c.cause)
				}
			})
		})
	}
}

func TestAFailedStartIsStoredBeforeTheClientHearsOfIt(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Config.SaveFailure = func(context.Context, server.Record, *server.Failure) error {
			time.Sleep(time.Second)
			return nil
		}
		s.Play(`C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
			S< {"id":1}
			S> {"id":1,"error":{"code":-32000,"message":"no licence"}}
			S< {"id":"$second","method":"server/discover"}
			S> {"id":"$second","error":{"code":-32000,"message":"no licence"}}
			wait 500ms`)
		s.Play(`wait 3s
			C< {"id":1,"error":{"message":"~no licence"}}`)
	})
}
