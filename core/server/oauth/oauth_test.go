package oauth_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestOnlyTheBearerChallengeIsRead(t *testing.T) {
	full := oauth.Challenge{ResourceMetadata: secret.New("https://a.test/m?x=1,2"), Scopes: []string{"a", "b"}, InsufficientScope: true}
	read := oauth.Challenge{Scopes: []string{"read"}}
	for header, want := range map[string]oauth.Challenge{
		`Bearer error="insufficient_scope", scope="a b a", resource_metadata="https://a.test/m?x=1,2"`:     full,
		`bearer Resource_Metadata = "https://a.test/m?x=1,2" scope="a  b" error=insufficient_scope`:        full,
		`Basic realm="Bearer scope=x", Negotiate YWJj==, Bearer scope=read, DPoP error=insufficient_scope`: read,
		`Bearer error_description="a \"scope=x\", b", scope="read"`:                                        read,
		"Basic realm=x\nBearer scope=read":                                                                 read,
		"Bearer scope=\"read \x1b[2J\"":                                                                    read,
		`Bearer scope="unended`:                                                                            {},
		`DPoP scope=x`:                                                                                     {},
		`Bearer`:                                                                                           {},
	} {
		equal(t, header, oauth.ParseChallenge(strings.Split(header, "\n")), want)
	}
}

