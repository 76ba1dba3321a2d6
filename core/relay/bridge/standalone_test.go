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

// world is a home, a provider with its server, and a person.
type world struct {
	*testing.T
	*fakeauth.Provider
	keeper *signin.Connector
	ahead  atomic.Int64
	asked  atomic.Int32 // how often the person was
	queued atomic.Int32 // tries for the sign-in's lock
	answer func(ctx context.Context, callback secret.Text) error
}

type countedLocks struct {
	ports.Locks
	tries *atomic.Int32
}

func (l countedLocks) Lock(ctx context.Context, name string) (func(), error) {
	l.tries.Add(1)
	return l.Locks.Lock(ctx, name)
}

func newWorld(t *testing.T, o fakeauth.Options) *world {
	w := &world{T: t, Provider: fakeauth.Start(o, fakemcp.New(fakemcp.Options{}))}
	t.Cleanup(w.Close)
	store, start := memory.NewStore(), time.Now()
	w.keeper = &signin.Connector{
		Vault: vault.New(store, &memory.Keys{}), Locks: countedLocks{store, &w.queued}, Audit: &memory.AuditLog{},
		Now:      func() time.Time { return start.Add(time.Duration(w.ahead.Load())) },
		Provider: oauthhttp.New(func(*server.Remote) (*http.Client, error) { return http.DefaultClient, nil }),
	}
	w.answer = w.complete
	return w
}

func (w *world) complete(ctx context.Context, callback secret.Text) error {
	_, err := w.keeper.Complete(ctx, callback, nil)
	return err
}

func (w *world) connect(ctx context.Context, request signin.Request) error {
	request.Redirect = func(string) (string, error) { return "http://127.0.0.1:18890/callback", nil } // never visited
	outcome, err := w.keeper.Connect(ctx, request)
	if err != nil {
		return err
	}
	w.asked.Add(1)
	callback, err := fakeauth.Consent(outcome.Pending.Address)
	if err != nil {
		return err
	}
	return w.answer(ctx, secret.New(callback))
}

type connection struct {
	*bridge.Server
	conn ports.Connection
}

