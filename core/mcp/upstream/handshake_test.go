package upstream_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
	"github.com/toolgate/toolgate/ports"
)

// slowServer is a modern server over HTTP that refuses initialize at once. It answers other
// requests after a sign-in and a further delay.
type slowServer struct {
	ports.Connection
	signedIn, awake time.Time

	mu      sync.Mutex
	methods []string
}

func (l *slowServer) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	l.mu.Lock()
	l.methods = append(l.methods, request.Method)
	l.mu.Unlock()
	if request.Method == mcp.Initialize {
		reply.Done(jsonrpc.NewFailure(request.ID, &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod}), nil)
		return
	}
	go func() {
		select {
		case <-time.After(time.Until(l.awake)):
			reply.Done(jsonrpc.NewResult(request.ID, rawjson.Value(`{"supportedVersions":["2026-07-28"]}`).Object()), nil)
		case <-ctx.Done():
			reply.Done(jsonrpc.Message{}, context.Cause(ctx))
		}
	}()
}

func (*slowServer) Close()           {}
func (*slowServer) AnswersAll() bool { return true }

func (l *slowServer) SignIns() (ended int, underWay bool) {
	if time.Now().Before(l.signedIn) {
		return 0, true
	}
	return 1, false
}

func TestTheHandshakeWaitsForASignInButNotForASilentServer(t *testing.T) {
	const modern, legacy = `{"name":"t","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}`, `{"name":"t"}`
	for _, c := range []struct {
		params        string
		signIn, pause time.Duration
		want          string
	}{
		{modern, 9 * time.Minute, time.Second, "[server/discover tools/call] true"},
		{legacy, 9 * time.Minute, time.Second, "[initialize server/discover tools/call] true"},
		{modern, 0, 14 * time.Second, "[server/discover tools/call] true"},
		{modern, 0, 16 * time.Second, "[server/discover initialize tools/call] true"},
		{modern, 9 * time.Minute, time.Hour, "[server/discover initialize] false"},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &slowServer{signedIn: time.Now().Add(c.signIn), awake: time.Now().Add(c.signIn + c.pause)}
			link := upstream.New(upstream.Config{
				Client: upstream.NoClient{}, ToolsChanged: func() {},
				Dial: func(context.Context, func(jsonrpc.Message)) (ports.Connection, error) { return server, nil },
			})
			defer link.Close()
			_, err := link.Fetch(t.Context(), jsonrpc.NewRequest(jsonrpc.NewID(), mcp.CallTool, rawjson.Value(c.params).Object()))
			if diff := cmp.Diff(c.want, fmt.Sprint(server.methods, err == nil)); diff != "" {
				t.Errorf("%+v: %v\n%s", c, err, diff)
			}
		})
	}
}

func TestAModernClientFindsALegacyServer(t *testing.T) {
	for name, refusal := range map[string]string{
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
					` + refusal + `
					S< {"id":"$init","method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}}}
					S> {"id":"$init","result":` + transcript.Initialized + `}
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

func TestAServerThatStopsAnsweringAfterDiscoverIsRestarted(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"prompts/list","params":{` + transcript.Modern + `}}
			wait 21s
			S< {"method":"server/discover"}
			S< {"method":"initialize"}
			S< {"id":"$init","method":"initialize"}
			S> {"id":"$init","result":` + transcript.Initialized + `}
			S< {"method":"notifications/initialized"}
			S< {"method":"prompts/list"}`)
	})
}

func TestAServerThatChangesItsEraIsFoundAgain(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"prompts/list"}
			S< {"id":1}
			S> {"id":1,"error":{"code":-32022,"message":"no"}}
			S< {"id":"$init","method":"initialize"}
			S> {"id":"$init","error":{"code":-32022,"message":"no"}}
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

func TestAServerThatNeverStartsFailsWhatWaits(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Play(`
			C> {"id":1,"method":"resources/read","params":{"uri":"a:b"}}
			S< {"method":"initialize"}
			wait 2m
			C< {"id":1,"error":{"message":"~did not answer the handshake within 2m"}}`)
	})
}