func FuzzAChallengeYieldsOnlyScopes(f *testing.F) {
	f.Add(`Bearer scope="a b", x=y, Basic realm="\"`)
	f.Fuzz(func(t *testing.T, header string) {
		if err := (oauth.Settings{Scopes: oauth.ParseChallenge([]string{header}).Scopes}).Check(); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAResourceMustCoverTheServerByWholeSegments(t *testing.T) {
	for resource, want := range map[string]bool{
		"https://a.test/api/mcp": true, "https://A.test:443/api/mcp/": true, "https://a.test/api": true, "https://a.test": true,
		"https://a.test/ap": false, "https://a.test/api/mcp/more": false, "https://a.test:444/api/mcp": false, "http://a.test/api/mcp": false,
		"https://a.test.b.test/api/mcp": false, "https://a.test@b.test/api/mcp": false, "https://a.test/api/mcp#x": false, "": false,
	} {
		err := oauth.Resource{ID: secret.New(resource)}.Check("https://a.test/api/mcp?key=1", oauth.Settings{})
		equal(t, resource, err == nil, want)
		equal(t, "a path is shown", strings.Contains(fmt.Sprint(err), "/api"), false)
	}
}

func TestWhichIssuersAreAccepted(t *testing.T) {
	const entra = "https://login.microsoftonline.com"
	for _, c := range []struct{ source, claimed, want string }{
		{"https://a.test/t1", "https://a.test/t1", "[]"},
		{"https://a.test/t1", "https://a.test", "[issuer_is_prefix]"},
		{"https://a.test", "https://a.test/", "[issuer_is_prefix]"},
		{entra + "/common/v2.0", entra + "/{tenantid}/v2.0", "[issuer_is_template]"},
		{"https://a.test/common/v2.0", "https://a.test/{tenantid}/v2.0", "refused"},
		{"https://a.test/t1", "https://a.test/t", "refused"},
		{"https://a.test/t1", "https://a.test/t2", "refused"},
		{"https://a.test", "https://a.test/t1", "refused"},
		{"https://a.test/t1", "https://b.test/t1", "refused"},
		{"https://a.test", "", "refused"},
	} {
		got := "refused"
		if d, err := oauth.AcceptMetadata(oauth.Resource{}, c.source, oauth.Metadata{Issuer: c.claimed}, oauth.Settings{}, nil); err == nil {
			got = fmt.Sprint(d.Deviations)
		}
		equal(t, c.source+" as "+c.claimed, got, c.want)
	}
}

func TestPresetsGoByTheIssuersHostAndYieldToSettings(t *testing.T) {
	for issuer, want := range map[string]oauth.Preset{
		"https://accounts.google.com/": oauth.Google, "https://login.microsoftonline.com/t/v2.0": oauth.Entra,
		"https://cognito-idp.eu-west-1.amazonaws.com/pool": oauth.Cognito, "https://acme.eu.auth0.com/": oauth.Auth0,
		"https://accounts.google.com.b.test": oauth.NoPreset, "https://notauth0.com": oauth.NoPreset,
	} {
		equal(t, issuer, oauth.Settings{}.WithPreset(issuer, secret.Text{}).Preset, want)
	}
	chosen := oauth.Settings{Resource: secret.New(oauth.ResourceAuto)}.WithPreset("https://login.microsoftonline.com/t", secret.Text{})
	equal(t, "resource", chosen.Resource.Reveal(), oauth.ResourceAuto)
	equal(t, "switched off", oauth.Settings{Preset: oauth.NoPreset}.WithPreset("https://accounts.google.com", secret.Text{}).Params, nil)
}

func TestEverySettingCountsAndIsKept(t *testing.T) {
	all := reflect.ValueOf(oauth.Settings{
		Preset: oauth.Auth0, Scopes: []string{"a"}, NoOfflineAccess: true, Resource: secret.New("r"), Audience: secret.New("a"),
		Params: map[string]string{"k": "v"}, Issuer: "i", AssumeS256: true, UseIDToken: true, Device: true, TokenEndpoint: "t",
		Client: oauth.Client{ID: "c"}, Redirect: "r", ClientMetadataURL: "u", ClientMetadata: secret.New("{}"),
	})
	for i := range all.NumField() {
		var one oauth.Settings
		reflect.ValueOf(&one).Elem().Field(i).Set(all.Field(i))
		name := all.Type().Field(i).Name
		equal(t, name+" counts", one.IsZero(), false)
		equal(t, name+" is set", one.Over(oauth.Settings{}), one)
		equal(t, name+" is kept", oauth.Settings{}.Over(one), one)
	}
}

func TestHowAClientAuthenticates(t *testing.T) {
	const basic, post, none = oauth.SecretBasic, oauth.SecretPost, oauth.Public
	for _, c := range []struct {
		listed                  []oauth.Method
		stated, own, registered oauth.Method
	}{
		{nil, "", basic, post},
		{[]oauth.Method{basic, post}, "", basic, post},
		{[]oauth.Method{basic}, "", basic, basic},
		{[]oauth.Method{post}, "", post, post},
		{[]oauth.Method{none}, "", post, post},
		{[]oauth.Method{basic, post}, basic, basic, basic},
		{[]oauth.Method{basic, post}, post, post, post},
	} {
		d, client := oauth.Discovery{Metadata: oauth.Metadata{AuthMethods: c.listed}}, oauth.Client{ID: "c", Secret: secret.New("s"), Method: c.stated}
		equal(t, fmt.Sprint(c), [2]oauth.Method{d.PrepareOwnClient(client).Method, d.PrepareRegisteredClient(client).Method}, [2]oauth.Method{c.own, c.registered})
	}
}

func TestOfflineAccessAsksForConsentExceptAtEntra(t *testing.T) {
	for preset, want := range map[oauth.Preset]string{oauth.NoPreset: "consent", oauth.Entra: ""} {
		d := oauth.Discovery{Settings: oauth.Settings{Preset: preset}}
		address, _ := d.Authorize(url.URL{Scheme: "https", Host: "a.test", RawQuery: "p=policy&state=theirs"}, oauth.GrantParams{Scopes: []string{"offline_access"}}, "r", secret.New("ours"))
		u, _ := url.Parse(address)
		equal(t, "prompt", u.Query().Get("prompt"), want)
		equal(t, "the endpoint's own parameter", u.Query().Get("p"), "policy")
		equal(t, "state", u.Query()["state"], []string{"ours"})
	}
}

func TestACallbackIsReadAsPeoplePasteIt(t *testing.T) {
	const clean = "http://127.0.0.1:18890/cb?code=a%2Bb&state=s&iss=https%3A%2F%2Fa.test"
	attempt := oauth.AuthorizationRequest{Redirect: "http://127.0.0.1:18890/cb", Issuer: "https://a.test", SendsIssuer: true}
	atLimit := clean + "&x=" + strings.Repeat("x", oauth.MaxCallbackLength-len(clean)-3)
	for _, pasted := range []string{clean, " " + clean + "\r\n", `"` + clean + `"`, "<" + clean + ">", clean[7:], clean[:30] + "\n  " + clean[30:], clean + "#_=_", atLimit} {
		callback, err := oauth.ParseCallback(secret.New(pasted))
		proof, refused := attempt.Redeem(callback, nil)
		if err := errors.Join(err, refused, attempt.CheckRedirect(callback)); err != nil {
			t.Errorf("%.80q: %v", pasted, err)
		}
		equal(t, "code", proof.Code.Reveal(), "a+b")
	}
	for _, pasted := range []string{"", "a+b", "http://127.0.0.1:18890/cb?code=a", "http://u@" + clean[7:], atLimit + "x"} {
		if _, err := oauth.ParseCallback(secret.New(pasted)); err == nil {
			t.Errorf("%.80q was accepted", pasted)
		}
	}
}

func TestWhenATokenIsDue(t *testing.T) {
	issued := time.Unix(1_800_000_000, 0)
	for lifetime, due := range map[time.Duration]time.Duration{time.Hour: 59 * time.Minute, 61 * time.Second: time.Second, time.Minute: 30 * time.Second} {
		g := oauth.Grant{}.With(oauth.Tokens{Access: secret.New("a"), Refresh: secret.New("r"), Lifetime: lifetime}, issued)
		equal(t, lifetime.String(), [2]bool{g.Due(issued.Add(due - 1)), g.Due(issued.Add(due))}, [2]bool{false, true})
	}
	id := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1800000300}`)) + ".sig"
	g := oauth.Grant{GrantParams: oauth.GrantParams{UseIDToken: true}}.With(oauth.Tokens{ID: secret.New(id), Lifetime: time.Hour}, issued)
	equal(t, "an ID token's own end", g.Expires, issued.Add(5*time.Minute))
}

func TestThePauseGrowsToALimit(t *testing.T) {
	var (
		g      oauth.Grant
		pauses []float64
		now    = time.Unix(1_800_000_000, 0)
	)
	for range 9 {
		g = g.Failed(errors.New("down"), now)
		pauses = append(pauses, g.Outage.RetryAt.Sub(now).Seconds())
	}
	equal(t, "pauses", pauses, []float64{0, 0, 1, 2, 4, 8, 16, 30, 30})
	equal(t, "paused after the clock was set back", g.BackingOff(now.Add(-time.Hour)), false)
	g = g.Failed(&oauth.ProviderError{Status: 429, RetryAfter: 24 * time.Hour}, now)
	equal(t, "longest pause on request", g.Outage.RetryAt.Sub(now), 2*time.Minute)
}

func TestAProvidersTextIsShortPlainAndWithoutOurSecrets(t *testing.T) {
	hidden := secret.New("a+b/c d")
	equal(t, "echoes", oauth.Scrub("a+b/c d,a%2Bb%2Fc+d", secret.New("a+b"), hidden, secret.Text{}), "[secret],[secret]")
	equal(t, "controls", oauth.Scrub("a\x1b[2J\r\nb\u202ec"), "a [2J b c")
	long := strings.Repeat("é", 300)
	equal(t, "at the limit", oauth.Scrub(long), long)
	equal(t, "past it", oauth.Scrub(long+"x"), long+"…")
	equal(t, "a secret across it", oauth.Scrub(long[:594]+hidden.Reveal(), hidden), long[:594]+"[se…")
}
