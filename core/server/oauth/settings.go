// Package oauth holds the types and rules of an OAuth client for MCP servers:
// where metadata is published, which of it to accept, what to ask for, and when
// to renew a token. Where a provider departs from the standards, each relaxed
// rule is a named [Deviation].
//
// It does not cover DPoP, mutual TLS or enterprise-managed authorization.
package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The values of [Settings.Resource] that are not themselves a resource.
const (
	ResourceAuto = "auto"
	ResourceOmit = "omit"
)

// Settings are an administrator's choices for one server. The zero value
// follows the standards.
type Settings struct {
	// Preset is empty to go by the issuer's host.
	Preset Preset   `json:"preset,omitzero"`
	Scopes []string `json:"scopes,omitempty"`
	// NoOfflineAccess keeps offline_access from being added to the scopes.
	NoOfflineAccess bool `json:"no_offline_access,omitzero"`
	// Resource is ResourceAuto, ResourceOmit or the value to send.
	Resource secret.Text       `json:"resource,omitzero"`
	Audience secret.Text       `json:"audience,omitzero"`
	Params   map[string]string `json:"params,omitempty"` // for the authorization request
	// Issuer is the only issuer to accept, and the first place to look for metadata.
	Issuer     string `json:"issuer,omitzero"`
	AssumeS256 bool   `json:"assume_s256,omitzero"`
	// UseIDToken shows the server the ID token instead of the access token.
	UseIDToken bool `json:"use_id_token,omitzero"`
	// Device signs in with a code that is typed on another device.
	Device bool `json:"device,omitzero"`
	// TokenEndpoint replaces discovery in the client-credentials grant.
	TokenEndpoint string `json:"token_endpoint,omitzero"`

	// Client is the administrator's own.
	Client Client `json:"client,omitzero"`
	// Redirect is the loopback address that the client is registered with, if the provider requires a fixed one.
	Redirect string `json:"redirect_uri,omitzero"`
	// ClientMetadataURL is where a Client ID Metadata Document is published.
	ClientMetadataURL string `json:"client_metadata_url,omitzero"`
	// ClientMetadata is a JSON object whose members go into a registration.
	ClientMetadata secret.Text `json:"client_metadata,omitzero"`
}

// ParseParams reads [Settings.Params] from NAME=VALUE pairs.
func ParseParams(pairs []string) (map[string]string, error) {
	params := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, invalid("authorize_param", "an authorization parameter has no name", "give NAME=VALUE")
		}
		params[name] = value
	}
	return params, nil
}

// IsZero reports whether nothing is set.
func (s Settings) IsZero() bool { return !s.ImplySignIn() && s.Redirect == "" }

// ImplySignIn reports whether something is set that only makes sense with OAuth.
// A redirect does not count, since clients' entries often name a port just in case.
func (s Settings) ImplySignIn() bool {
	texts := string(s.Preset) + s.Resource.Reveal() + s.Audience.Reveal() + s.Issuer + s.TokenEndpoint + s.ClientMetadataURL + s.ClientMetadata.Reveal()
	switches := s.NoOfflineAccess || s.AssumeS256 || s.UseIDToken || s.Device
	return texts != "" || switches || len(s.Scopes)+len(s.Params) > 0 || !s.Client.IsZero()
}

// Over returns base, changed by whatever s sets.
func (s Settings) Over(base Settings) Settings {
	params := map[string]string{}
	maps.Copy(params, base.Params)
	maps.Copy(params, s.Params)
	if len(s.Scopes) == 0 {
		s.Scopes = base.Scopes
	}
	return Settings{
		Preset:            cmp.Or(s.Preset, base.Preset),
		Scopes:            s.Scopes,
		NoOfflineAccess:   s.NoOfflineAccess || base.NoOfflineAccess,
		Resource:          either(s.Resource, base.Resource),
		Audience:          either(s.Audience, base.Audience),
		Params:            params,
		Issuer:            cmp.Or(s.Issuer, base.Issuer),
		AssumeS256:        s.AssumeS256 || base.AssumeS256,
		UseIDToken:        s.UseIDToken || base.UseIDToken,
		Device:            s.Device || base.Device,
		TokenEndpoint:     cmp.Or(s.TokenEndpoint, base.TokenEndpoint),
		Client:            s.Client.over(base.Client),
		Redirect:          cmp.Or(s.Redirect, base.Redirect),
		ClientMetadataURL: cmp.Or(s.ClientMetadataURL, base.ClientMetadataURL),
		ClientMetadata:    either(s.ClientMetadata, base.ClientMetadata),
	}
}

