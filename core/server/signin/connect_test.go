package signin_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeauth"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
	"github.com/toolgate/toolgate/ports"
)

var (
	token  = secret.New("t0ken")
	apiKey = []server.Header{{Name: "X-Key", Value: secret.New("k3y")}}
)

func (w *harness) plainServer(o fakemcp.Options) secret.Text {
	s := httptest.NewServer(fakemcp.New(o))
	w.Cleanup(s.Close)
	return secret.New(s.URL + "/mcp")
}

func (w *harness) keyedServer() signin.Request {
	return signin.Request{URL: w.plainServer(fakemcp.Options{Token: "t0ken", Headers: map[string]string{"X-Key": "k3y"}}), Token: token, Headers: apiKey}
}

func (w *harness) put(r server.Record) {
	w.ok(w.connector.Vault.Update(w.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, r.Key(), r) }))
}

func TestAServerThatNeedsNothingGetsNoDiscovery(t *testing.T) {
	for _, auth := range []server.Auth{"", server.AuthNone} {
		w := newHarness(t, fakeauth.Options{Open: true})
		w.connected(signin.Request{Auth: auth})
		equal(w, "auth", w.stored().Remote.Auth, server.AuthNone)
		equal(w, "discovery", len(w.Requests("")), 0)
	}
}

func TestAuthNoneNeverSignsIn(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	w.fails(errOf(w.connect(signin.Request{Auth: server.AuthNone})), "wants credentials", "--auth oauth")
	equal(w, "discovery", len(w.Requests("")), 0)
	equal(w, "stored", w.stored().Name, "")
}

func TestAFailedReconnectLeavesTheWorkingServerAlone(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	b := w.connected(w.keyedServer())
	before := w.stored()
	w.fails(errOf(w.connect(signin.Request{Token: secret.New("wrong")})), "refused the token", "--token-stdin")
	w.consent(signin.Request{URL: secret.New(w.URL())}) // and is abandoned
	equal(w, "record", w.stored(), before)
	w.ok(b.call(t.Context(), "echo"))
}

func TestReconnectingKeepsWhatIsNotGiven(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	first := w.keyedServer()
	first.ServerStream, first.Token = new(true), secret.New(" Bearer t0ken\n")
	w.connected(first)
	before := w.stored()
	for _, again := range []signin.Request{{}, {URL: first.URL}} {
		w.connected(again)
		equal(w, "remote", w.stored().Remote, before.Remote)
		equal(w, "created", w.stored().Created, before.Created)
		equal(w, "updated has moved", w.stored().Updated.After(before.Updated), true)
	}
}

func TestHeadersCanBeCleared(t *testing.T) {
	w := newHarness(t, fakeauth.Options{Open: true})
	w.connected(signin.Request{Headers: apiKey})
	w.connected(signin.Request{ClearHeaders: true})
	equal(w, "headers", w.stored().Remote.Headers, nil)
}

func TestCredentialsDoNotFollowAServerToAnotherOrigin(t *testing.T) {
	w := newHarness(t, fakeauth.Options{Clients: map[string]string{"mine": "s3cret"}})
	req := with(own("mine", "s3cret"))
	req.Headers, req.AllowPrivate = apiKey, []string{"10.0.0.0/8"}
	w.connected(req)
	elsewhere := w.plainServer(fakemcp.Options{})
	outcome, err := w.connect(signin.Request{URL: elsewhere})
	w.ok(err)
	equal(w, "dropped", outcome.Dropped, []string{"the OAuth tokens", "the header X-Key", "the OAuth client"})
	equal(w, "remote", w.stored().Remote, &server.Remote{URL: elsewhere, Auth: server.AuthNone})
}

func TestCredentialsDoNotFollowAServerToAnotherPath(t *testing.T) {
	for path, follow := range map[string]bool{"/crm/mcp/": true, "/crm/sse": true, "/crm/mcp?v=2": true, "/billing/mcp": false, "/mcp": false, "/crm/mcp/x": false} {
		t.Run(path, func(t *testing.T) {
			w, fake := newHarness(t, fakeauth.Options{}), fakemcp.New(fakemcp.Options{})
			var sent atomic.Bool
			host := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if r.RequestURI == path && r.Header.Get("Authorization")+r.Header.Get("X-Key") != "" {
					sent.Store(true)
				}
				fake.ServeHTTP(rw, r)
			}))
			defer host.Close()
			w.connected(signin.Request{URL: secret.New(host.URL + "/crm/mcp"), Token: secret.New("t0ken"), Headers: apiKey, AllowPrivate: []string{"10.0.0.0/8"}})
			outcome, err := w.connect(signin.Request{URL: secret.New(host.URL + path)})
			w.ok(err)
			equal(w, "sent", sent.Load(), follow)
			equal(w, "dropped", len(outcome.Dropped) == 2, !follow)
			equal(w, "moved", outcome.Moved, true)
			equal(w, "exceptions", w.stored().Remote.AllowPrivate, []string{"10.0.0.0/8"})
		})
	}
}

func TestATokenGoesOnlyToTheURLThatItWasStoredFor(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	old := w.connected(signin.Request{})
	w.connected(w.keyedServer())
	got, err := old.Token(t.Context())
	w.fails(err, "another address")
	equal(w, "token", got.Reveal(), "")
	w.fails(old.Rejected(t.Context(), ports.TokenRejection{Status: 401}), "another address")
	equal(w, "status", w.stored().Status, server.Connected)
}