func (w *world) bridge(edits ...func(*server.Remote)) connection {
	remote := server.Remote{URL: secret.New(w.URL()), Auth: server.AuthOAuth}
	for _, edit := range edits {
		edit(&remote)
	}
	s := bridge.New(bridge.Config{SignIn: w.keeper, Remote: remote, Connect: w.connect, SignInTimeout: time.Minute})
	conn := s.Wrap(mcphttp.Dial(mcphttp.Options{Client: http.DefaultClient, Remote: &remote, Credentials: s}, func(jsonrpc.Message) {}))
	w.Cleanup(s.Close)
	w.Cleanup(conn.Close)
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

func (w *world) want(err error, part string, asked int32) {
	w.Helper()
	if !strings.Contains(fmt.Sprint(err), part) || w.asked.Load() != asked {
		w.Errorf("got %v with %d sign-ins, want %q with %d", err, w.asked.Load(), part, asked)
	}
}

func TestCopiesThatWaitShareOneAnswerOfThePerson(t *testing.T) {
	const copies = 5
	for outcome, deny := range map[string]bool{success: false, "access_denied": true} {
		w := newWorld(t, fakeauth.Options{Deny: deny})
		w.answer = func(ctx context.Context, callback secret.Text) error {
			for w.queued.Load() < copies && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			return w.complete(ctx, callback)
		}
		var all sync.WaitGroup
		for range copies {
			b := w.bridge()
			all.Go(func() { w.want(b.call(), outcome, 1) })
		}
		all.Wait()
	}
}

func TestFruitlessSignInsPauseForAMinute(t *testing.T) {
	for outcome, o := range map[string]fakeauth.Options{"access_denied": {Deny: true}, "--audience": {Audience: "api"}} {
		w := newWorld(t, o)
		b := w.bridge()
		for _, asked := range []int32{1, 2, 3, 3} {
			w.want(b.call(), outcome, asked)
		}
		w.Change(func(o *fakeauth.Options) { o.Deny = false })
		w.ahead.Store(int64(time.Minute - time.Second))
		w.want(b.call(), "within a minute", 3)
		w.ahead.Store(int64(time.Minute))
		w.want(b.call(), map[bool]string{true: success, false: outcome}[o.Deny], 4)
	}
}

func TestOnlyTheFirstSignInBeginsWithNobodyWaiting(t *testing.T) {
	w := newWorld(t, fakeauth.Options{})
	b := w.bridge()
	w.want(b.send(mcp.Ping, ""), success, 1)
	w.EndGrants()
	w.want(b.send(mcp.Ping, ""), "the next request will begin", 1)
	w.want(b.call(), success, 2)
}

func TestAnOutageAsksNobodyToSignIn_B3(t *testing.T) {
	w := newWorld(t, fakeauth.Options{})
	b := w.bridge()
	w.want(b.call(), success, 1)
	w.ExpireTokens()
	w.Change(func(o *fakeauth.Options) { o.Outage = &fakeauth.Outage{Status: 503} })
	w.want(b.call(), "the sign-in is kept", 1)
	w.Change(func(o *fakeauth.Options) { o.Outage = nil })
	w.want(b.call(), success, 1)
}

func TestCompletingAnEarlierSignInEndsTheWait(t *testing.T) {
	w := newWorld(t, fakeauth.Options{})
	var earlier secret.Text
	w.answer = func(ctx context.Context, callback secret.Text) error {
		if earlier.IsZero() {
			earlier = callback
			return errors.New("restarted")
		}
		if err := w.complete(ctx, earlier); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
	w.want(w.bridge().call(), "restarted", 1)
	w.want(w.bridge().call(), success, 2)
}

func TestOnlyEqualCommandLinesShareAGrant(t *testing.T) {
	w := newWorld(t, fakeauth.Options{})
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
		func(r *server.Remote) { r.URL = secret.New(w.URL() + "?tenant=2") },
		func(r *server.Remote) { r.OAuth.Settings.Resource = secret.New(w.URL()) },
		func(r *server.Remote) { r.OAuth.Settings.Params = map[string]string{"login_hint": "ada"} },
		func(r *server.Remote) { r.OAuth.Settings.Scopes = []string{"read"} },
	} {
		asked++
		w.want(w.bridge(edit).call(), success, asked)
		w.want(w.bridge(edit).call(), success, asked)
	}
	w.want(w.bridge(headers("b: 2", "a: 1")).call(), success, asked)
}

func TestATypedClientSecretDoesNotFollowTheServerToAnotherIssuer(t *testing.T) {
	w := newWorld(t, fakeauth.Options{Clients: map[string]string{"mine": "secret"}})
	own := func(r *server.Remote) {
		r.OAuth.Settings.Client = oauth.Client{ID: "mine", Secret: secret.New("secret")}
	}
	w.want(w.bridge(own).call(), success, 1)
	w.EndGrants()
	w.Change(func(o *fakeauth.Options) { o.Tenant = "/other" })
	w.want(w.bridge(own).call(), "belongs to the issuer", 1)
}

func TestAcceptedPlainHTTPIsNotPassedOnToTheProvider(t *testing.T) {
	w := newWorld(t, fakeauth.Options{})
	var opened []string
	w.keeper.Provider = func(r server.Record) (ports.OAuthProvider, error) {
		opened = append(opened, r.Remote.URL.Reveal())
		return oauthhttp.New(func(*server.Remote) (*http.Client, error) { return &http.Client{Transport: nowhere{}}, nil })(r)
	}
	for endpoint, outcome := range map[string]string{"https://login.test/token": "nothing is dialled", "http://intranet.test/token": "neither https nor"} {
		b := w.bridge(func(r *server.Remote) {
			r.URL, r.Auth = secret.New("http://intranet.test/mcp"), server.AuthClientCredentials
			r.OAuth.Settings = oauth.Settings{TokenEndpoint: endpoint, Client: oauth.Client{ID: "mine", Secret: secret.New("secret")}}
		})
		w.want(b.Rejected(t.Context(), ports.TokenRejection{Status: 401}), outcome, 0)
	}
	if fmt.Sprint(slices.Compact(opened)) != "[https://intranet.test/mcp]" {
		t.Errorf("the provider was opened for %v", opened)
	}
}

type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("nothing is dialled")
}

func TestASignInChangesOnlyTheSecretsThatAGateSees(t *testing.T) {
	w := newWorld(t, fakeauth.Options{})
	b := w.bridge()
	before, _ := b.Record(t.Context())
	w.want(b.call(), success, 1)
	after, _ := b.Record(t.Context())
	if again, _ := b.Record(t.Context()); again != after || after.Usable() != nil || !after.Updated.Equal(before.Updated) || len(before.Secrets()) > 0 || len(after.Secrets()) != 2 {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

// pinged is a server that only counts.
type pinged struct {
	ports.Connection
	count atomic.Int32
}

func (p *pinged) Call(_ context.Context, _ jsonrpc.Message, reply jsonrpc.Reply) {
	p.count.Add(1)
	reply.Done(jsonrpc.Message{}, nil)
}
func (*pinged) Send(jsonrpc.Message) {}
func (*pinged) Close()               {}

func TestKeepAlivePingsFromTheHandshakeUntilTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inner pinged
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
	w := newWorld(t, fakeauth.Options{})
	if err := w.bridge().Rejected(t.Context(), ports.TokenRejection{Status: http.StatusUnauthorized, Listening: true}); err == nil || w.asked.Load() > 0 {
		t.Errorf("after %d sign-ins: %v", w.asked.Load(), err)
	}
}

func TestB3AGrantThatKeepsBeingRejectedSaysHowToSignInAfresh(t *testing.T) {
	w := newWorld(t, fakeauth.Options{})
	b := w.bridge()
	err := b.call()
	if err != nil {
		t.Fatal(err)
	}
	w.Change(func(o *fakeauth.Options) {
		o.Outage = &fakeauth.Outage{Status: 400, Body: `{"error_code":"refresh_token_not_found"}`}
	})
	w.ahead.Add(int64(time.Hour))
	for range 3 {
		err = b.call()
	}
	if !strings.Contains(fmt.Sprint(err), "`toolgate bridge forget url-") {
		t.Error(err)
	}
}
