package signin_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeauth"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// redirect is never visited: the tests paste what the provider sends there.
const redirect = "http://127.0.0.1:18890" + oauth.CallbackPath

var docs = server.ID{Agent: "nova", Name: "docs"}

// harness is a Connector with the real HTTP adapters, and a provider with a server behind it.
type harness struct {
	*testing.T
	*fakeauth.Provider
	connector *signin.Connector
	store     *memory.Store
	log       *memory.AuditLog
	ahead     atomic.Int64 // of the real clock
	announced atomic.Int32
}

func newHarness(t *testing.T, o fakeauth.Options) *harness { return harnessOfEra(t, o, "") }

func harnessOfEra(t *testing.T, o fakeauth.Options, era fakemcp.Era) *harness {
	w := &harness{T: t, Provider: fakeauth.Start(o, fakemcp.New(fakemcp.Options{Era: era})), store: memory.NewStore(), log: &memory.AuditLog{}}
	t.Cleanup(w.Close)
	w.connector = newConnector(vault.New(w.store, &memory.Keys{}), w.store, w.log)
	start := time.Now()
	w.connector.Now = func() time.Time { return start.Add(time.Duration(w.ahead.Load())) }
	w.connector.OnSignInNeeded = func(server.ID) { w.announced.Add(1) }
	return w
}

func newConnector(v *vault.Vault, locks ports.Locks, log ports.AuditLog) *signin.Connector {
	return &signin.Connector{
		Vault: v, Locks: locks, Audit: log, Now: time.Now, Provider: oauthhttp.New(guardedClient),
		Probe: func(ctx context.Context, r server.Record, c ports.Credentials) (string, error) {
			return "", send(ctx, r, c, mcp.ListTools, nil)
		},
	}
}

var clients = safehttp.New(safehttp.Options{})

func guardedClient(r *server.Remote) (*http.Client, error) {
	scope, err := address.NewScope(r.URL.Reveal(), r.AllowPrivate)
	return clients.Client(scope), err
}

func send(ctx context.Context, r server.Record, c ports.Credentials, method string, params rawjson.Object) error {
	link := upstream.New(upstream.Config{
		Client: upstream.NoClient{}, ToolsChanged: func() {},
		Dial: func(_ context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
			client, err := guardedClient(r.Remote)
			return mcphttp.Dial(mcphttp.Options{Client: client, Remote: r.Remote, Credentials: c}, receive), err
		},
	})
	defer link.Close()
	_, err := link.Fetch(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), method, params))
	return err
}

// bridge is a running process's view of a server.
type bridge struct {
	dialled server.Record
	ports.Credentials
}

func (b bridge) call(ctx context.Context, tool string) error {
	return send(ctx, b.dialled, b.Credentials, mcp.CallTool, rawjson.Value(`{"name":"`+tool+`","arguments":{}}`).Object())
}

func (w *harness) bridge() bridge { return bridge{w.stored(), w.connector.Credentials(w.stored())} }

func (w *harness) pass(d time.Duration) { w.ahead.Add(int64(d)) }

func (w *harness) stored() server.Record {
	w.Helper()
	record, err := w.connector.Stored(w.Context(), docs)
	w.ok(err)
	return record
}

// begin fills in the server, its URL and the redirect.
func (w *harness) begin(req signin.Request) (signin.Result, error) {
	if req.ID.Name == "" {
		req.ID = docs
	}
	if req.URL.IsZero() && (req.ID != docs || w.stored().Remote == nil) {
		req.URL = secret.New(w.URL())
	}
	if req.Redirect == nil {
		req.Redirect = func(string) (string, error) { return redirect, nil }
	}
	return w.connector.Connect(w.Context(), req)
}

// consent begins a sign-in and returns the address that the browser ends up at.
func (w *harness) consent(req signin.Request) (*signin.Pending, string) {
	w.Helper()
	outcome, err := w.begin(req)
	w.ok(err)
	callback, err := fakeauth.Consent(outcome.Pending.Address)
	w.ok(err)
	return outcome.Pending, callback
}

func (w *harness) paste(callback string) (signin.Result, error) {
	return w.connector.Complete(w.Context(), secret.New(callback), nil)
}

// connect goes all the way, consenting if it is asked to.
func (w *harness) connect(req signin.Request) (signin.Result, error) {
	w.Helper()
	outcome, err := w.begin(req)
	if err != nil || outcome.Pending == nil {
		return outcome, err
	}
	callback, err := fakeauth.Consent(outcome.Pending.Address)
	w.ok(err)
	return w.paste(callback)
}

// connected returns a bridge that has made one call.
func (w *harness) connected(req signin.Request) bridge {
	w.Helper()
	_, err := w.connect(req)
	w.ok(err)
	b := w.bridge()
	w.ok(b.call(w.Context(), "echo"))
	return b
}

// asked returns a parameter of the last request to an endpoint.
func (w *harness) asked(endpoint, name string) string {
	w.Helper()
	requests := w.Requests(endpoint)
	if len(requests) == 0 {
		w.Fatalf("no request to %s", endpoint)
	}
	return strings.Join(requests[len(requests)-1].Form[name], " ")
}

// details lists the detail of each record of an event.
func (w *harness) details(event audit.Event) (all []string) {
	for _, r := range w.log.Records() {
		if r.Event == event {
			all = append(all, r.Detail)
		}
	}
	return all
}

func (w *harness) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *harness) fails(err error, parts ...string) {
	w.Helper()
	if err == nil {
		w.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if text := commandline.Describe(err); !strings.Contains(text, part) {
			w.Errorf("the error lacks %q: %s", part, text)
		}
	}
}

func equal[T any](w *harness, what string, got, want T) {
	w.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func errOf(_ signin.Result, err error) error { return err }

func with(s oauth.Settings) signin.Request { return signin.Request{OAuth: s} }

func own(id, password string) oauth.Settings {
	return oauth.Settings{Client: oauth.Client{ID: id, Secret: secret.New(password)}}
}
