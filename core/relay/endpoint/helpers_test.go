package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

const (
	idleTimeout      = 10 * time.Minute
	maxSessions      = 3
	initializeParams = `{"protocolVersion":"2025-11-25","capabilities":{"roots":{}}}`
)

// testHub is a hub on a fake clock. The test plays its clients and its targets.
type testHub struct {
	*testing.T
	hub       *Hub
	directory *accounts.Directory
	stop      context.CancelFunc
	targets   []*target
	down      bool // new targets refuse the handshake
}

// target answers the handshake, and leaves all other requests to the test.
type target struct {
	upstream.Client
	down     bool
	mu       sync.Mutex
	requests []gate.Request
	closed   bool
}

func (t *target) Admit(requests ...gate.Request) {
	t.mu.Lock()
	t.requests = append(t.requests, requests...)
	t.mu.Unlock()
	if r := requests[0]; t.down {
		r.Done(jsonrpc.NewFailure(r.Message.ID, errors.New("the server is down")))
	} else if r.Message.Method == mcp.Initialize {
		answer(r, initializeParams)
	}
}

func (*target) Notify(context.Context, jsonrpc.Message) {}
func (*target) StopWaiting()                            {}

func (t *target) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
}

func (t *target) isClosed() bool {
	synctest.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed
}

func (t *target) notify(method, params string) { t.Client.Notify(notification(method, params)) }

func (t *target) last() gate.Request { return t.requests[len(t.requests)-1] }

func answer(r gate.Request, result string) {
	r.Done(jsonrpc.NewResult(r.Message.ID, rawjson.Value(result).Object()))
}

func notification(method, params string) jsonrpc.Message {
	return jsonrpc.NewNotification(method, rawjson.Value(params).Object())
}

func run(t *testing.T, test func(*testHub)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &testHub{T: t, directory: accounts.New(vault.New(memory.NewStore(), new(memory.Keys)), new(memory.AuditLog), time.Now)}
		open := func(_ context.Context, client upstream.Client) relay.Target {
			r.targets = append(r.targets, &target{Client: client, down: r.down})
			return r.targets[len(r.targets)-1]
		}
		r.hub = New(Config{
			NewSealer: keyfile.NewSealer,
			Endpoint:  config.Endpoint{IdleTimeout: idleTimeout, MaxSessions: maxSessions}, Now: time.Now,
			Open: func(context.Context, Route) (relay.Open, error) { return open, nil },
		}, r.directory)
		var ctx context.Context
		var running sync.WaitGroup
		ctx, r.stop = context.WithCancel(t.Context())
		running.Go(func() { r.hub.Run(ctx) })
		test(r)
		r.stop()
		running.Wait()
		for i, target := range r.targets {
			if !target.isClosed() {
				t.Errorf("target %d was left open", i)
			}
		}
	})
}

func (r *testHub) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *testHub) token(t accounts.Token) Route {
	_, value, err := r.directory.CreateToken(r.Context(), t)
	r.check(err)
	caller, err := r.directory.ByToken(r.Context(), value)
	r.check(err)
	return Route{Caller: caller, Token: value, Server: "depot"}
}

func (r *testHub) nova() Route { return r.token(accounts.Token{Agent: "nova"}) }

func request(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params)
}

func (r *testHub) try(route Route, body string, headers http.Header) (*Exchange, error) {
	x := r.hub.NewExchange(route, true)
	err := x.Post(r.Context(), []byte(body), headers)
	if err != nil {
		x.Close()
	}
	return x, err
}

func (r *testHub) post(route Route, body string) *Exchange {
	r.Helper()
	x, err := r.try(route, body, nil)
	r.check(err)
	return x
}

// modern posts a request with the id 1. Meta has further members of _meta, each with its comma.
func (r *testHub) modern(route Route, method, meta string) *Exchange {
	r.Helper()
	params := fmt.Sprintf(`{"_meta":{%s%q:%q,%q:{}}}`, meta, mcp.MetaVersion, mcp.ModernVersion, mcp.MetaCapabilities)
	x, err := r.try(route, request(1, method, params), http.Header{versionHeader: {mcp.ModernVersion}, "Mcp-Method": {method}})
	r.check(err)
	return x
}

func (r *testHub) session(route Route) Route {
	r.Helper()
	x := r.post(route, request(0, mcp.Initialize, initializeParams))
	x.Close()
	route.Session = x.Session
	return route
}

func (r *testHub) listen(route Route) *Exchange {
	r.Helper()
	x := r.hub.NewExchange(route, true)
	r.check(x.Listen(r.Context(), http.Header{}))
	return x
}

// expectMessages checks that an exchange holds one message for each part, and that the last
// part is "end" if the exchange is over.
func (r *testHub) expectMessages(x *Exchange, parts ...string) []jsonrpc.Message {
	r.Helper()
	synctest.Wait()
	messages, last := x.Next()
	var got []string
	for i, m := range messages {
		if got = append(got, string(m.Raw)); i < len(parts) && strings.Contains(got[i], parts[i]) {
			got[i] = parts[i]
		}
	}
	if last {
		got = append(got, "end")
		x.Close()
	}
	if diff := cmp.Diff(parts, got); diff != "" {
		r.Fatalf("%.2000s", diff)
	}
	return messages
}
