package oauth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Resource is what a server publishes about itself (RFC 9728).
type Resource struct {
	ID      secret.Text `json:"resource"` // most often the server's URL
	Issuers []string    `json:"authorization_servers"`
	Scopes  []string    `json:"scopes_supported"`
}

// Metadata is what an authorization server publishes about itself (RFC 8414).
type Metadata struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	RegistrationEndpoint  string   `json:"registration_endpoint"`
	RevocationEndpoint    string   `json:"revocation_endpoint"`
	DeviceEndpoint        string   `json:"device_authorization_endpoint"`
	Scopes                []string `json:"scopes_supported"`
	GrantTypes            []string `json:"grant_types_supported"`
	AuthMethods           []Method `json:"token_endpoint_auth_methods_supported"`
	// ChallengeMethods is nil if the member is absent.
	ChallengeMethods []string `json:"code_challenge_methods_supported"`
	SendsIssuer      bool     `json:"authorization_response_iss_parameter_supported"`
	ReadsClientURLs  bool     `json:"client_id_metadata_document_supported"`
}

// Discovery is what has been learnt about a server's sign-in, and believed.
type Discovery struct {
	Resource Resource
	// Source is the issuer whose well-known address gave the metadata. Clients
	// are bound to it, because a document can claim to be from anyone.
	Source     string
	Metadata   Metadata
	Settings   Settings // with the preset filled in
	Departures []Deviation
}

// ImpliedResource stands in for a server that publishes nothing, as those of
// 2025-03-26 do not.
func ImpliedResource(serverURL string) Resource {
	return Resource{ID: secret.New(Origin(serverURL) + pathOf(serverURL))}
}

// Check returns an error unless the metadata is about this server, or about the
// very resource that the administrator named.
func (r Resource) Check(serverURL string, s Settings) error {
	id := r.ID.Reveal()
	switch named := s.Resource.Reveal(); {
	case covers(id, serverURL) && !strings.Contains(id, "#"):
		return nil
	case named != "" && named != ResourceAuto && (id == named || id == ""):
		return nil
	case id == "":
		return errors.New("the server's metadata does not say which resource it is about; if you trust it, give the server's URL with --resource")
	}
	other := "another path on this host"
	if origin := Origin(id); origin != Origin(serverURL) {
		other = fmt.Sprintf("another resource (%q)", Scrub(origin))
	}
	return fmt.Errorf("the server's metadata is about %s, so its tokens would be for someone else; check the URL, or if that resource is right, give it in full with --resource", other)
}

// IssuerCandidates lists the issuers whose metadata is worth asking for, best first.
func (r Resource) IssuerCandidates(serverURL string, s Settings) []string {
	const maxSources = 4
	sources := slices.Clone(r.Issuers)
	if len(sources) == 0 {
		sources = []string{Origin(serverURL)}
	}
	first := s.Issuer
	if first == "" && slices.Contains(sources, s.Client.Source) {
		first = s.Client.Source
	}
	if first != "" {
		sources = append([]string{first}, slices.DeleteFunc(sources, func(source string) bool { return source == first })...)
	}
	return sources[:min(len(sources), maxSources)]
}

// AcceptMetadata accepts the metadata that was found at a source, if it is that
// source's own. Hidden is kept out of the error.
func AcceptMetadata(r Resource, source string, m Metadata, s Settings, hidden []secret.Text) (Discovery, error) {
	d := Discovery{Resource: r, Source: source, Metadata: m, Settings: s.WithPreset(source, r.ID)}
	switch {
	case s.Issuer != "" && m.Issuer != s.Issuer:
		return d, fmt.Errorf("the provider calls itself %q, but --issuer expects %q", Scrub(m.Issuer, hidden...), Scrub(s.Issuer, hidden...))
	case s.Issuer != "":
		if !slices.Contains(r.Issuers, s.Issuer) {
			d.depart(IssuerPinned)
		}
	case m.Issuer == source:
	case covers(m.Issuer, source):
		d.depart(IssuerIsPrefix)
	case d.Settings.Preset == Entra && fillsTemplate(m.Issuer, source):
		d.depart(IssuerIsTemplate)
	default:
		return d, fmt.Errorf("the server names the issuer %q, but the metadata there is of %q; if you know that to be right, say so with --issuer",
			Scrub(source, hidden...), Scrub(m.Issuer, hidden...))
	}
	return d, nil
}

