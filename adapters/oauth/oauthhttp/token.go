package oauthhttp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/zitadel/oidc/v3/pkg/client"
	httphelper "github.com/zitadel/oidc/v3/pkg/http"
	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

const assertionLifetime = 5 * time.Minute

// form has the parameters of every request that a client signs. The library's
// own request types have no resource.
type form struct {
	GrantType  string `schema:"grant_type,omitempty"`
	Code       string `schema:"code,omitempty"`
	Verifier   string `schema:"code_verifier,omitempty"`
	Redirect   string `schema:"redirect_uri,omitempty"`
	DeviceCode string `schema:"device_code,omitempty"`
	Refresh    string `schema:"refresh_token,omitempty"`
	Scope      string `schema:"scope,omitempty"`
	Resource   string `schema:"resource,omitempty"`
	Audience   string `schema:"audience,omitempty"`
	Token      string `schema:"token,omitempty"`
	TokenKind  string `schema:"token_type_hint,omitempty"`

	ClientID      string `schema:"client_id,omitempty"`
	ClientSecret  string `schema:"client_secret,omitempty"`
	Assertion     string `schema:"client_assertion,omitempty"`
	AssertionType string `schema:"client_assertion_type,omitempty"`
}

// sign adds the client's proof to the form, or returns what adds it to the request.
func (x *exchange) sign(f *form, t oauth.GrantParams) (httphelper.RequestAuthorization, error) {
	c := t.Client
	x.hidden = append(x.hidden, c.Secret)
	switch c.Method {
	case oauth.SecretBasic:
		return httphelper.AuthorizeBasic(c.ID, c.Secret.Reveal()), nil
	case oauth.SecretPost:
		f.ClientSecret = c.Secret.Reveal()
	case oauth.PrivateKeyJWT:
		signer, err := client.NewSignerFromPrivateKeyByte([]byte(c.Key.Reveal()), c.KeyID)
		if err == nil {
			f.Assertion, err = client.SignedJWTProfileAssertion(c.ID, []string{cmp.Or(t.Issuer, t.TokenEndpoint)}, assertionLifetime, signer)
		}
		if err != nil {
			return nil, errors.New("the client's key must be an unencrypted RSA, P-256 or Ed25519 private key in PKCS #8 PEM; `openssl pkcs8 -topk8 -nocrypt` converts one")
		}
		f.AssertionType = oidc.ClientAssertionTypeJWTAssertion
		x.hidden = append(x.hidden, secret.New(f.Assertion))
	}
	f.ClientID = c.ID
	return nil, nil
}

func (p provider) Token(ctx context.Context, t oauth.GrantParams, proof oauth.TokenRequest) (oauth.Tokens, error) {
	f := form{
		GrantType: t.GrantType, Resource: t.Resource.Reveal(), Redirect: proof.Redirect, Code: proof.Code.Reveal(),
		Verifier: proof.Verifier.Reveal(), DeviceCode: proof.DeviceCode.Reveal(), Refresh: proof.Refresh.Reveal(),
	}
	switch {
	case t.GrantType == oauth.ClientCredentials: // needs no refresh token, even if it was given one
		f.Scope, f.Audience, f.Refresh = t.Scope(), t.Audience.Reveal(), ""
	case f.Refresh != "":
		f.GrantType = oauth.RefreshToken
	}
	x := p.exchange(proof.Code, proof.Verifier, proof.DeviceCode, proof.Refresh)
	x.endpoint = t.TokenEndpoint
	login, err := x.sign(&f, t)
	if err != nil {
		return oauth.Tokens{}, err
	}
	token, err := client.CallTokenEndpointWithAuthFn(ctx, f, login, x)
	if err != nil || token.AccessToken == "" {
		return oauth.Tokens{}, x.explain(errors.Join(err, errUnusable), "a token")
	}
	id, _ := token.Extra("id_token").(string)
	lifetime, _ := token.Extra("expires_in").(float64) // the library's Expiry takes none for zero
	if !server.IsHeaderValue(token.AccessToken + id) {
		return oauth.Tokens{}, malformed("a token that fits in a header")
	}
	return oauth.Tokens{
		Access: secret.New(token.AccessToken), Refresh: secret.New(token.RefreshToken), ID: secret.New(id),
		Lifetime: time.Duration(lifetime) * time.Second,
	}, nil
}

func (p provider) DeviceAuthorization(ctx context.Context, deviceEndpoint string, t oauth.GrantParams) (oauth.DeviceAuthorization, error) {
	f := form{ClientID: t.Client.ID, Scope: t.Scope(), Resource: t.Resource.Reveal(), Audience: t.Audience.Reveal()}
	x := p.exchange()
	login, err := x.sign(&f, t)
	if err != nil {
		return oauth.DeviceAuthorization{}, err
	}
	var (
		request *http.Request
		answer  oidc.DeviceAuthorizationResponse
	)
	if request, err = httphelper.FormRequest(ctx, deviceEndpoint, f, client.Encoder, login); err == nil {
		err = httphelper.HttpRequest(x.HttpClient(), request, &answer)
	}
	if err != nil || answer.DeviceCode == "" || answer.UserCode == "" {
		return oauth.DeviceAuthorization{}, x.explain(errors.Join(err, errUnusable), "a device code")
	}
	return oauth.DeviceAuthorization{
		Code: secret.New(answer.DeviceCode), UserCode: oauth.Scrub(answer.UserCode),
		Address: cmp.Or(answer.VerificationURIComplete, answer.VerificationURI), Lifetime: answer.ExpiresIn, Interval: answer.Interval,
	}, nil
}

func (p provider) Revoke(ctx context.Context, t oauth.GrantParams, token secret.Text, kind string) error {
	f := form{Token: token.Reveal(), TokenKind: kind}
	x := p.exchange(token)
	x.endpoint = t.RevocationEndpoint
	login, err := x.sign(&f, t)
	if err != nil {
		return err
	}
	return x.explain(client.CallRevokeEndpoint(ctx, f, login, x), "a confirmation")
}
