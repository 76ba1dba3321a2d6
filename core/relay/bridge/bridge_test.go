package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay/bridge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeauth"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// fixture holds a home, an OAuth provider with its MCP server, and a simulated person who signs in.
type fixture struct {
	*testing.T
	*fakeauth.Provider
	connector   *signin.Connector
	clockOffset atomic.Int64
	asked       atomic.Int32 // how often the person was asked to sign in
	queued      atomic.Int32 // attempts to take the sign-in's lock
	answer      func(ctx context.Context, callback secret.Text) error
}

type countedLocks struct {
	ports.Locks
	tries *atomic.Int32
}

func (l countedLocks) Lock(ctx context.Context, name string) (func(), error) {
	l.tries.Add(1)
	return l.Locks.Lock(ctx, name)
}

func newFixture(t *testing.T, o fakeauth.Options) *fixture {
	f := &fixture{T: t, Provider: fakeauth.Start(o, fakemcp.New(fakemcp.Options{}))}
	t.Cleanup(f.Close)
	store, start := memory.NewStore(), time.Now()
	f.connector = &signin.Connector{
		Vault: vault.New(store, &memory.Keys{}), Locks: countedLocks{store, &f.queued}, Audit: &memory.AuditLog{},
		Now:      func() time.Time { return start.Add(time.Duration(f.clockOffset.Load())) },
		Provider: oauthhttp.New(func(*server.Remote) (*http.Client, error) { return http.DefaultClient, nil }),
	}
	f.answer = f.complete
	return f
}

func (f *fixture) complete(ctx context.Context, callback secret.Text) error {
	_, err := f.connector.Complete(ctx, callback, nil)
	return err
}

func (f *fixture) connect(ctx context.Context, request signin.Request) error {
	request.Redirect = func(string) (string, error) { return "http://127.0.0.1:18890/callback", nil } // never visited
	outcome, err := f.connector.Connect(ctx, request)
	if err != nil {
		return err
	}
	f.asked.Add(1)
	callback, err := fakeauth.Consent(outcome.Pending.Address)
	if err != nil {
		return err
	}
	return f.answer(ctx, secret.New(callback))
}

type connection struct {
	*bridge.Server
	conn ports.Connection
}

func (f *fixture) bridge(edits ...func(*server.Remote)) connection {
	remote := server.Remote{URL: secret.New(f.URL()), Auth: server.AuthOAuth}
	for _, edit := range edits {
		edit(&remote)
	}
	s := bridge.New(bridge.Config{SignIn: f.connector, Remote: remote, Connect: f.connect, SignInTimeout: time.Minute})
	conn := s.Wrap(mcphttp.Dial(mcphttp.Options{Client: http.DefaultClient, Remote: &remote, Credentials: s}, func(jsonrpc.Message) {}))
	f.Cleanup(s.Close)
	f.Cleanup(conn.Close)
	return connection{s, conn}
}

func (b connection) send(method, tool string) error {
	done := make(chan error, 1)
	request := jsonrpc.NewRequest(jsonrpc.NewID(), method, rawjson.Object{}.With("name", rawjson.String(tool)))
	b.conn.Call(context.Background(), request, jsonrpc.Reply{Done: func(m jsonrpc.Message, err error) { done <- errors.Join(err, m.Err()) }})
	return <-done
}

func (b connection) call() error { return b.send(mcp.CallTool, "write") }

const success = "<nil>"

func (f *fixture) want(err error, part string, asked int32) {
	f.Helper()
	if !strings.Contains(fmt.Sprint(err), part) || f.asked.Load() != asked {
		f.Errorf("got %v with %d sign-ins, want %q with %d", err, f.asked.Load(), part, asked)
	}
}

