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

// oldServer speaks HTTP+SSE. What is put into out goes on its stream.
type oldServer struct {
	status   int // for a POST to the stream's URL
	endpoint string
	out      chan string
	onCall   func(visit)
}

func newOldServer() *oldServer {
	s := &oldServer{status: 405, endpoint: "/messages?session=" + canary, out: make(chan string, 8)}
	s.onCall = func(visit) { s.out <- result }
	return s
}

func (s *oldServer) handle(v visit) {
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

func (s *oldServer) serveStream(v visit) {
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

func TestTheOldTransportIsDetected(t *testing.T) {
	for _, status := range []int{400, 404, 405} {
		bubble(t, strconv.Itoa(status), func(t *testing.T) {
			s := newOldServer()
			s.status = status
			r := newRig(t, s.handle, serverStream)
			if got := r.call(discover); got.err == nil || errors.Is(got.err, mcp.ErrUnreachable) {
				t.Fatalf("discover got %v", got)
			}
			r.handshake().expect(toolCall, result)
			s.out <- progress
			same(t, r.heard(), progress)
			r.Close()
			same(t, seen(r, visit.name), mcp.Discover, mcp.Initialize, "GET", mcp.Initialize, mcp.Initialized, mcp.CallTool)
			same(t, seen(r, headers("X-Key"), "GET", mcp.CallTool), "GET|"+canary, "tools/call|"+canary)
		})
	}
}

func TestTheChoiceOfTransport(t *testing.T) {
	streamable := withSession(func(v visit) { v.w.WriteHeader(http.StatusMethodNotAllowed) })
	modernRefusal := failure("0", mcp.CodeUnsupportedVersion, "too old")
	for _, c := range []struct {
		name   string
		choice mcphttp.Transport
		handle func(visit) // nil for an old server
		want   string
		visits []string
	}{
		{"streamable only", mcphttp.StreamableOnly, nil, "", []string{mcp.Initialize}},
		{"sse only", mcphttp.SSEOnly, nil, welcome, []string{"GET", mcp.Initialize}},
		{"sse only, not offered", mcphttp.SSEOnly, streamable, "", []string{"GET"}},
		{"sse first", mcphttp.SSEFirst, nil, welcome, []string{"GET", mcp.Initialize}},
		{"sse first, not offered", mcphttp.SSEFirst, streamable, welcome, []string{"GET", mcp.Initialize}},
		{"modern error", mcphttp.Auto, func(v visit) { v.respond(400, jsonType, modernRefusal) }, modernRefusal, []string{mcp.Initialize}},
		{"neither", mcphttp.Auto, func(v visit) { v.respond(400, jsonType, failure("null", 1, "no")) }, failure("0", 1, "no"), []string{mcp.Initialize, "GET"}},
		{"no endpoint", mcphttp.SSEOnly, func(v visit) { v.stream(""); v.hang() }, "", []string{"GET"}},
	} {
		bubble(t, c.name, func(t *testing.T) {
			if c.handle == nil {
				c.handle = newOldServer().handle
			}
			r := newRig(t, c.handle, transport(c.choice))
			same(t, []string{r.call(initialize).text}, c.want)
			same(t, seen(r, visit.name), c.visits...)
		})
	}
}

func TestAnEndpointOnAnotherOriginIsRefused(t *testing.T) {
	for _, endpoint := range []string{"http://localhost:10/messages", "//other.test/" + canary, "https://localhost:9/messages"} {
		bubble(t, endpoint, func(t *testing.T) {
			s := newOldServer()
			s.endpoint = endpoint
			r := newRig(t, s.handle, transport(mcphttp.SSEOnly))
			wantError(t, r.call(initialize), "another origin")
			same(t, seen(r, visit.name), "GET")
		})
	}
}

func TestC2OneFailureOnTheOldTransportLeavesItAndTheIDUsable(t *testing.T) {
	for want, fail := range map[string]func(*oldServer, visit){
		"HTTP 500":          func(_ *oldServer, v visit) { v.respond(500, "text/plain", canary) },
		"64 MiB":            func(s *oldServer, _ visit) { s.out <- resultOf(jsonrpc.MaxSize + 3) },
		"malformed":         func(s *oldServer, _ visit) { s.out <- `{"jsonrpc":"2.0","id":1,"result":{"CANARY":1,"CANARY":2}}` },
		"no valid JSON-RPC": func(s *oldServer, _ visit) { s.out <- `{"id":1,"result":{}}` },
	} {
		bubble(t, want, func(t *testing.T) {
			s := newOldServer()
			succeed := s.onCall
			s.onCall = func(v visit) { fail(s, v) }
			r := newRig(t, s.handle).handshake()
			wantError(t, r.call(toolCall), want)
			synctest.Wait()
			s.onCall = succeed
			r.expect(toolCall, result)
		})
	}
}

func TestACallOnTheOldTransportIsCancelledEvenWhileItsPostHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newOldServer()
		s.onCall = visit.hang
		r := newRig(t, s.handle).handshake()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, <-r.start(ctx, toolCall), "deadline")
		same(t, seen(r, func(v visit) string { return v.URL.Path }, mcp.Cancelled), "/messages")
	})
}

func TestC1TheOldTransportsSessionEnds(t *testing.T) {
	bubble(t, "with its stream", func(t *testing.T) {
		s := newOldServer()
		s.onCall = func(visit) { close(s.out) }
		r := newRig(t, s.handle).handshake()
		waiting, later := r.call(toolCall), r.call(strings.Replace(toolCall, "1", "2", 1))
		wantError(t, waiting, "ended its event stream")
		same(t, []bool{errors.Is(waiting.err, mcp.ErrSessionLost), errors.Is(later.err, mcp.ErrSessionLost)}, false, true)
	})
	bubble(t, "when the server says so", func(t *testing.T) {
		s := newOldServer()
		s.onCall = func(v visit) { v.respond(400, "text/plain", "No transport found for sessionId") }
		if got := newRig(t, s.handle).handshake().call(toolCall); !errors.Is(got.err, mcp.ErrSessionLost) {
			t.Errorf("got %v", got)
		}
	})
}