// fillsTemplate matches Entra ID's shared endpoints, whose issuer has a
// placeholder where the address has "common" or "organizations".
func fillsTemplate(template, source string) bool {
	tenant, _, _ := strings.Cut(strings.TrimPrefix(pathOf(source), "/"), "/")
	return strings.Replace(template, "/{tenantid}", "/"+tenant, 1) == source
}

// DefaultEndpoints gives the endpoints that 2025-03-26 prescribes for a server without metadata.
func DefaultEndpoints(serverURL string, s Settings) Discovery {
	origin, r := Origin(serverURL), ImpliedResource(serverURL)
	return Discovery{
		Resource: r, Source: origin, Settings: s.WithPreset(origin, r.ID), Departures: []Deviation{EndpointsGuessed},
		Metadata: Metadata{
			Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
			RegistrationEndpoint: origin + "/register", ChallengeMethods: []string{"S256"},
		},
	}
}

// FromSettings takes the administrator's token endpoint in place of any discovery.
func FromSettings(s Settings) Discovery {
	source := Origin(s.TokenEndpoint)
	return Discovery{
		Source: source, Settings: s, Departures: []Deviation{EndpointGiven},
		Metadata: Metadata{Issuer: s.Issuer, TokenEndpoint: s.TokenEndpoint},
	}
}

// UsesDefaults reports whether nothing at all was published.
func (d Discovery) UsesDefaults() bool { return slices.Contains(d.Departures, EndpointsGuessed) }

// RequireS256 returns an error unless a code can be bound to its verifier.
func (d *Discovery) RequireS256() error {
	switch methods := d.Metadata.ChallengeMethods; {
	case slices.Contains(methods, "S256"):
	case methods != nil:
		return errors.New("the provider lists its PKCE methods and S256 is not among them, so a sign-in would not be safe")
	case !d.Settings.AssumeS256:
		return errors.New("the provider does not say that it supports PKCE with S256; some do without saying so, and if this is one, add --assume-s256 (or --provider entra or cognito)")
	default:
		d.depart(S256Assumed)
	}
	return nil
}

// GrantParams settles what to ask for. Needed are the scopes that calls have lacked.
func (d *Discovery) GrantParams(grantType string, c Challenge, needed []string) GrantParams {
	t := GrantParams{
		GrantType: grantType, Issuer: d.Metadata.Issuer, Resource: d.Resource.ID, Audience: d.Settings.Audience,
		TokenEndpoint: d.Metadata.TokenEndpoint, RevocationEndpoint: d.Metadata.RevocationEndpoint,
		Scopes: d.chooseScopes(c.Scopes, needed, grantType != ClientCredentials), UseIDToken: d.Settings.UseIDToken,
	}
	switch d.Settings.Resource.Reveal() {
	case "", ResourceAuto:
	case ResourceOmit:
		t.Resource = secret.Text{}
		d.depart(ResourceOmitted)
	default:
		t.Resource = d.Settings.Resource
		d.depart(ResourceReplaced)
	}
	if !t.Audience.IsZero() {
		d.depart(AudienceAdded)
	}
	if len(d.Settings.Params) > 0 && grantType == AuthorizationCode {
		d.depart(ParamsAdded)
	}
	if t.UseIDToken {
		t.Scopes = union(t.Scopes, []string{"openid"})
		d.depart(IDTokenAsBearer)
	}
	return t
}

func (d *Discovery) depart(from Deviation) { d.Departures = append(d.Departures, from) }
