package signin_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeauth"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
)

type (
	quirks   = fakeauth.Options
	settings = oauth.Settings
)

var omit = secret.New(oauth.ResourceOmit)

func TestProvidersThatCanBeSignedInToAndRenewed(t *testing.T) {
	for name, c := range map[string]struct {
		quirks     quirks
		settings   settings
		deviations []string
	}{
		"by the book":                     {},
		"no address in the challenge":     {quirks: quirks{BareChallenge: true}},
		"a resource without a path":       {quirks: quirks{BareChallenge: true, RootResource: true}},
		"a URL with a trailing slash":     {quirks: quirks{Path: "/mcp/"}},
		"a tenant":                        {quirks: quirks{Tenant: "/t1"}},
		"a tenant with OpenID metadata":   {quirks: quirks{Tenant: "/t1", OpenIDOnly: true}},
		"2025-03-26 with metadata":        {quirks: quirks{Legacy: "metadata"}},
		"2025-03-26 without":              {quirks: quirks{Legacy: "defaults"}, deviations: []string{"default_endpoints"}},
		"no iss and none promised":        {quirks: quirks{Iss: "unadvertised"}},
		"no public clients":               {quirks: quirks{Registration: "confidential"}},
		"no rotation":                     {quirks: quirks{Refresh: "fixed"}},
		"the issuer drops the tenant":     {quirks: quirks{Tenant: "/tenant123", IssuerDropsTenant: true}, deviations: []string{"issuer_is_prefix"}},
		"S256 assumed":                    {quirks{OpenIDOnly: true, PKCE: "hidden"}, settings{AssumeS256: true}, []string{"s256_assumed"}},
		"Cognito":                         {quirks{OpenIDOnly: true, PKCE: "hidden"}, settings{Preset: oauth.Cognito}, []string{"s256_assumed"}},
		"A3 Entra ID":                     {quirks{PKCE: "hidden", RejectResource: "always"}, settings{Preset: oauth.Entra}, []string{"resource_omitted", "s256_assumed"}},
		"no resource":                     {quirks{RejectResource: "always"}, settings{Resource: omit}, []string{"resource_omitted"}},
		"no resource at renewal":          {quirks{RejectResource: "refresh"}, settings{Resource: omit}, []string{"resource_omitted"}},
		"a resource of another form":      {quirks{Resource: "api://docs"}, settings{Resource: secret.New("api://docs")}, []string{"resource_replaced"}},
		"an audience":                     {quirks{Audience: "docs-api"}, settings{Audience: secret.New("docs-api")}, []string{"audience_added"}},
		"an audience as a parameter":      {quirks{Audience: "docs-api"}, settings{Params: map[string]string{"audience": "docs-api"}}, []string{"authorize_params_added"}},
		"Google":                          {quirks{Refresh: "access_type"}, settings{Preset: oauth.Google}, []string{"authorize_params_added"}},
		"offline_access":                  {quirks: quirks{Refresh: "offline_access", Scopes: []string{"offline_access"}, ResourceScopes: []string{"read"}}},
		"a secret nobody asked for":       {quirks: quirks{UnaskedSecret: true}},
		"the administrator's client":      {quirks: quirks{Registration: "absent", Clients: map[string]string{"a:b": "c d+%"}}, settings: own("a:b", "c d+%")},
		"their public client":             {quirks: quirks{Registration: "closed", Clients: map[string]string{"mine": ""}}, settings: own("mine", "")},
		"a server that wants an ID token": {quirks{WantIDToken: true}, settings{UseIDToken: true}, []string{"id_token_as_bearer"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHarness(t, c.quirks)
			b := w.connected(with(c.settings))
			for range 2 {
				w.pass(time.Hour)
				w.ExpireTokens()
				w.ok(b.call(t.Context(), "echo"))
			}
			equal(w, "renewals", w.Refreshes(), 2)
			equal(w, "deviations", w.details(audit.OAuthDeviation), c.deviations)
		})
	}
}

