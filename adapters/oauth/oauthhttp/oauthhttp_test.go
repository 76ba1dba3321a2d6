package oauthhttp_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

func open(client *http.Client) ports.OAuthProvider {
	record := server.Record{Remote: &server.Remote{URL: secret.New("https://mcp.test/s/MARKERPATH/mcp")}}
	p, _ := oauthhttp.New(func(*server.Remote) (*http.Client, error) { return client, nil })(record)
	return p
}

// serveAnswer starts a server with one answer, in which {request} stands for what it was sent.
func serveAnswer(t *testing.T, status int, body string) (ports.OAuthProvider, *httptest.Server) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "{request}", r.Header.Get("Authorization")+" "+string(sent)))
	}))
	t.Cleanup(s.Close)
	return open(s.Client()), s
}

func TestTokenAnswersAsProvidersSendThem(t *testing.T) {
	padded := func(size int) string {
		const start = `{"access_token":"a"}`
		return start + strings.Repeat(" ", size-len(start))
	}
	for body, want := range map[string]time.Duration{
		`{"access_token":"a","expires_in":3599}`:                 3599 * time.Second,
		`{"access_token":"a","expires_in":"3599"}`:               3599 * time.Second,
		`{"access_token":"a","expires_in":3599.5}`:               3599 * time.Second,
		`{"access_token":"a","expires_in":1e30}`:                 10 * 365 * 24 * time.Hour,
		`{"access_token":"a","expires_in":-1,"scope":["a","b"]}`: 0,
		"\uFEFF" + `{"access_token":"a","expires_in":null}`:      0,
		padded(1 << 20): 0,
	} {
		p, s := serveAnswer(t, 200, body)
		got, err := p.Token(t.Context(), oauth.GrantParams{TokenEndpoint: s.URL}, oauth.TokenRequest{})
		if diff := cmp.Diff(oauth.Tokens{Access: secret.New("a"), Lifetime: want}, got); err != nil || diff != "" {
			t.Errorf("%.60q: %v\n%s", body, err, diff)
		}
	}
	for _, body := range []string{padded(1<<20 + 1), `{}`, `null`, `{"access_token":"a\r\nX: y"}`, `{"access_token":["MARKER"]}`, `token=MARKER`, `access_token=MARKER%0D%0AX`} {
		p, s := serveAnswer(t, 200, body)
		_, err := p.Token(t.Context(), oauth.GrantParams{TokenEndpoint: s.URL}, oauth.TokenRequest{})
		if oauth.AsProviderError(err) == nil || strings.Contains(err.Error(), "MARKER") {
			t.Errorf("%.60q: %v", body, err)
		}
	}
}