func TestWaitingProcessesShareOneSignIn(t *testing.T) {
	const copies = 5
	for outcome, deny := range map[string]bool{success: false, "access_denied": true} {
		f := newFixture(t, fakeauth.Options{Deny: deny})
		f.answer = func(ctx context.Context, callback secret.Text) error {
			for f.queued.Load() < copies && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			return f.complete(ctx, callback)
		}
		var all sync.WaitGroup
		for range copies {
			b := f.bridge()
			all.Go(func() { f.want(b.call(), outcome, 1) })
		}
		all.Wait()
	}
}

func TestFailedSignInsPauseForAMinute(t *testing.T) {
	for outcome, o := range map[string]fakeauth.Options{"access_denied": {Deny: true}, "name the audience": {Audience: "api"}} {
		f := newFixture(t, o)
		b := f.bridge()
		for _, asked := range []int32{1, 2, 3, 3} {
			f.want(b.call(), outcome, asked)
		}
		f.Change(func(o *fakeauth.Options) { o.Deny = false })
		f.clockOffset.Store(int64(time.Minute - time.Second))
		f.want(b.call(), "within a minute", 3)
		f.clockOffset.Store(int64(time.Minute))
		f.want(b.call(), map[bool]string{true: success, false: outcome}[o.Deny], 4)
	}
}

func TestPingStartsOnlyTheFirstSignIn(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	b := f.bridge()
	f.want(b.send(mcp.Ping, ""), success, 1)
	f.EndGrants()
	f.want(b.send(mcp.Ping, ""), "the next request will begin", 1)
	f.want(b.call(), success, 2)
}

func TestProviderOutageStartsNoSignIn(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	b := f.bridge()
	f.want(b.call(), success, 1)
	f.ExpireTokens()
	f.Change(func(o *fakeauth.Options) { o.Outage = &fakeauth.Outage{Status: 503} })
	f.want(b.call(), "the sign-in is kept", 1)
	f.Change(func(o *fakeauth.Options) { o.Outage = nil })
	f.want(b.call(), success, 1)
}