func TestProvidersThatAreRefused(t *testing.T) {
	endpoint := func(name, address string) quirks { return quirks{Endpoints: map[string]string{name: address}} }
	for name, c := range map[string]struct {
		quirks   quirks
		settings settings
		never    string // the endpoint that must not be reached
		want     []string
	}{
		"a foreign resource":         {quirks: quirks{Resource: "https://other.example/mcp"}, never: "oauth-authorization-server", want: []string{"https://other.example", "--resource"}},
		"an issuer elsewhere":        {quirks: quirks{ClaimedIssuer: "https://b.example"}, never: "/register", want: []string{"http://127.0.0.1", "https://b.example", "--issuer"}},
		"PKCE unlisted":              {quirks: quirks{PKCE: "hidden"}, never: "/register", want: []string{"--assume-s256"}},
		"plain only":                 {quirks{PKCE: "plain"}, settings{AssumeS256: true}, "/register", []string{"S256 is not among them"}},
		"resource rejected":          {quirks: quirks{RejectResource: "always"}, never: "/token", want: []string{"ask for consent", "invalid_target", "--resource omit"}},
		"a useless token":            {quirks: quirks{Audience: "docs-api"}, never: "/revoke", want: []string{"refused the token", "--audience"}},
		"a scope not to be had":      {quirks: quirks{ResourceScopes: []string{"admin"}, Grantable: []string{}}, never: "/token", want: []string{"invalid_scope", "--scope"}},
		"no registration":            {quirks: quirks{Registration: "absent"}, never: "/authorize", want: []string{"does not let clients register", redirect, "--client-id"}},
		"closed registration":        {quirks: quirks{Registration: "closed"}, never: "/authorize", want: []string{"refused to register", "403", "unknown client name", redirect, "--client-id"}},
		"consent denied":             {quirks: quirks{Deny: true}, never: "/token", want: []string{"access_denied", "The user said no"}},
		"no OAuth at all":            {quirks: quirks{Legacy: "defaults", Registration: "absent"}, never: "/authorize", want: []string{"offers no OAuth", "--token-stdin"}},
		"iss with a slash added":     {quirks: quirks{Iss: "wrong"}, never: "/token", want: []string{"another issuer"}},
		"iss promised and missing":   {quirks: quirks{Iss: "missing"}, never: "/token", want: []string{"names no issuer"}},
		"a wrong client secret":      {quirks{Clients: map[string]string{"mine": "right"}}, own("mine", "wrong"), "/register", []string{"invalid_client", "--client-id"}},
		"no device grant":            {endpoint("device_authorization_endpoint", ""), settings{Device: true}, "/register", []string{"does not offer the device grant"}},
		"consent by script":          {quirks: endpoint("authorization_endpoint", "javascript:alert(1)"), never: "/register", want: []string{"authorization endpoint is not"}},
		"consent over plain http":    {quirks: endpoint("authorization_endpoint", "http://as.example/a"), never: "/register", want: []string{"neither https"}},
		"consent on a private range": {quirks: endpoint("authorization_endpoint", "https://10.0.0.1/a"), never: "/register", want: []string{"authorization endpoint", "--allow-private"}},
		"tokens over plain http":     {quirks: endpoint("token_endpoint", "http://as.example/t"), never: "/register", want: []string{"token endpoint is neither"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHarness(t, c.quirks)
			w.fails(errOf(w.connect(with(c.settings))), c.want...)
			equal(w, "requests to "+c.never, len(w.Requests(c.never)), 0)
			equal(w, "renewals", w.Refreshes(), 0)
			equal(w, "stored", w.stored().Name, "")
			equal(w, "failures audited", len(w.details(audit.ConnectFailed)), 1)
		})
	}
}

func TestAnIssuerElsewhereIsAcceptedOnlyWhenPinned(t *testing.T) {
	other := newHarness(t, quirks{Legacy: "defaults"}) // a host with no metadata of its own
	w := newHarness(t, quirks{ClaimedIssuer: other.Issuer()})
	w.fails(errOf(w.connect(with(settings{Issuer: other.Issuer() + "/x"}))), "the expected issuer")
	w.connected(with(settings{Issuer: other.Issuer()}))
	equal(w, "deviations", w.details(audit.OAuthDeviation), []string{"issuer_pinned"})
}

func TestMetadataThatIsDownIsNotTakenForAbsent(t *testing.T) {
	w := newHarness(t, quirks{})
	down := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/mcp":
			answer.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodGet:
			answer.WriteHeader(http.StatusServiceUnavailable)
		default:
			t.Errorf("the endpoint %s was guessed", r.URL.Path)
		}
	}))
	defer down.Close()
	w.fails(errOf(w.connect(signin.Request{URL: secret.New(down.URL + "/mcp")})), "503", "try again later", "--token-stdin")
}

