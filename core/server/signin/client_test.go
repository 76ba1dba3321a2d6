package signin_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

const document = "https://toolgate.example/client.json"

func TestClientIdentityIsOwnThenDocumentThenRegistration(t *testing.T) {
	w := newHarness(t, quirks{Clients: map[string]string{"mine": ""}})
	w.connected(signin.Request{ClientMetadataURL: document})
	for name, want := range map[string]string{"client_name": "Toolgate", "token_endpoint_auth_method": "none", "application_type": "native", "grant_types": "authorization_code refresh_token", "redirect_uris": redirect} {
		equal(w, name, w.asked("/register", name), want)
	}
	w.Change(func(o *quirks) { o.ReadsClientURLs = true })
	w.connected(signin.Request{ClientMetadataURL: document})
	equal(w, "client", w.asked("/authorize", "client_id"), document)
	w.connected(signin.Request{ClientMetadataURL: document, OAuth: own("mine", "")})
	equal(w, "client", w.asked("/authorize", "client_id"), "mine")
	equal(w, "registrations", len(w.Requests("/register")), 1)
}

func TestADashboardRegistersAsAWebApplicationWithAnyExtraMetadata(t *testing.T) {
	w := newHarness(t, quirks{})
	w.connected(signin.Request{
		Redirect: func(string) (string, error) { return "https://tools.example" + oauth.CallbackPath, nil },
		OAuth:    settings{ClientMetadata: secret.New(`{"software_id":"s1"}`)},
	})
	equal(w, "type", w.asked("/register", "application_type"), "web")
	equal(w, "software_id", w.asked("/register", "software_id"), "s1")
}

func TestAnAdministratorsClientServesEveryAgentButNoStandaloneBridge(t *testing.T) {
	w := newHarness(t, quirks{Registration: "absent", Clients: map[string]string{"mine": "s3cret"}})
	w.connected(with(own("mine", "s3cret")))
	w.ok(errOf(w.connect(signin.Request{ID: server.ID{Agent: "other", Name: "wiki"}})))
	w.fails(errOf(w.connect(signin.Request{ID: server.ID{Name: "docs"}})), "--static-oauth-client-info")
}

func TestTheHomesDocumentIsNotUsedWithAServersOwnRedirect(t *testing.T) {
	w := newHarness(t, quirks{ReadsClientURLs: true})
	w.connected(signin.Request{ClientMetadataURL: document, OAuth: settings{Redirect: redirect}})
	equal(w, "registrations", len(w.Requests("/register")), 1)
}

func TestAClientsRedirectIsKeptAndReusedWithIt(t *testing.T) {
	w := newHarness(t, quirks{Registration: "absent", Clients: map[string]string{"mine": "s3cret"}})
	first := with(own("mine", "s3cret"))
	first.OAuth.Redirect = "http://localhost:3118"
	for _, req := range []signin.Request{first, {}, {ID: server.ID{Agent: "other", Name: "wiki"}}} {
		req.Redirect = func(registered string) (string, error) { return registered, nil }
		w.ok(errOf(w.connect(req)))
		equal(w, "redirect", w.asked("/authorize", "redirect_uri"), first.OAuth.Redirect)
	}
}

func TestAMachinesClientIsNotReused(t *testing.T) {
	w := newHarness(t, quirks{Registration: "absent", Clients: map[string]string{"mine": "s3cret"}})
	w.connected(signin.Request{Auth: server.AuthClientCredentials, OAuth: own("mine", "s3cret")})
	w.fails(errOf(w.connect(signin.Request{ID: server.ID{Agent: "other", Name: "docs"}})), "--client-id")
}

func TestAForgottenClientIsRegisteredAfresh(t *testing.T) {
	w := newHarness(t, quirks{})
	b := w.connected(signin.Request{})
	w.ForgetClients()
	w.ExpireTokens()
	w.fails(b.call(t.Context(), "echo"), "invalid_client", "an administrator must reconnect")
	w.connected(signin.Request{})
	w.connected(signin.Request{Redirect: func(string) (string, error) { return "http://127.0.0.1:4321" + oauth.CallbackPath, nil }})
	w.ok(b.call(t.Context(), "echo"))
}

func TestAnAdministratorsClientIsNeverDiscarded(t *testing.T) {
	w := newHarness(t, quirks{Clients: map[string]string{"mine": "s3cret"}})
	b := w.connected(with(own("mine", "s3cret")))
	w.Change(func(o *quirks) { o.Clients = map[string]string{"mine": "rotated"} })
	w.ExpireTokens()
	w.fails(b.call(t.Context(), "echo"), "invalid_client")
	w.connected(with(own("", "rotated")))
	equal(w, "registrations", len(w.Requests("/register")), 0)
}

func TestAClientIsBoundToItsIssuer(t *testing.T) {
	w := newHarness(t, quirks{Tenant: "/one", Clients: map[string]string{"mine": "s3cret"}})
	w.connected(with(own("mine", "s3cret")))
	w.Change(func(o *quirks) { o.Tenant = "/two" })
	for _, req := range []signin.Request{{}, with(own("mine", ""))} {
		w.fails(errOf(w.connect(req)), "/one", "/two", "--client-id")
	}
	equal(w, "token requests", len(w.Requests("/token")), 1)
	w.connected(with(own("mine", "s3cret")))
	w.connected(signin.Request{ResetOAuth: true})
	equal(w, "registrations", len(w.Requests("/register")), 1)
}

func TestClientCredentialsAreExchangedAgainBeforeExpiry(t *testing.T) {
	w := newHarness(t, quirks{PKCE: "hidden", Clients: map[string]string{"m2m": "s3cret"}, ResourceScopes: []string{"read"}, Scopes: []string{"offline_access"}})
	b := w.connected(signin.Request{Auth: server.AuthClientCredentials, OAuth: own("m2m", "s3cret")})
	w.pass(59 * time.Minute)
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "token requests", len(w.Requests("/token")), 2)
	equal(w, "scope", w.asked("/token", "scope"), "read")
	equal(w, "resource", w.asked("/token", "resource"), w.URL())
	w.connected(signin.Request{})
	equal(w, "auth after a reconnect", w.stored().Remote.Auth, server.AuthClientCredentials)
}

func TestAGivenTokenEndpointReplacesDiscovery(t *testing.T) {
	w := newHarness(t, quirks{Clients: map[string]string{"m2m": "s3cret"}})
	s := own("m2m", "s3cret")
	s.TokenEndpoint = w.Issuer() + "/token"
	w.connected(signin.Request{Auth: server.AuthClientCredentials, OAuth: s})
	equal(w, "requests", len(w.Requests("")), 1)
}

func TestAMachineCanAuthenticateWithAKey(t *testing.T) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	w := newHarness(t, quirks{Clients: map[string]string{"m2m": ""}, ClientKey: key.Public()})
	keyed := func(key []byte) signin.Request {
		return signin.Request{Auth: server.AuthClientCredentials, OAuth: settings{Client: oauth.Client{ID: "m2m", Key: secret.New(string(key))}}}
	}
	w.fails(errOf(w.connect(keyed([]byte("not a key")))), "PKCS #8")
	b := w.connected(keyed(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	w.ExpireTokens()
	w.ok(b.call(t.Context(), "echo"))
}
