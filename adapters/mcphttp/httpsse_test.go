package mcphttp_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// sseServer speaks HTTP+SSE. What is put into out is sent on its stream.
type sseServer struct {
	status   int // for a POST to the stream's URL
	endpoint string
	out      chan string
	onCall   func(httpRequest)
}

func newSSEServer() *sseServer {
	s := &sseServer{status: 405, endpoint: "/messages?session=" + canary, out: make(chan string, 8)}
	s.onCall = func(httpRequest) { s.out <- result }
	return s
}

func (s *sseServer) handle(v httpRequest) {
	switch {
	case v.Method == http.MethodGet:
		s.serveStream(v)
	case v.URL.Path != "/messages":
		v.w.WriteHeader(s.status)
	case v.name() == mcp.Initialize:
		s.out <- welcome
		v.respond(202, "text/plain", "Accepted")
	case v.name() == mcp.CallTool:
		s.onCall(v)
	}
}

func (s *sseServer) serveStream(v httpRequest) {
	v.stream("event: endpoint\n" + event(s.endpoint))
	for {
		select {
		case data, open := <-s.out:
			if !open {
				return
			}
			v.stream("event: message\n" + event(data))
		case <-v.Context().Done():
			return
		}
	}
}

func transport(choice mcphttp.Transport) func(*mcphttp.Options) {
	return func(o *mcphttp.Options) { o.Transport = choice }
}

func TestHTTPSSEIsDetected(t *testing.T) {
	for _, status := range []int{400, 404, 405} {
		bubble(t, strconv.Itoa(status), func(t *testing.T) {
			s := newSSEServer()
			s.status = status
			r := newTestConn(t, s.handle, serverStream)
			if got := r.call(discover); got.err == nil || errors.Is(got.err, mcp.ErrUnreachable) {
				t.Fatalf("discover got %v", got)
			}
			r.handshake().expect(toolCall, result)
			s.out <- progress
			wantEqual(t, r.receivedMessages(), progress)
			r.Close()
			wantEqual(t, seen(r, httpRequest.name), mcp.Discover, mcp.Initialize, "GET", mcp.Initialize, mcp.Initialized, mcp.CallTool)
			wantEqual(t, seen(r, headers("X-Key"), "GET", mcp.CallTool), "GET|"+canary, "tools/call|"+canary)
		})
	}
}

func TestTheChoiceOfTransport(t *testing.T) {
	streamable := withSession(func(v httpRequest) { v.w.WriteHeader(http.StatusMethodNotAllowed) })
	modernRefusal := failure("0", mcp.CodeUnsupportedVersion, "too old")
	for _, c := range []struct {
		name     string
		choice   mcphttp.Transport
		handle   func(httpRequest) // nil for an HTTP+SSE server
		want     string
		requests []string
	}{
		{"streamable only", mcphttp.StreamableOnly, nil, "", []string{mcp.Initialize}},
		{"sse only", mcphttp.SSEOnly, nil, welcome, []string{"GET", mcp.Initialize}},
		{"sse only, not offered", mcphttp.SSEOnly, streamable, "", []string{"GET"}},
		{"sse first", mcphttp.SSEFirst, nil, welcome, []string{"GET", mcp.Initialize}},
		{"sse first, not offered", mcphttp.SSEFirst, streamable, welcome, []string{"GET", mcp.Initialize}},
		{"modern error", mcphttp.Auto, func(v httpRequest) { v.respond(400, jsonType, modernRefusal) }, modernRefusal, []string{mcp.Initialize}},
		{"neither", mcphttp.Auto, func(v httpRequest) { v.respond(400, jsonType, failure("null", 1, "no")) }, failure("0", 1, "no"), []string{mcp.Initialize, "GET"}},
		{"no endpoint", mcphttp.SSEOnly, func(v httpRequest) { v.stream(""); v.hang() }, "", []string{"GET"}},
	} {
		bubble(t, c.name, func(t *testing.T) {
			if c.handle == nil {
				c.handle = newSSEServer().handle
			}
			r := newTestConn(t, c.handle, transport(c.choice))
			wantEqual(t, []string{r.call(initialize).text}, c.want)
			wantEqual(t, seen(r, httpRequest.name), c.requests...)
		})
	}
}

func TestAnEndpointOnAnotherOriginIsRefused(t *testing.T) {
	for _, endpoint := range []string{"http://localhost:10/messages", "//other.test/" + canary, "https://localhost:9/messages"} {
		bubble(t, endpoint, func(t *testing.T) {
			s := newSSEServer()
			s.endpoint = endpoint
			r := newTestConn(t, s.handle, transport(mcphttp.SSEOnly))
			wantError(t, r.call(initialize), "another origin")
			wantEqual(t, seen(r, httpRequest.name), "GET")
		})
	}
}

func TestOneFailureOnHTTPSSELeavesItAndTheIDUsable(t *testing.T) {
	for want, fail := range map[string]func(*sseServer, httpRequest){
		"HTTP 500": func(_ *sseServer, v httpRequest) { v.respond(500, "text/plain", canary) },
		"64 MiB":   func(s *sseServer, _ httpRequest) { s.out <- resultOf(jsonrpc.MaxSize + 3) },
		"malformed": func(s *sseServer, _ httpRequest) {
			s.out <- `{"jsonrpc":"2.0","id":1,"result":{"CANARY":1,"CANARY":2}}`
		},
		"no valid JSON-RPC": func(s *sseServer, _ httpRequest) { s.out <- `{"id":1,"result":{}}` },
	} {
		bubble(t, want, func(t *testing.T) {
			s := newSSEServer()
			succeed := s.onCall
			s.onCall = func(v httpRequest) { fail(s, v) }
			r := newTestConn(t, s.handle).handshake()
			wantError(t, r.call(toolCall), want)
			synctest.Wait()
			s.onCall = succeed
			r.expect(toolCall, result)
		})
	}
}

func TestACallOnHTTPSSEIsCancelledEvenWhileItsPostHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSSEServer()
		s.onCall = httpRequest.hang
		r := newTestConn(t, s.handle).handshake()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, <-r.start(ctx, toolCall), "deadline")
		wantEqual(t, seen(r, func(v httpRequest) string { return v.URL.Path }, mcp.Cancelled), "/messages")
	})
}

func TestAnHTTPSSESessionEndsWithItsStream(t *testing.T) {
	bubble(t, "with its stream", func(t *testing.T) {
		s := newSSEServer()
		s.onCall = func(httpRequest) { close(s.out) }
		r := newTestConn(t, s.handle).handshake()
		waiting, later := r.call(toolCall), r.call(strings.Replace(toolCall, "1", "2", 1))
		wantError(t, waiting, "ended its event stream")
		wantEqual(t, []bool{errors.Is(waiting.err, mcp.ErrSessionLost), errors.Is(later.err, mcp.ErrSessionLost)}, false, true)
	})
	bubble(t, "when the server says so", func(t *testing.T) {
		s := newSSEServer()
		s.onCall = func(v httpRequest) { v.respond(400, "text/plain", "No transport found for sessionId") }
		if got := newTestConn(t, s.handle).handshake().call(toolCall); !errors.Is(got.err, mcp.ErrSessionLost) {
			t.Errorf("got %v", got)
		}
	})
}
