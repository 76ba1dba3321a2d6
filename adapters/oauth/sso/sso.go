// Package sso signs people in to the gateway through an OpenID Connect provider,
// with the authorization code flow, PKCE and a nonce.
//
// It keeps none of the provider's tokens, so it does not hear when the provider
// ends a session or an account.
package sso

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/client/rp"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"golang.org/x/oauth2"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	timeout = 20 * time.Second
	// discoveryLifetime keeps strangers from making the gateway ask the provider at will.
	discoveryLifetime = 5 * time.Minute
	// clockSkew is how far ahead the provider's clock may be. It also counts
	// against an ID token's lifetime, which some providers keep to a minute.
	clockSkew = 20 * time.Second
)

// Provider is a [ports.SingleSignOn]. It asks nothing before the first sign-in.
type Provider struct {
	Settings config.SSO
	// Client is the guarded client for the issuer.
	Client *http.Client
	// Secret returns the client secret, which is empty for a public client.
	Secret func(context.Context) (secret.Text, error)

	mu         sync.Mutex
	found      rp.RelyingParty
	discovered time.Time
}

// party is the discovered provider with one sign-in's redirect and secret.
type party struct {
	rp.RelyingParty
	config *oauth2.Config
}

func (p party) OAuthConfig() *oauth2.Config { return p.config }

type nonceKey struct{}

func (p *Provider) party(ctx context.Context, redirect string) (party, error) {
	p.mu.Lock()
	found, fresh := p.found, time.Since(p.discovered) < discoveryLifetime
	p.mu.Unlock()
	if !fresh {
		nonce := rp.WithNonce(func(ctx context.Context) string { return fmt.Sprint(ctx.Value(nonceKey{})) })
		var err error
		found, err = rp.NewRelyingPartyOIDC(ctx, p.Settings.Issuer, p.Settings.ClientID, "", "", nil,
			rp.WithHTTPClient(p.Client), rp.WithSigningAlgsFromDiscovery(), rp.WithVerifierOpts(nonce, rp.WithIssuedAtOffset(clockSkew)))
		if err != nil {
			return party{}, fmt.Errorf("discover the provider (check issuer under [gateway.sso]): %s", oauth.Scrub(err.Error()))
		}
		p.mu.Lock()
		p.found, p.discovered = found, time.Now()
		p.mu.Unlock()
	}
	endpoint := found.OAuthConfig().Endpoint
	return party{found, &oauth2.Config{ClientID: p.Settings.ClientID, RedirectURL: redirect, Scopes: p.Settings.Scopes, Endpoint: endpoint}}, nil
}

func derive(seed secret.Text, purpose string) string {
	sum := sha256.Sum256([]byte(purpose + " " + seed.Reveal()))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Start returns the address to send the browser to.
func (p *Provider) Start(ctx context.Context, redirect string, seed secret.Text) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	party, err := p.party(ctx, redirect)
	if err != nil {
		return "", err
	}
	if _, err := address.Parse(party.config.Endpoint.AuthURL); err != nil {
		return "", fmt.Errorf("the provider's authorization endpoint: %w", err)
	}
	challenge := oidc.NewSHACodeChallenge(derive(seed, "verifier"))
	return rp.AuthURL(derive(seed, "state"), party, rp.WithCodeChallenge(challenge), rp.AuthURLOpt(rp.WithURLParam("nonce", derive(seed, "nonce")))), nil
}

// Finish redeems the provider's answer and returns its claims about the person.
func (p *Provider) Finish(ctx context.Context, redirect string, seed secret.Text, answer url.Values) (rawjson.Value, error) {
	switch {
	case seed.IsZero() || subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(derive(seed, "state"))) != 1:
		return nil, errors.New("this sign-in did not start in this browser, or took too long: start it again")
	case answer.Has("iss") && answer.Get("iss") != p.Settings.Issuer:
		return nil, errors.New("the answer names another issuer than the one under [gateway.sso]")
	case answer.Has("error"):
		return nil, fmt.Errorf("the provider refused: %s", oauth.Scrub(answer.Get("error")+" "+answer.Get("error_description")))
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, nonceKey{}, derive(seed, "nonce")), timeout)
	defer cancel()
	party, err := p.party(ctx, redirect)
	if err != nil {
		return nil, err
	}
	clientSecret, err := p.Secret(ctx)
	if err != nil {
		return nil, err
	}
	if party.config.ClientSecret = clientSecret.Reveal(); clientSecret.IsZero() {
		party.config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	code, verifier := answer.Get("code"), derive(seed, "verifier")
	tokens, err := rp.CodeExchange[*oidc.IDTokenClaims](ctx, code, party, rp.WithCodeVerifier(verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its body may repeat the request, in any encoding
		err = fmt.Errorf("%s %s; check client_id, and the secret from `toolgate user sso-secret`", refusal.Response.Status, refusal.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("redeem the provider's code: %s", oauth.Scrub(err.Error(), clientSecret, secret.New(code), secret.New(verifier)))
	}
	return p.claims(ctx, party, tokens)
}

// claims adds the userinfo to an ID token that lacks the name or the roles, or
// does not say whether they are verified. If that fails, so does the sign-in: it
// must not pass for having no role.
func (p *Provider) claims(ctx context.Context, party party, tokens *oidc.Tokens[*oidc.IDTokenClaims]) (rawjson.Value, error) {
	claims, contacts := tokens.IDTokenClaims.Claims, []string{"email", "phone_number"}
	has := func(name string) bool {
		if slices.Contains(contacts, name) && claims[name+"_verified"] == nil {
			return false
		}
		outer, _, _ := strings.Cut(name, ".")
		return claims[name] != nil || claims[outer] != nil
	}
	if party.UserinfoEndpoint() != "" && (!has(p.Settings.NameClaim) || !has(p.Settings.RoleClaim)) {
		info, err := rp.Userinfo[*oidc.UserInfo](ctx, tokens.AccessToken, tokens.Type(), tokens.IDTokenClaims.Subject, party)
		if err != nil {
			return nil, fmt.Errorf("ask the provider who signed in: %s", oauth.Scrub(err.Error(), secret.New(tokens.AccessToken)))
		}
		for _, name := range contacts { // an address and the word on it must come from the same answer
			other := claims
			if has(name) || info.Claims[name] == nil {
				other = info.Claims
			}
			delete(other, name)
			delete(other, name+"_verified")
		}
		maps.Copy(info.Claims, claims)
		claims = info.Claims
	}
	return json.Marshal(claims)
}