func TestTheAuth0PresetAsksForTheServerAsAudience(t *testing.T) {
	w := newHarness(t, quirks{})
	url := w.URL()
	w.Change(func(o *quirks) { o.Audience = url })
	w.connected(with(settings{Preset: oauth.Auth0}))
}

func TestDiscoveryTriesPathInsertedFormsFirstAndSendsNoExtraHeader(t *testing.T) {
	w := newHarness(t, quirks{BareChallenge: true, RootResource: true, Tenant: "/t1", OpenIDOnly: true})
	w.connected(signin.Request{Headers: apiKey})
	var paths []string
	for _, r := range w.Requests("") {
		paths = append(paths, r.Path)
		equal(w, "X-Key on "+r.Path, r.Header.Get("X-Key"), "")
	}
	equal(w, "requests", paths, []string{
		"/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-protected-resource",
		"/.well-known/oauth-authorization-server/t1", "/.well-known/openid-configuration/t1", "/t1/.well-known/openid-configuration",
		"/register", "/authorize", "/token",
	})
}

func TestTheResourceGoesIntoEveryRequestOfAGrant(t *testing.T) {
	w := newHarness(t, quirks{})
	b := w.connected(signin.Request{})
	w.ExpireTokens()
	w.ok(b.call(t.Context(), "echo"))
	requests := slices.Concat(w.Requests("/authorize"), w.Requests("/token"))
	equal(w, "requests", len(requests), 3)
	for _, r := range requests {
		equal(w, "resource", r.Form.Get("resource"), w.URL())
	}
}

func TestTheChallengeIsFoundWhereInitializeMeetsNone(t *testing.T) {
	for _, era := range []fakemcp.Era{fakemcp.Legacy, fakemcp.Modern} {
		w := harnessOfEra(t, quirks{OpenInitialize: true, ChallengeScope: "read"}, era)
		w.connected(signin.Request{})
		equal(w, "scope", w.asked("/authorize", "scope"), "read")
	}
}

func TestChoosingOAuthDiscoversEvenIfTheProbeSucceeds(t *testing.T) {
	w := newHarness(t, quirks{OpenHandshake: true})
	outcome, err := w.connect(signin.Request{Auth: server.AuthOAuth})
	w.ok(err)
	equal(w, "unverified", outcome.Unverified, true)
	w.ok(w.bridge().call(t.Context(), "echo"))
}

func TestALaterChallengeIsKeptForTheNextSignIn(t *testing.T) {
	w := newHarness(t, quirks{OpenHandshake: true})
	w.ok(errOf(w.connect(signin.Request{})))
	b := w.bridge()
	equal(w, "auth", b.dialled.Remote.Auth, server.AuthNone)
	w.fails(b.call(t.Context(), "echo"), "an administrator must reconnect")
	equal(w, "status", w.stored().Status, server.NeedsSignIn)
	w.connected(signin.Request{})
	equal(w, "first request", w.Requests("")[0].Path, "/.well-known/oauth-protected-resource/tools/echo")
	w.ok(b.call(t.Context(), "echo"))
}

func TestScopes(t *testing.T) {
	many := strings.Fields("admin read write billing")
	for name, c := range map[string]struct {
		quirks   quirks
		settings settings
		want     string
	}{
		"the administrator's":             {quirks{ChallengeScope: "read", ResourceScopes: many}, settings{Scopes: []string{"write"}}, "write"},
		"else the challenge's":            {quirks: quirks{ChallengeScope: "read other", ResourceScopes: many}, want: "read other"},
		"else the server's list":          {quirks: quirks{ResourceScopes: many[1:3], Scopes: many}, want: "read write"},
		"c: never the provider's list":    {quirks: quirks{Scopes: many}},
		"a: offline_access if listed":     {quirks: quirks{ChallengeScope: "read", Scopes: []string{"offline_access"}}, want: "read offline_access"},
		"b: and not if only the server's": {quirks: quirks{ResourceScopes: []string{"read", "offline_access"}, Scopes: many, Grantable: many}, want: "read"},
		"nor if switched off":             {quirks{ChallengeScope: "read", Scopes: []string{"offline_access"}}, settings{NoOfflineAccess: true}, "read"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHarness(t, c.quirks)
			w.connected(with(c.settings))
			equal(w, "scope", w.asked("/authorize", "scope"), c.want)
			equal(w, "scope is sent", w.Requests("/authorize")[0].Form.Has("scope"), c.want != "")
		})
	}
}
