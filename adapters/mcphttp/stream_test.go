package mcphttp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/ports"
)

// breaking answers a call with a stream that breaks after opening, and numbers the GETs from 1.
func breaking(opening string, get func(v httpRequest, n int)) func(httpRequest) {
	var gets atomic.Int32
	return withSession(func(v httpRequest) {
		if v.Method == http.MethodGet {
			get(v, int(gets.Add(1)))
			return
		}
		v.stream(opening)
		panic(http.ErrAbortHandler)
	})
}

func TestABrokenAnswerResumesFromItsLastCompleteEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, breaking("id: a\ndata:\n\nid: cut\ndata: {", func(v httpRequest, n int) {
			switch n {
			case 1:
				v.w.WriteHeader(http.StatusBadGateway)
			case 2:
				v.stream("id: b\n" + event(progress) + event(failure("5", 1, "another stream's")))
			default:
				v.stream(event(result))
				v.hang()
			}
		})).handshake()
		r.expect(toolCall, result)
		wantEqual(t, seen(r, headers("Last-Event-ID", "Mcp-Session-Id"), "GET"), "GET|a|s1", "GET|a|s1", "GET|b|s1")
		wantEqual(t, seen(r, seconds, mcp.CallTool, "GET"), 0, 1, 3, 4)
		wantEqual(t, r.receivedMessages(), progress)
	})
}

func TestResumptionGivesUp(t *testing.T) {
	type schedule struct {
		opening string
		get     func(httpRequest, int)
		at      []float64
	}
	const primed = "id: a\n\n"
	empty := func(v httpRequest, _ int) { v.stream("") }
	cases := map[string]schedule{
		"without an event id":       {event(progress), empty, nil},
		"after 5 fruitless tries":   {primed, empty, []float64{1, 3, 7, 15, 31}},
		"waiting the server's time": {"retry: 500\n" + primed, empty, []float64{0.5, 1, 1.5, 2, 2.5}},
		"waiting 30 s at most":      {"retry: 30001\n" + primed, empty, []float64{30, 60, 90, 120, 150}},
		"after 20 tries in all": {
			primed, func(v httpRequest, n int) { v.stream(fmt.Sprintf("id: %d\n\n", n)) },
			[]float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20},
		},
	}
	for _, status := range []int{200, 401, 403, 404, 405} {
		cases["at once on "+strconv.Itoa(status)] = schedule{primed, func(v httpRequest, _ int) { v.respond(status, jsonType, "session not found") }, []float64{1}}
	}
	for name, c := range cases {
		bubble(t, name, func(t *testing.T) {
			r := newTestConn(t, breaking(c.opening, c.get), new(tokens).use).handshake()
			got := r.call(toolCall)
			if wantError(t, got, "may have run"); errors.Is(got.err, mcp.ErrSessionLost) {
				t.Error("the call would be sent again")
			}
			wantEqual(t, seen(r, seconds, "GET"), c.at...)
		})
	}
}

func serverStream(o *mcphttp.Options) { o.Remote.ServerStream = true }

func TestTheServersStreamOpensOnceWhenWantedAndInitialized(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handle := withSession(func(v httpRequest) {
			v.stream(event(progress))
			v.hang()
		})
		wantEqual(t, seen(newTestConn(t, handle).handshake(), httpRequest.name, "GET"))
		r := newTestConn(t, handle)
		r.Listen()
		wantEqual(t, seen(r, httpRequest.name))
		r.handshake().Listen()
		wantEqual(t, seen(r, httpRequest.name), mcp.Initialize, mcp.Initialized, "GET")
		wantEqual(t, r.receivedMessages(), progress)
	})
}

func TestTheServersStreamReopens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, breaking("", func(v httpRequest, n int) {
			switch n {
			case 8:
				v.stream("id: a\n" + event(progress))
			case 9:
				v.stream("")
				time.Sleep(time.Minute)
				v.stream(": alive\n")
				v.hang()
			case 10:
				v.respond(400, "text/plain", "no such event")
			case 11:
				v.w.WriteHeader(http.StatusMethodNotAllowed)
			default:
				v.w.WriteHeader(http.StatusServiceUnavailable)
			}
		}), serverStream).handshake()
		time.Sleep(time.Hour)
		wantEqual(t, seen(r, seconds, "GET"), 0, 1, 3, 7, 15, 31, 61, 91, 92, 753, 755)
		wantEqual(t, seen(r, headers("Last-Event-ID"), "GET")[7:], "GET|", "GET|a", "GET|a", "GET|")
	})
}

func TestASession401OnTheServersStreamIsNotBlamedOnTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		credentials := new(tokens)
		r := newTestConn(t, withSession(func(v httpRequest) { v.respond(401, "text/plain", "Session not found") }), serverStream, credentials.use).handshake()
		if got := r.call(toolCall); !errors.Is(got.err, mcp.ErrSessionLost) {
			t.Errorf("got %v", got)
		}
		wantEqual(t, credentials.refusals)
	})
}

func TestAStreamWhoseHeadersNeverComeDelaysCallsOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, withSession(func(v httpRequest) {
			if v.Method == http.MethodGet {
				v.hang()
			}
			v.json(result)
		}), serverStream).handshake()
		r.expect(toolCall, result)
		wantEqual(t, seen(r, seconds, mcp.CallTool), 0.5)
	})
}

// recordingTokens records each rejection, and never has a new token.
type recordingTokens struct {
	tokens
	seen chan string
}

func (n *recordingTokens) Rejected(_ context.Context, r ports.TokenRejection) error {
	n.seen <- fmt.Sprint(r.Listening, r.PriorRejections)
	return errors.New("no")
}

func TestRejectionsOfTheServersStreamCountAsOneRequestUntilItOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		statuses, credentials := []int{401, 401, 200, 401, 405}, &recordingTokens{seen: make(chan string, 9)}
		r := newTestConn(t, withSession(func(v httpRequest) {
			v.respond(statuses[0], "text/event-stream", "")
			statuses = statuses[1:]
		}), func(o *mcphttp.Options) { o.Credentials = credentials }).handshake()
		r.Listen()
		wantEqual(t, []string{<-credentials.seen, <-credentials.seen, <-credentials.seen}, "true 0", "true 1", "true 0")
	})
}
