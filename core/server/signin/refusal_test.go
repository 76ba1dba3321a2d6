package signin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

func TestA401EndsASignInThatCannotBeRenewedOnlyIfItProvesTheTokenInvalid(t *testing.T) {
	const invalid, signIn = `Bearer error="invalid_token"`, `Bearer resource_metadata="https://mcp.test/metadata"`
	bearer, keyed := server.Remote{Auth: server.AuthBearer, Token: token}, server.Remote{Auth: server.AuthNone, Headers: apiKey}
	ending := func(in time.Duration) server.Remote {
		return server.Remote{Auth: server.AuthOAuth, OAuth: server.OAuth{Grant: &oauth.Grant{Access: token, Expires: time.Now().Add(in)}}}
	}
	for name, c := range map[string]struct {
		remote    server.Remote
		challenge string
		listening bool
		want      server.Status
	}{
		"a token, no reason":           {bearer, "", false, server.Connected},
		"a token, a bare challenge":    {bearer, signIn, false, server.Connected},
		"a token called invalid":       {bearer, invalid, false, server.NeedsSignIn},
		"a key, no reason":             {keyed, "", false, server.Connected},
		"a header, and OAuth":          {keyed, signIn, false, server.NeedsSignIn},
		"no credentials":               {server.Remote{Auth: server.AuthNone}, "", false, server.NeedsSignIn},
		"a grant before its end":       {ending(time.Hour), signIn, false, server.Connected},
		"a grant past its end":         {ending(-time.Hour), signIn, false, server.NeedsSignIn},
		"the stream, no credentials":   {server.Remote{Auth: server.AuthNone}, signIn, true, server.Connected},
		"the stream, whatever it says": {bearer, invalid, true, server.Connected},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHarness(t, quirks{})
			w.put(server.Record{ID: docs, Status: server.Connected, Remote: &c.remote})
			b := w.bridge()
			sent, err := b.Token(t.Context())
			w.ok(err)
			refusal := ports.TokenRejection{Token: sent, Status: http.StatusUnauthorized, Challenges: []string{c.challenge}, Listening: c.listening}
			remedy := "an administrator must reconnect"
			if c.remote.Headers != nil {
				remedy = "toolgate set docs --agent nova --header X-Key"
			}
			w.fails(b.Rejected(t.Context(), refusal), remedy)
			equal(w, "status", w.stored().Status, c.want)
			equal(w, "token kept", w.stored().Remote.Token, c.remote.Token)
			_, err = b.Token(t.Context())
			equal(w, "the next request goes out", err == nil, c.want == server.Connected)
		})
	}
}

func TestAServerThatOnlyTakesKeysIsNotTakenForAProvider(t *testing.T) {
	for _, elsewhere := range []int{http.StatusUnauthorized, http.StatusNotFound} {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[bool]int{true: http.StatusUnauthorized, false: elsewhere}[r.URL.Path == "/mcp"])
			_, _ = io.WriteString(w, `{"error":"no"}`)
		}))
		t.Cleanup(s.Close)
		w := newHarness(t, quirks{})
		w.fails(errOf(w.begin(signin.Request{URL: secret.New(s.URL + "/mcp")})), "offers no OAuth", "--token-stdin")
	}
}

func TestMetadataThatNamesNoResourceNeedsTheSetting(t *testing.T) {
	const url = "https://mcp.test/mcp"
	w := &harness{T: t}
	w.fails(oauth.Resource{}.Check(url, settings{}), "does not say which resource", "--resource")
	w.fails(oauth.Resource{}.Check(url, settings{Resource: secret.New(oauth.ResourceAuto)}), "does not say which resource")
	w.ok(oauth.Resource{}.Check(url, settings{Resource: secret.New(url)}))
	w.fails(oauth.Resource{ID: secret.New("https://other.test")}.Check(url, settings{Resource: secret.New(url)}), "another resource")
}
