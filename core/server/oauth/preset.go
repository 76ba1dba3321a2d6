package oauth

import (
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Preset names a provider whose habits are known.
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

// The departures. Each is audited.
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