// Check returns an error that names the first invalid setting.
func (s Settings) Check() error {
	if !slices.Contains([]Preset{"", NoPreset, Google, Entra, Cognito, Auth0}, s.Preset) {
		return invalid("provider", "unknown provider", "choose google, entra, cognito, auth0 or none")
	}
	if len(s.Scopes) > maxScopes || slices.ContainsFunc(s.Scopes, badScope) {
		return invalid("scope", fmt.Sprintf("there may be %d scopes, each in printable ASCII without quotes or backslashes", maxScopes), "correct them")
	}
	for _, name := range []string{"response_type", "response_mode", "client_id", "client_secret", "redirect_uri", "state", "code_challenge", "code_challenge_method", "scope", "resource"} {
		if _, set := s.Params[name]; set {
			return invalid("authorize_param", name+" is part of the sign-in itself (the scope, the resource and the client id have settings of their own)", "do not set it")
		}
	}
	for option, address := range map[string]string{"issuer": s.Issuer, "token_endpoint": s.TokenEndpoint} {
		if _, err := ParseEndpoint(address); address != "" && err != nil {
			return invalid(option, fmt.Sprintf("the %s %v", strings.ReplaceAll(option, "_", " "), err), "give another")
		}
	}
	if _, err := ParseRedirect(s.Redirect); s.Redirect != "" && err != nil {
		return invalid("redirect_uri", "the redirect URI "+err.Error(), "give another")
	}
	if s.ClientMetadataURL != "" {
		if u, err := url.Parse(s.ClientMetadataURL); err != nil || u.Scheme != "https" || strings.Trim(u.Path, "/") == "" {
			return errors.New("the client metadata URL must be https and have a path")
		}
	}
	return s.Client.check()
}

// invalid returns the problem of a wrong setting, with advice on the option that sets it.
func invalid(option, message, advice string) error {
	return problem.New(problem.Invalid, "%s", message).With(problem.Advise(advice).Set(option, ""))
}

func either(first, second secret.Text) secret.Text {
	if first.IsZero() {
		return second
	}
	return first
}

// Preset names a provider whose deviations from the standards are known.
type Preset string

// The presets.
const (
	NoPreset Preset = "none"
	Google   Preset = "google"
	Entra    Preset = "entra"
	Cognito  Preset = "cognito"
	Auth0    Preset = "auth0"
)

// Deviation names a strict rule that a sign-in did not follow.
type Deviation string

// The deviations. Each is audited.
const (
	IssuerIsPrefix   Deviation = "issuer_is_prefix"
	IssuerIsTemplate Deviation = "issuer_is_template"
	IssuerPinned     Deviation = "issuer_pinned"
	S256Assumed      Deviation = "s256_assumed"
	ResourceOmitted  Deviation = "resource_omitted"
	ResourceReplaced Deviation = "resource_replaced"
	EndpointsGuessed Deviation = "default_endpoints"
	EndpointGiven    Deviation = "token_endpoint_given"
	AudienceAdded    Deviation = "audience_added"
	ParamsAdded      Deviation = "authorize_params_added"
	IDTokenAsBearer  Deviation = "id_token_as_bearer"
)

// WithPreset fills in what the issuer's preset knows and the administrator left open.
// The resource is the one that the server published.
func (s Settings) WithPreset(issuer string, resource secret.Text) Settings {
	if s.Preset == "" {
		s.Preset = presetOf(issuer)
	}
	var known Settings
	switch s.Preset {
	case Google: // gives a refresh token only when asked like this
		known.Params = map[string]string{"access_type": "offline", "prompt": "consent"}
	case Entra:
		known.AssumeS256, known.Resource = true, secret.New(ResourceOmit)
	case Cognito:
		known.AssumeS256 = true
	case Auth0: // ignores resource, and without an audience issues a token for no API
		known.Audience = resource
	}
	return s.Over(known)
}

func presetOf(issuer string) Preset {
	u, err := url.Parse(issuer)
	if err != nil {
		return NoPreset
	}
	host := strings.ToLower(u.Hostname())
	switch {
	case host == "accounts.google.com":
		return Google
	case host == "login.microsoftonline.com", host == "login.microsoftonline.us", strings.HasSuffix(host, ".ciamlogin.com"):
		return Entra
	case strings.HasPrefix(host, "cognito-idp.") && strings.HasSuffix(host, ".amazonaws.com"):
		return Cognito
	case strings.HasSuffix(host, ".auth0.com"):
		return Auth0
	}
	return NoPreset
}