func TestAMemberOfTheWrongTypeDoesNotLoseARotatedToken(t *testing.T) {
	p, s := serveAnswer(t, 200, `{"access_token":"a","refresh_token":"r","state":5,"token_type":1,"id_token":false,"scope":{"user":"x"}}`)
	got, err := p.Token(t.Context(), oauth.GrantParams{TokenEndpoint: s.URL}, oauth.TokenRequest{})
	if diff := cmp.Diff(oauth.Tokens{Access: secret.New("a"), Refresh: secret.New("r")}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestAnswersMayBeForms(t *testing.T) {
	p, s := serveAnswer(t, 200, "access_token=a%2Bb&scope=x%2Cy&token_type=bearer&expires_in=60&refresh_token=r&odd=%zz\n")
	for _, request := range []oauth.TokenRequest{{Code: secret.New("code")}, {Refresh: secret.New("earlier")}} {
		got, err := p.Token(t.Context(), oauth.GrantParams{TokenEndpoint: s.URL}, request)
		if diff := cmp.Diff(oauth.Tokens{Access: secret.New("a+b"), Refresh: secret.New("r"), Lifetime: time.Minute}, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
	p, s = serveAnswer(t, 200, "device_code=d&user_code=AB-12&verification_uri=https%3A%2F%2Fa.test&expires_in=900&interval=5")
	got, err := p.DeviceAuthorization(t.Context(), s.URL, oauth.GrantParams{})
	if diff := cmp.Diff(oauth.DeviceAuthorization{Code: secret.New("d"), UserCode: "AB-12", Address: "https://a.test", Lifetime: 900, Interval: 5}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestAMemberOfTheWrongTypeDoesNotSpoilADocument(t *testing.T) {
	p, s := serveAnswer(t, 200, `{"resource":"r","authorization_servers":"https://a.test","issuer":"i","registration_endpoint":false,
		"code_challenge_methods_supported":"S256","grant_types_supported":["a",7],"token_endpoint_auth_methods_supported":null,
		"authorization_response_iss_parameter_supported":"true","client_id":12345678901234567890,"client_secret":false}`)
	resource, resourceErr := p.Resource(t.Context(), s.URL)
	metadata, metadataErr := p.Metadata(t.Context(), s.URL)
	client, err := p.Register(t.Context(), s.URL, oauth.Registration{})
	diff := cmp.Diff([]string{"https://a.test"}, resource.Issuers) + cmp.Diff("12345678901234567890", client.ID) +
		cmp.Diff(oauth.Metadata{Issuer: "i", ChallengeMethods: []string{"S256"}, GrantTypes: []string{"a"}, SendsIssuer: true}, metadata)
	if diff != "" {
		t.Errorf("%v\n%s", errors.Join(resourceErr, metadataErr, err), diff)
	}
}

func TestScopesMayBeListedInOneString(t *testing.T) {
	p, s := serveAnswer(t, 200, `{"resource":"r","issuer":"i","scopes_supported":"a b"}`)
	resource, resourceErr := p.Resource(t.Context(), s.URL)
	metadata, err := p.Metadata(t.Context(), s.URL)
	if diff := cmp.Diff([][]string{{"a", "b"}, {"a", "b"}}, [][]string{resource.Scopes, metadata.Scopes}); diff != "" {
		t.Errorf("%v\n%s", errors.Join(resourceErr, err), diff)
	}
}

func TestAnErrorKeepsTheProvidersStatusCodeAndDescription(t *testing.T) {
	for body, want := range map[string]oauth.ProviderError{
		`{"error":"invalid_grant","error_description":"spent"}`: {Status: 400, Code: "invalid_grant", Description: "spent"},
		`{"ok":false,"error":"invalid_refresh_token"}`:          {Status: 200, Code: "invalid_refresh_token"},
		`{"error_code":"refresh_token_not_found"}`:              {Status: 400, Description: "refresh_token_not_found"},
		`{"error":{"code":7},"message":"no"}`:                   {Status: 422, Description: "no"},
		"error=bad_refresh_token&error_description=It+is+spent": {Status: 200, Code: "bad_refresh_token", Description: "It is spent"},
		"error=invalid_grant":                                   {Status: 400, Code: "invalid_grant"},
		"Forbidden\n":                                           {Status: 403, Description: "Forbidden"},
		"<html>down</html>":                                     {Status: 503},
	} {
		p, s := serveAnswer(t, want.Status, body)
		_, err := p.Token(t.Context(), oauth.GrantParams{TokenEndpoint: s.URL}, oauth.TokenRequest{})
		if diff := cmp.Diff(&want, oauth.AsProviderError(err)); diff != "" {
			t.Errorf("%s:\n%s", body, diff)
		}
	}
}

func TestAnEchoOfTheRequestShowsNoSecret(t *testing.T) {
	marker := func(name string) secret.Text { return secret.New("MARKER+" + name + "/=") }
	for _, method := range []oauth.Method{oauth.SecretBasic, oauth.SecretPost} {
		p, s := serveAnswer(t, 400, `{"error":"invalid_request","error_description":"{request}"}`)
		params := oauth.GrantParams{
			TokenEndpoint: s.URL, RevocationEndpoint: s.URL, Resource: secret.New("https://mcp.test/s/MARKERPATH/mcp"),
			Client: oauth.Client{ID: "abcde", Secret: marker("client"), Method: method},
		}
		_, token := p.Token(t.Context(), params, oauth.TokenRequest{Code: marker("code"), Verifier: marker("v"), Refresh: marker("r"), DeviceCode: marker("d")})
		_, device := p.DeviceAuthorization(t.Context(), s.URL, params)
		for _, err := range []error{token, device, p.Revoke(t.Context(), params, marker("token"), "access_token")} {
			const markerInBase64 = "TUFSS0VS"
			if text := fmt.Sprint(err); !strings.Contains(text, "[secret]") || strings.Contains(text, "MARKER") || strings.Contains(text, markerInBase64) {
				t.Errorf("%s: %s", method, text)
			}
		}
	}
}

func TestAnUnreachableAddressIsNamedOnlyByItsHost(t *testing.T) {
	p, s := serveAnswer(t, 200, "")
	s.Close()
	_, err := p.Resource(t.Context(), s.URL+"/.well-known/x/KEY")
	if text := fmt.Sprint(err); oauth.AsProviderError(err) != nil || strings.Contains(text, "KEY") || !strings.Contains(text, "127.0.0.1") {
		t.Error(text)
	}
}

func TestAPageThatAnswersEveryAddressIsNoMetadata(t *testing.T) {
	for _, body := range []string{"<html>app</html>", `{"status":"ok"}`} {
		p, s := serveAnswer(t, 200, body)
		_, resource := p.Resource(t.Context(), s.URL)
		_, metadata := p.Metadata(t.Context(), s.URL)
		_, client := p.Register(t.Context(), s.URL, oauth.Registration{})
		if oauth.AsProviderError(resource) == nil || oauth.AsProviderError(metadata) == nil || oauth.AsProviderError(client) == nil {
			t.Errorf("%s: %v", body, errors.Join(resource, metadata, client))
		}
	}
}

type silentTransport struct{}

func (silentTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestARequestTimesOutAfterThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := open(&http.Client{Transport: silentTransport{}}).Token(t.Context(), oauth.GrantParams{TokenEndpoint: "https://as.test/token"}, oauth.TokenRequest{})
		if took := time.Since(start); took != 30*time.Second || fmt.Sprint(err) != "as.test did not answer in time" {
			t.Errorf("after %v: %v", took, err)
		}
	})
}
