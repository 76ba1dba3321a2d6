package mcphttp_test

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	jsonType   = "application/json"
	streamType = "text/event-stream"
)

func TestEveryCallEndsExactlyOnceAndPromptly(t *testing.T) {
	refusal := failure("1", -32000, "no")
	for _, c := range []struct {
		name              string
		status            int
		contentType, body string
		want, wantErr     string
		unreachable       bool
	}{
		{name: "JSON", status: 200, contentType: jsonType, body: result + "\r\n", want: result},
		{name: "JSON under another type", status: 200, contentType: "text/plain", body: result, want: result},
		{name: "batch", status: 200, contentType: jsonType, body: "[" + result + "," + progress + "]", want: result},
		{name: "C6 framing", status: 200, contentType: streamType, body: "\ufeffid: 1\r\ndata:\r\n\r\n: hi\revent: ping\rdata: x\r\rdata: keep-alive\n\n" + event(result), want: result},
		{name: "id as a double", status: 200, contentType: jsonType, body: failure("1.0", -32000, "no"), want: refusal},
		{name: "id as a string", status: 200, contentType: jsonType, body: failure(`"1"`, -32000, "no"), want: refusal},
		{name: "null id on 200", status: 200, contentType: streamType, body: event(failure("null", -32000, "no")), want: refusal},
		{name: "null id on 400", status: 400, contentType: jsonType, body: failure("null", -32000, "no"), want: refusal},
		{name: "error on 429", status: 429, contentType: jsonType, body: refusal, want: refusal},
		{name: "own error on 500", status: 500, contentType: jsonType, body: refusal, want: refusal},
		{name: "null id on 500", status: 500, contentType: jsonType, body: failure("null", -32603, canary), wantErr: "HTTP 500"},
		{name: "text on 400", status: 400, body: canary, wantErr: "localhost:9 answered HTTP 400"},
		{name: "text on 429", status: 429, body: canary, wantErr: "HTTP 429", unreachable: true},
		{name: "text on 503", status: 503, body: canary, wantErr: "HTTP 503", unreachable: true},
		{name: "HTML", status: 200, contentType: "text/html", body: canary, wantErr: "web page"},
		{name: "empty 202", status: 202, wantErr: "HTTP 202 with no JSON-RPC response"},
		{name: "wrong id", status: 200, contentType: jsonType, body: failure(`"2"`, 1, ""), wantErr: "another request's id"},
		{name: "wrong id on a stream", status: 200, contentType: streamType, body: event(failure("2", 1, "")), wantErr: "another request's id"},
		{name: "stream with no response", status: 200, contentType: streamType, body: event(progress), wantErr: "without a response"},
		{name: "cut JSON", status: 200, contentType: jsonType, body: result[:40], wantErr: "malformed"},
		{name: "duplicate key", status: 200, contentType: streamType, body: event(`{"jsonrpc":"2.0","id":1,"result":{"CANARY":1,"CANARY":2}}`), wantErr: "malformed"},
	} {
		bubble(t, c.name, func(t *testing.T) {
			r := newTestConn(t, withSession(func(v httpRequest) { v.respond(c.status, c.contentType, c.body) })).handshake()
			began := time.Now()
			if c.wantErr == "" {
				r.expect(toolCall, c.want)
			} else {
				got := r.call(toolCall)
				wantError(t, got, c.wantErr)
				wantEqual(t, []bool{errors.Is(got.err, mcp.ErrUnreachable), errors.Is(got.err, mcp.ErrSessionLost)}, c.unreachable, false)
			}
			wantEqual(t, append(seen(r, seconds, mcp.CallTool), time.Since(began).Seconds()), 0, 0)
		})
	}
}

func TestAnErrorBodyThatNeverEndsStillFailsTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantError(t, newTestConn(t, func(v httpRequest) {
			v.w.WriteHeader(http.StatusBadGateway)
			v.stream("x")
			v.hang()
		}).call(toolCall), "HTTP 502")
	})
}

func TestACallThatMayHaveRunIsNotRepeatedAndItsErrorHidesTheURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, withSession(func(httpRequest) { panic(http.ErrAbortHandler) })).handshake()
		got := r.call(toolCall)
		wantError(t, got, "may have run")
		wantEqual(t, seen(r, httpRequest.name, mcp.CallTool), mcp.CallTool)
		if r.dials.Load() != 1 || !errors.Is(got.err, mcp.ErrUnreachable) {
			t.Errorf("%d connections, %v", r.dials.Load(), got.err)
		}
	})
}

