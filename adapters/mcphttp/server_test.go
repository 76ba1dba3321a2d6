package mcphttp_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	canary      = "CANARY"
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`
	welcome     = `{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":"2025-06-18"}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	toolCall    = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}`
	result      = `{"jsonrpc":"2.0","id":1,"result":{"n":9007199254740993}}`
	progress    = `{"jsonrpc":"2.0","method":"notifications/progress"}`
	modernMeta  = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`
	discover    = `{"jsonrpc":"2.0","id":1,"method":"server/discover","params":{` + modernMeta + `}}`
)

// httpRequest is one HTTP request, as the server sees it.
type httpRequest struct {
	*http.Request
	w       http.ResponseWriter
	message jsonrpc.Message
	at      time.Duration // since the test began
}

func (v httpRequest) name() string {
	return cmp.Or(v.message.Method, string(v.message.ID), v.Method)
}

func (v httpRequest) respond(status int, contentType, body string) {
	v.w.Header().Set("Content-Type", contentType)
	v.w.WriteHeader(status)
	_, _ = io.WriteString(v.w, body)
}

func (v httpRequest) json(body string) { v.respond(http.StatusOK, "application/json", body) }

func (v httpRequest) stream(text string) {
	v.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	_, _ = io.WriteString(v.w, text)
	_ = http.NewResponseController(v.w).Flush()
}

func (v httpRequest) hang() { <-v.Context().Done() }

func event(data string) string { return "data: " + data + "\n\n" }

func failure(id string, code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
}

// withSession answers the handshake, DELETE and other notifications, and leaves the rest to handle.
func withSession(handle func(httpRequest)) func(httpRequest) {
	return func(v httpRequest) {
		switch {
		case v.name() == mcp.Initialize:
			v.w.Header().Set("Mcp-Session-Id", "s1")
			v.json(welcome)
		case v.Method == http.MethodDelete, v.Method == http.MethodPost && v.message.Kind != jsonrpc.Request:
			v.w.WriteHeader(http.StatusAccepted)
		default:
			handle(v)
		}
	}
}

// testConn is a connection to a real HTTP server over in-memory pipes, so that a synctest
// bubble owns every timer and notices every leaked goroutine.
type testConn struct {
	ports.Connection
	t     *testing.T
	dials atomic.Int32

	mu       sync.Mutex
	requests []httpRequest
	received []string
}

func bubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func newTestConn(t *testing.T, handle func(httpRequest), adjust ...func(*mcphttp.Options)) *testConn {
	r, began, pipes := &testConn{t: t}, time.Now(), make(pipeListener)
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		v := httpRequest{Request: req, w: w, at: time.Since(began)}
		v.message, _ = jsonrpc.Parse(body)
		r.mu.Lock()
		r.requests = append(r.requests, v)
		r.mu.Unlock()
		handle(v)
	})}
	go web.Serve(pipes) //nolint:errcheck // it ends when the test closes it
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		r.dials.Add(1)
		near, far := net.Pipe()
		pipes <- far
		return near, nil
	}}
	options := mcphttp.Options{Client: &http.Client{Transport: transport}, Remote: &server.Remote{
		URL:     secret.New("http://localhost:9/s/" + canary + "/mcp?key=" + canary),
		Headers: []server.Header{{Name: "x-key", Value: secret.New(canary)}, {Name: "Idempotency-Key", Value: secret.New("i")}},
	}}
	for _, change := range adjust {
		change(&options)
	}
	r.Connection = mcphttp.Dial(options, func(m jsonrpc.Message) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.received = append(r.received, string(m.Raw))
	})
	t.Cleanup(func() {
		r.Close()
		synctest.Wait()
		web.Close()
		time.Sleep(time.Hour) // lets handlers finish their own sleeps
	})
	return r
}

type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

type outcome struct {
	text string
	err  error
}

func parse(t testing.TB, text string) jsonrpc.Message {
	t.Helper()
	m, err := jsonrpc.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// start makes a call, and checks that it ends only once and with no secret in its error.
func (r *testConn) start(ctx context.Context, request string) <-chan outcome {
	done := make(chan outcome, 1)
	var ended atomic.Bool
	r.Call(ctx, parse(r.t, request), jsonrpc.Reply{Done: func(m jsonrpc.Message, err error) {
		if ended.Swap(true) {
			r.t.Error("Done was called twice")
		}
		if err != nil && strings.Contains(err.Error(), canary) {
			r.t.Errorf("the error holds a secret: %v", err)
		}
		done <- outcome{string(m.Raw), err}
	}})
	return done
}

func (r *testConn) call(request string) outcome { return <-r.start(r.t.Context(), request) }

func (r *testConn) expect(request, response string) {
	r.t.Helper()
	if got := r.call(request); got.err != nil || got.text != response {
		r.t.Fatalf("got %.200s, %v; want %.200s", got.text, got.err, response)
	}
}

func (r *testConn) handshake() *testConn {
	r.t.Helper()
	r.expect(initialize, welcome)
	r.Send(parse(r.t, initialized))
	return r
}

// seen describes the requests so far that have one of these names, or all of them.
func seen[T any](r *testConn, describe func(httpRequest) T, names ...string) (descriptions []T) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.requests {
		if names == nil || slices.Contains(names, v.name()) {
			descriptions = append(descriptions, describe(v))
		}
	}
	return descriptions
}

func (r *testConn) receivedMessages() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.received)
}

func headers(names ...string) func(httpRequest) string {
	return func(v httpRequest) string {
		values := []string{v.name()}
		for _, name := range names {
			values = append(values, v.Header.Get(name))
		}
		return strings.Join(values, "|")
	}
}

func seconds(v httpRequest) float64 { return v.at.Seconds() }

func raw(v httpRequest) string { return string(v.message.Raw) }

func wantEqual[T any](t *testing.T, got []T, want ...T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func wantError(t *testing.T, got outcome, text string) {
	t.Helper()
	if got.err == nil || !strings.Contains(got.err.Error(), text) {
		t.Fatalf("got %.200s, %v; want an error with %q", got.text, got.err, text)
	}
}

// tokens hands out t0, t1 and so on. It moves to the next at each rejection, unless it is set to fail.
type tokens struct {
	mu       sync.Mutex
	refusals []string
	verdict  error
}

func (c *tokens) use(o *mcphttp.Options) { o.Credentials = c }

func (c *tokens) Token(context.Context) (secret.Text, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return secret.New(fmt.Sprint("t", len(c.refusals))), nil
}

func (c *tokens) Rejected(_ context.Context, r ports.TokenRejection) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusals = append(c.refusals, fmt.Sprintf("%s %d %v %d", r.Token.Reveal(), r.Status, r.Challenges, r.PriorRejections))
	return c.verdict
}