func TestCompletingAnEarlierSignInEndsTheWait(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	var earlier secret.Text
	f.answer = func(ctx context.Context, callback secret.Text) error {
		if earlier.IsZero() {
			earlier = callback
			return errors.New("restarted")
		}
		if err := f.complete(ctx, earlier); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
	f.want(f.bridge().call(), "restarted", 1)
	f.want(f.bridge().call(), success, 2)
}

func TestOnlyEqualCommandLinesShareAGrant(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	headers := func(lines ...string) func(*server.Remote) {
		return func(r *server.Remote) {
			for _, line := range lines {
				r.Headers, _ = server.SetTypedHeader(r.Headers, line)
			}
		}
	}
	var asked int32
	for _, edit := range []func(*server.Remote){
		headers(), headers("A: 1", "B: 2"), headers("A: 1", "B: 3"),
		func(r *server.Remote) { r.URL = secret.New(f.URL() + "?tenant=2") },
		func(r *server.Remote) { r.OAuth.Settings.Resource = secret.New(f.URL()) },
		func(r *server.Remote) { r.OAuth.Settings.Params = map[string]string{"login_hint": "ada"} },
		func(r *server.Remote) { r.OAuth.Settings.Scopes = []string{"read"} },
	} {
		asked++
		f.want(f.bridge(edit).call(), success, asked)
		f.want(f.bridge(edit).call(), success, asked)
	}
	f.want(f.bridge(headers("b: 2", "a: 1")).call(), success, asked)
}

func TestATypedClientSecretDoesNotFollowTheServerToAnotherIssuer(t *testing.T) {
	f := newFixture(t, fakeauth.Options{Clients: map[string]string{"mine": "secret"}})
	own := func(r *server.Remote) {
		r.OAuth.Settings.Client = oauth.Client{ID: "mine", Secret: secret.New("secret")}
	}
	f.want(f.bridge(own).call(), success, 1)
	f.EndGrants()
	f.Change(func(o *fakeauth.Options) { o.Tenant = "/other" })
	f.want(f.bridge(own).call(), "belongs to the issuer", 1)
}

func TestAcceptedPlainHTTPIsNotPassedOnToTheProvider(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	var opened []string
	f.connector.Provider = func(r server.Record) (ports.OAuthProvider, error) {
		opened = append(opened, r.Remote.URL.Reveal())
		return oauthhttp.New(func(*server.Remote) (*http.Client, error) { return &http.Client{Transport: failingTransport{}}, nil })(r)
	}
	for endpoint, outcome := range map[string]string{"https://login.test/token": "nothing is dialled", "http://intranet.test/token": "neither https nor"} {
		b := f.bridge(func(r *server.Remote) {
			r.URL, r.Auth = secret.New("http://intranet.test/mcp"), server.AuthClientCredentials
			r.OAuth.Settings = oauth.Settings{TokenEndpoint: endpoint, Client: oauth.Client{ID: "mine", Secret: secret.New("secret")}}
		})
		f.want(b.Rejected(t.Context(), ports.TokenRejection{Status: 401}), outcome, 0)
	}
	if fmt.Sprint(slices.Compact(opened)) != "[https://intranet.test/mcp]" {
		t.Errorf("the provider was opened for %v", opened)
	}
}

type failingTransport struct{}

func (failingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("nothing is dialled")
}

func TestASignInChangesOnlyTheSecretsThatAGateSees(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	b := f.bridge()
	before, _ := b.Record(t.Context())
	f.want(b.call(), success, 1)
	after, _ := b.Record(t.Context())
	if again, _ := b.Record(t.Context()); again != after || after.Usable() != nil || !after.Updated.Equal(before.Updated) || len(before.Secrets()) > 0 || len(after.Secrets()) != 2 {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

// pingCounter is a connection that counts its calls.
type pingCounter struct {
	ports.Connection
	count atomic.Int32
}

func (p *pingCounter) Call(_ context.Context, _ jsonrpc.Message, reply jsonrpc.Reply) {
	p.count.Add(1)
	reply.Done(jsonrpc.Message{}, nil)
}
func (*pingCounter) Send(jsonrpc.Message) {}
func (*pingCounter) Close()               {}

func TestKeepAlivePingsFromTheHandshakeUntilTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inner pingCounter
		s := bridge.New(bridge.Config{SignIn: &signin.Connector{}, PingInterval: 30 * time.Second})
		defer s.Close()
		conn := s.Wrap(&inner)
		time.Sleep(time.Hour)
		conn.Send(jsonrpc.NewNotification(mcp.Initialized, nil))
		time.Sleep(100 * time.Second)
		conn.Close()
		time.Sleep(time.Hour)
		if inner.count.Load() != 3 {
			t.Errorf("%d pings in 100 s", inner.count.Load())
		}
	})
}

func TestTheServersOwnStreamBeginsNoSignIn(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	if err := f.bridge().Rejected(t.Context(), ports.TokenRejection{Status: http.StatusUnauthorized, Listening: true}); err == nil || f.asked.Load() > 0 {
		t.Errorf("after %d sign-ins: %v", f.asked.Load(), err)
	}
}

func TestAGrantThatKeepsBeingRejectedSaysHowToSignInAfresh(t *testing.T) {
	f := newFixture(t, fakeauth.Options{})
	b := f.bridge()
	err := b.call()
	if err != nil {
		t.Fatal(err)
	}
	f.Change(func(o *fakeauth.Options) {
		o.Outage = &fakeauth.Outage{Status: 400, Body: `{"error_code":"refresh_token_not_found"}`}
	})
	f.clockOffset.Add(int64(time.Hour))
	for range 3 {
		err = b.call()
	}
	forgets := func(r problem.Remedy) bool {
		return r.Action == problem.ForgetSignIn && strings.HasPrefix(r.Args[0], "url-")
	}
	if !slices.ContainsFunc(problem.Remedies(err), forgets) {
		t.Error(err)
	}
}
