package upstream_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// stubServer is a legacy server that a link dials directly. It answers the handshake
// at once, and other requests with reply, or never if that is nil.
type stubServer struct {
	reply func(request jsonrpc.Message) jsonrpc.Message

	mu       sync.Mutex
	sessions []*stubSession
}

type stubSession struct {
	ports.Connection
	mux    *mcp.Mux
	closed atomic.Bool
}

func (s *stubServer) dial(_ context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
	session := new(stubSession)
	session.mux = mcp.NewMux(func(m jsonrpc.Message) error {
		if m.Method == mcp.Initialize {
			session.mux.Dispatch(mcp.ServerInfo{Instructions: rawjson.String("Be kind.")}.Answer(m), nil)
		} else if m.Kind == jsonrpc.Request && s.reply != nil {
			session.mux.Dispatch(s.reply(m), nil)
		}
		return nil
	}, receive)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = append(s.sessions, session)
	return session, nil
}

func (s *stubSession) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	s.mux.Call(ctx, request, reply.Done)
}

func (*stubSession) Send(jsonrpc.Message) {}

func (s *stubSession) Close() {
	s.closed.Store(true)
	s.mux.Close(mcp.ErrClosed)
}

func (s *stubServer) link() *upstream.Link {
	return upstream.New(upstream.Config{Dial: s.dial, Client: upstream.NoClient{}, ToolsChanged: func() {}})
}

// startCall sends a tools/call, and returns a channel for its error once the link is idle.
func startCall(t *testing.T, link *upstream.Link, id string) <-chan error {
	outcome := make(chan error, 1)
	link.Call(t.Context(), jsonrpc.NewRequest(jsonrpc.ID(id), mcp.CallTool, nil), nil, func(_ jsonrpc.Message, err error) { outcome <- err })
	synctest.Wait()
	return outcome
}

func TestResetKeepsTheOldSessionUntilItsRequestsAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(stubServer)
		link := server.link()
		before := startCall(t, link, "1")
		link.Reset()
		after := startCall(t, link, "2")
		if len(server.sessions) != 2 || server.sessions[0].closed.Load() {
			t.Fatalf("want a second session beside the open first one, and got %d", len(server.sessions))
		}
		server.sessions[0].mux.Dispatch(jsonrpc.NewResult(jsonrpc.ID("1"), nil), nil)
		synctest.Wait()
		if err := <-before; err != nil || !server.sessions[0].closed.Load() {
			t.Errorf("the earlier call got %v, and its session is closed: %v", err, server.sessions[0].closed.Load())
		}
		link.Close()
		if waiting, later := <-after, <-startCall(t, link, "3"); !errors.Is(waiting, mcp.ErrClosed) || !errors.Is(later, mcp.ErrClosed) {
			t.Errorf("after Close, the waiting call got %v and a later one %v", waiting, later)
		}
	})
}

func TestOnlyARequestThatNeverReachedTheServerIsUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(stubServer)
		link := server.link()
		defer link.Close()
		sent := startCall(t, link, "1")
		server.sessions[0].mux.Close(errors.New("it exited"))
		if err := <-sent; err == nil || upstream.IsUnsent(err) {
			t.Errorf("the call that may have run got %v", err)
		}
		if err := <-startCall(t, link, "2"); !upstream.IsUnsent(err) || len(server.sessions) != 1 {
			t.Errorf("the call after the loss got %v, with %d sessions", err, len(server.sessions))
		}
		if startCall(t, link, "2"); len(server.sessions) != 2 {
			t.Error("the repeated call did not get a new session")
		}
	})
}

func TestProbeReturnsTheInstructionsAndAcceptsAServerWithoutTools(t *testing.T) {
	for code, fails := range map[int64]bool{jsonrpc.CodeUnknownMethod: false, jsonrpc.CodeInternal: true} {
		synctest.Test(t, func(t *testing.T) {
			server := &stubServer{reply: func(request jsonrpc.Message) jsonrpc.Message {
				return jsonrpc.NewFailure(request.ID, &jsonrpc.Error{Code: code})
			}}
			instructions, err := upstream.Probe(t.Context(), server.dial)
			if instructions != "Be kind." || (err != nil) != fails || !server.sessions[0].closed.Load() {
				t.Errorf("with the code %d, got %q and %v", code, instructions, err)
			}
		})
	}
}
