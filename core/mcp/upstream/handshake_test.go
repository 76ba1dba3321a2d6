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
