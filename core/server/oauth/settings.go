// Package oauth holds the types and rules of an OAuth client for MCP servers:
// where metadata lives, which of it to believe, what to ask for, and when a
// token is due. Where a provider bends the standards, a rule gives way only in
// a named [Deviation].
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
	// TokenEndpoint stands in for discovery in the client-credentials grant.
	TokenEndpoint string `json:"token_endpoint,omitzero"`

	// Client is the administrator's own.
	Client Client `json:"client,omitzero"`
	// Redirect is the loopback address that the client is registered with, if it is held to one.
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
			return nil, errors.New("write --authorize-param as NAME=VALUE")
		}
		params[name] = value
	}
	return params, nil
}

// IsZero reports whether nothing is set.
func (s Settings) IsZero() bool { return !s.ImplySignIn() && s.Redirect == "" }

// ImplySignIn reports whether something is set that only makes sense with OAuth.
// A redirect is no such sign, since entries name a port just in case.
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

// Check returns an error for a setting that cannot be meant.
func (s Settings) Check() error {
	if !slices.Contains([]Preset{"", NoPreset, Google, Entra, Cognito, Auth0}, s.Preset) {
		return errors.New("unknown --provider: choose google, entra, cognito, auth0 or none")
	}
	if len(s.Scopes) > maxScopes || slices.ContainsFunc(s.Scopes, badScope) {
		return fmt.Errorf("invalid --scope: give at most %d, each in printable ASCII without quotes or backslashes", maxScopes)
	}
	for _, name := range []string{"response_type", "response_mode", "client_id", "client_secret", "redirect_uri", "state", "code_challenge", "code_challenge_method", "scope", "resource"} {
		if _, set := s.Params[name]; set {
			return fmt.Errorf("--authorize-param cannot set %s, which is part of the sign-in itself (--scope, --resource and --client-id set those)", name)
		}
	}
	for flag, address := range map[string]string{"--issuer": s.Issuer, "--token-endpoint": s.TokenEndpoint} {
		if _, err := ParseEndpoint(address); address != "" && err != nil {
			return fmt.Errorf("%s %w", flag, err)
		}
	}
	if _, err := ParseRedirect(s.Redirect); s.Redirect != "" && err != nil {
		return fmt.Errorf("--redirect-uri %w", err)
	}
	if s.ClientMetadataURL != "" {
		if u, err := url.Parse(s.ClientMetadataURL); err != nil || u.Scheme != "https" || strings.Trim(u.Path, "/") == "" {
			return errors.New("the client metadata URL must be https and have a path")
		}
	}
	return s.Client.check()
}

func either(first, second secret.Text) secret.Text {
	if first.IsZero() {
		return second
	}
	return first
}
