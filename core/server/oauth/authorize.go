package oauth

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

// CallbackPath is where providers send the browser back to.
const CallbackPath = "/oauth/mcp/callback"

// MaxCallbackLength bounds an address that comes back from a browser.
const MaxCallbackLength = 32 << 10

// AuthorizationRequest is what must be remembered while a browser is at the provider.
type AuthorizationRequest struct {
	Verifier    secret.Text `json:"verifier"`
	Redirect    string      `json:"redirect"`
	Issuer      string      `json:"issuer"`
	SendsIssuer bool        `json:"sends_issuer"`
}

// Random returns 32 random bytes as text, for a state or a verifier.
func Random() secret.Text {
	var random [32]byte
	_, _ = rand.Read(random[:]) // never fails
	return secret.New(base64.RawURLEncoding.EncodeToString(random[:]))
}

// Authorize returns the address for the browser, and what to remember of it.
func (d Discovery) Authorize(endpoint url.URL, t GrantParams, redirect string, state secret.Text) (string, AuthorizationRequest) {
	attempt := AuthorizationRequest{Verifier: Random(), Redirect: redirect, Issuer: t.Issuer, SendsIssuer: d.Metadata.SendsIssuer}
	challenge := sha256.Sum256([]byte(attempt.Verifier.Reveal()))
	query := endpoint.Query()
	set := func(name, value string) {
		if query.Del(name); value != "" {
			query.Set(name, value)
		}
	}
	// OpenID providers ignore offline_access without this. Entra ID does not,
	// and would ask for an administrator's consent each time.
	if slices.Contains(t.Scopes, offlineAccess) && d.Settings.Preset != Entra {
		set("prompt", "consent")
	}
	if !t.Audience.IsZero() {
		set("audience", t.Audience.Reveal())
	}
	for name, value := range d.Settings.Params {
		set(name, value)
	}
	set("response_type", "code")
	set("client_id", t.Client.ID)
	set("redirect_uri", redirect)
	set("state", state.Reveal())
	set("code_challenge", base64.RawURLEncoding.EncodeToString(challenge[:]))
	set("code_challenge_method", "S256")
	set("scope", t.Scope())
	set("resource", t.Resource.Reveal())
	endpoint.RawQuery, endpoint.Fragment = query.Encode(), ""
	return endpoint.String(), attempt
}

// RevealsPath reports whether an authorization address names a resource or an
// audience with a query or an unusual path, which may be a credential.
func RevealsPath(address string) bool {
	revealing := func(resource string) bool {
		u, err := url.Parse(resource)
		return err != nil || u.RawQuery != "" || slices.ContainsFunc(strings.Split(u.Path, "/"), func(segment string) bool {
			return !slices.Contains([]string{"", "mcp", "sse", "api", "v1", "v2"}, segment)
		})
	}
	u, err := url.Parse(address)
	return err != nil || revealing(u.Query().Get("resource")) || revealing(u.Query().Get("audience"))
}

// Callback is the address that a provider sent a browser to.
type Callback struct {
	State    secret.Text
	redirect string // the origin and path that the browser came back to
	query    url.Values
}

// ParseCallback reads an address as a browser asked for it or a person pasted
// it: in quotes, broken over lines, or without the scheme that browsers hide.
func ParseCallback(address secret.Text) (Callback, error) {
	if len(address.Reveal()) > MaxCallbackLength {
		return Callback{}, fmt.Errorf("the address is longer than %d KiB", MaxCallbackLength>>10)
	}
	text := strings.Trim(strings.Join(strings.Fields(address.Reveal()), ""), "\"'<>")
	if before, _, _ := strings.Cut(text, "?"); !strings.Contains(before, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.User != nil || u.Query().Get("state") == "" {
		return Callback{}, errors.New("that is not the address of a sign-in's answer: copy all of it from the browser's address bar, once the provider has sent you on")
	}
	query := u.Query()
	for _, name := range []string{"state", "code", "iss", "error"} {
		if len(query[name]) > 1 {
			return Callback{}, fmt.Errorf("the address has more than one %s: paste it once only", name)
		}
	}
	return Callback{State: secret.New(query.Get("state")), redirect: Origin(text) + cmp.Or(u.EscapedPath(), "/"), query: query}, nil
}

// CheckRedirect returns an error unless the callback came to the redirect's own
// scheme, host, port and path.
func (a AuthorizationRequest) CheckRedirect(c Callback) error {
	if u, err := url.Parse(a.Redirect); err != nil || c.redirect != Origin(a.Redirect)+cmp.Or(u.EscapedPath(), "/") {
		return fmt.Errorf("the address must start with %s: copy it from the browser's address bar, once the provider has sent you on", a.Redirect)
	}
	return nil
}

// Redeem returns what to ask for tokens with, or the provider's [*ProviderError].
// Nothing is taken from a callback that is not the right issuer's (RFC 9207).
func (a AuthorizationRequest) Redeem(c Callback, hidden []secret.Text) (TokenRequest, error) {
	code := secret.New(c.query.Get("code"))
	hidden = append(slices.Clip(hidden), code, c.State)
	switch {
	case c.query.Has("iss") && c.query.Get("iss") != a.Issuer:
		return TokenRequest{}, fmt.Errorf("the answer names another issuer than %q, where the sign-in began, so it was not used", Scrub(a.Issuer, hidden...))
	case !c.query.Has("iss") && a.SendsIssuer:
		return TokenRequest{}, errors.New("the answer names no issuer although the provider says that it always does, so it was not used")
	case c.query.Has("error"):
		return TokenRequest{}, &ProviderError{Code: Scrub(c.query.Get("error"), hidden...), Description: Scrub(c.query.Get("error_description"), hidden...)}
	case code.IsZero():
		return TokenRequest{}, errors.New("the answer has no code")
	}
	return TokenRequest{Code: code, Verifier: a.Verifier, Redirect: a.Redirect}, nil
}