func TestRequestsThatAreInvalidAreRefusedBeforeAnyRequest(t *testing.T) {
	for want, req := range map[string]signin.Request{
		"invalid server name":                   {ID: server.ID{Agent: "nova", Name: "a__b"}},
		"invalid agent name":                    {ID: server.ID{Agent: "../x", Name: "docs"}},
		"none with --auth":                      {Auth: "basic"},
		"a bearer token is needed":              {Auth: server.AuthBearer},
		"does not go with the authentication":   {Auth: server.AuthOAuth, Token: token},
		"settings do not go with":               {Token: token, OAuth: own("mine", "")},
		"one line":                              {Token: secret.New("a\nb")},
		"at most 16 KiB":                        {Token: secret.New(strings.Repeat("a", 16<<10+1))},
		"give its id with --client-id":          {Auth: server.AuthClientCredentials},
		"needs its secret or key":               {Auth: server.AuthClientCredentials, OAuth: own("mine", "")},
		"give it with --client-id":              with(own("", "s3cret")),
		"is reserved":                           {Headers: []server.Header{{Name: "Host", Value: token}}},
		"state is part of the sign-in itself":   with(oauth.Settings{Params: map[string]string{"state": "x"}}),
		"none with --provider":                  with(oauth.Settings{Preset: "okta"}),
		"the issuer is neither https":           with(oauth.Settings{Issuer: "http://as.example"}),
		"only for the client-credentials grant": with(oauth.Settings{TokenEndpoint: "https://as.example/token"}),
		"https":                                 {URL: secret.New("http://mcp.example/mcp")},
	} {
		w := newHarness(t, fakeauth.Options{})
		w.connector.Probe = nil
		w.fails(errOf(w.begin(req)), want)
	}
}

func TestALocalServerIsNotTurnedIntoARemoteOne(t *testing.T) {
	w := newHarness(t, fakeauth.Options{Open: true})
	w.put(server.Record{ID: docs, Status: server.Local, Command: &server.Command{Program: "cat"}})
	w.fails(errOf(w.connect(signin.Request{})), "server docs is local", "toolgate remove docs")
}

func TestATokenThatTheProbeCannotCheckIsUnverified(t *testing.T) {
	w := newHarness(t, fakeauth.Options{OpenHandshake: true})
	outcome, err := w.connect(signin.Request{Token: secret.New("wrong")})
	w.ok(err)
	equal(w, "unverified", outcome.Unverified, true)
	outcome, err = w.connect(w.keyedServer())
	w.ok(err)
	equal(w, "unverified where the handshake needs it", outcome.Unverified, false)
}

func TestConnectingIsAuditedWithHostAndKindOnly(t *testing.T) {
	w := newHarness(t, fakeauth.Options{Deny: true, Endpoints: map[string]string{"revocation_endpoint": ""}})
	w.fails(errOf(w.connect(signin.Request{})), "access_denied")
	w.Change(func(o *fakeauth.Options) { o.Deny = false })
	w.connected(signin.Request{})
	_, err := w.connector.Disconnect(t.Context(), docs, false, "")
	w.ok(err)
	var want []audit.Record
	got := w.log.Records()
	for i, event := range []audit.Event{"remote_mcp_connect_started", "remote_mcp_connect_failed", "remote_mcp_connect_started", "remote_mcp_connected", "remote_mcp_disconnected"} {
		want = append(want, audit.Record{Time: got[i].Time, Event: event, Agent: "nova", Server: "docs", Host: w.stored().Remote.Host(), Auth: "oauth"})
	}
	equal(w, "audit log", got, want)
}

func TestNothingIsConnectedWithoutAnAuditLog(t *testing.T) {
	w := newHarness(t, fakeauth.Options{Open: true})
	w.log.Fail(errors.New("disk full"))
	w.fails(errOf(w.connect(signin.Request{})), "disk full")
	equal(w, "stored", w.stored().Name, "")
}

func TestAServerThatEchoesItsCredentialsIsNotQuotedWithThem(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	w.connector.Probe = func(context.Context, server.Record, ports.Credentials) (string, error) {
		return "", errors.New("bad call to /s/path-key/mcp with t0ken and hdr-key" + strings.Repeat("!", 5000))
	}
	_, err := w.connect(signin.Request{
		URL: secret.New("http://127.0.0.1:1/s/path-key/mcp"), Token: token,
		Headers: []server.Header{{Name: "X-Team", Value: secret.New("hdr-key")}},
	})
	w.fails(err, "bad call to [secret] with [secret] and [secret]!")
	equal(w, "the quote is short", len(err.Error()) < 1100, true)
}

func TestAnExceptionIsKeptUntilItIsWithdrawn(t *testing.T) {
	w := newHarness(t, fakeauth.Options{Open: true})
	w.connected(signin.Request{AllowPrivate: []string{"login.corp.test"}})
	w.connected(signin.Request{})
	equal(w, "kept", w.stored().Remote.AllowPrivate, []string{"login.corp.test"})
	w.connected(signin.Request{AllowPrivate: []string{""}})
	equal(w, "withdrawn", w.stored().Remote.AllowPrivate, nil)
}