func TestDiscoverIsAnsweredOnlyByErrorsThatShowTheEra(t *testing.T) {
	for status, verdict := range map[int]bool{200: true, 400: true, 404: true, 401: false, 403: false, 429: false, 500: true, 503: false} {
		bubble(t, strconv.Itoa(status), func(t *testing.T) {
			r := newTestConn(t, withSession(func(v httpRequest) { v.respond(status, jsonType, failure("1", -32000, "Session not found")) }))
			got := r.call(discover)
			wantEqual(t, []bool{got.err == nil, errors.Is(got.err, mcp.ErrUnreachable)}, verdict, !verdict)
			r.expect(initialize, welcome)
			if again := r.call(discover); errors.Is(again.err, mcp.ErrSessionLost) {
				t.Error(again.err)
			}
			wantEqual(t, seen(r, headers("Mcp-Session-Id"), mcp.Discover), "server/discover|", "server/discover|")
		})
	}
}

func TestMessagesOnARequestsStreamAreRelatedAndABadRequestIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
		r := newTestConn(t, withSession(func(v httpRequest) {
			v.stream(event("["+progress+","+ping+"]") + event(`{"jsonrpc":"2.0","id":8,"method":"ping","params":3}`) + event(result))
		})).handshake()
		var got []string
		r.Call(t.Context(), parse(t, toolCall), jsonrpc.Reply{
			Related: func(m jsonrpc.Message) { got = append(got, string(m.Raw)) },
			Done:    func(m jsonrpc.Message, _ error) { got = append(got, string(m.Raw)) },
		})
		wantEqual(t, seen(r, raw, "8"), failure("8", -32600, "params is an object"))
		wantEqual(t, got, progress, ping, result)
		wantEqual(t, r.receivedMessages())
		r.expect(toolCall, result)
		wantEqual(t, r.receivedMessages(), progress, ping)
	})
}

func TestAStreamIsDrainedAfterItsAnswerSoThatItsConnectionIsKept(t *testing.T) {
	for linger, connections := range map[time.Duration]int32{100 * time.Millisecond: 1, time.Minute: 3} {
		bubble(t, linger.String(), func(t *testing.T) {
			r := newTestConn(t, func(v httpRequest) {
				v.stream(event(result))
				time.Sleep(linger)
			})
			for range 3 {
				began := time.Now()
				r.expect(toolCall, result)
				wantEqual(t, []time.Duration{time.Since(began)}, 0)
				time.Sleep(2 * time.Minute)
			}
			wantEqual(t, []int32{r.dials.Load()}, connections)
		})
	}
}

// resultOf is a response of this size, with its id last as some SDKs write it.
func resultOf(size int) string {
	const start, end = `{"result":{"text":"`, `"},"jsonrpc":"2.0","id":1}`
	return start + strings.Repeat("x", size-len(start+end)) + end
}

var framings = map[string]func(v httpRequest, body string){
	"sized": func(v httpRequest, body string) {
		v.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		v.json(body)
	},
	"chunked": httpRequest.json,
	"stream":  func(v httpRequest, body string) { v.stream(event(body)) },
}

func TestASlowClientLetsOnlyFourLargeAnswersIn(t *testing.T) {
	for name, write := range framings {
		for size, want := range map[int]int32{256 << 10: 9, 256<<10 + 1: 4} {
			bubble(t, name+strconv.Itoa(size), func(t *testing.T) {
				r := newTestConn(t, func(v httpRequest) { write(v, resultOf(size)) })
				var arrived atomic.Int32
				reading := make(chan struct{})
				for range 9 {
					r.Call(t.Context(), parse(t, toolCall), jsonrpc.Reply{Done: func(m jsonrpc.Message, _ error) {
						if len(m.Raw) == size {
							arrived.Add(1)
						}
						<-reading
					}})
				}
				synctest.Wait()
				stalled := arrived.Load()
				close(reading)
				synctest.Wait()
				wantEqual(t, []int32{stalled, arrived.Load()}, want, 9)
			})
		}
	}
}
