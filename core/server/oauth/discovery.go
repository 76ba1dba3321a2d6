package oauth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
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

// Discovery is the metadata that has been found and accepted for a server's sign-in.
type Discovery struct {
	Resource Resource
	// Source is the issuer whose well-known address gave the metadata. Clients
	// are bound to it, because a document can claim to be from anyone.
	Source     string
	Metadata   Metadata
	Settings   Settings // with the preset filled in
	Deviations []Deviation
}

// ImpliedResource is the resource of a server that publishes no metadata, as is
// usual with protocol version 2025-03-26.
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
		return problem.New(problem.Denied, "the server's metadata does not say which resource it is about").With(
			problem.Advise("if you trust it, give the server's URL as the resource").Set("resource", ""))
	}
	other := "another path on this host"
	if origin := Origin(id); origin != Origin(serverURL) {
		other = fmt.Sprintf("another resource (%q)", Scrub(origin))
	}
	return problem.New(problem.Denied, "the server's metadata is about %s, so its tokens would be for someone else", other).With(
		problem.Advise("check the URL"), problem.Advise("if that resource is right, give it in full").Set("resource", ""))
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
// source's own. The hidden texts are kept out of the error.
func AcceptMetadata(r Resource, source string, m Metadata, s Settings, hidden []secret.Text) (Discovery, error) {
	d := Discovery{Resource: r, Source: source, Metadata: m, Settings: s.WithPreset(source, r.ID)}
	switch {
	case s.Issuer != "" && m.Issuer != s.Issuer:
		return d, problem.New(problem.Denied, "the provider calls itself %q, but the expected issuer is %q", Scrub(m.Issuer, hidden...), Scrub(s.Issuer, hidden...)).With(
			problem.Advise("correct that").Set("issuer", ""))
	case s.Issuer != "":
		if !slices.Contains(r.Issuers, s.Issuer) {
			d.deviate(IssuerPinned)
		}
	case m.Issuer == source:
	case covers(m.Issuer, source):
		d.deviate(IssuerIsPrefix)
	case d.Settings.Preset == Entra && fillsTemplate(m.Issuer, source):
		d.deviate(IssuerIsTemplate)
	default:
		return d, problem.New(problem.Denied, "the server names the issuer %q, but the metadata there is of %q", Scrub(source, hidden...), Scrub(m.Issuer, hidden...)).With(
			problem.Advise("if you know that to be right, name the issuer").Set("issuer", ""))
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
		Resource: r, Source: origin, Settings: s.WithPreset(origin, r.ID), Deviations: []Deviation{EndpointsGuessed},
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
		Source: source, Settings: s, Deviations: []Deviation{EndpointGiven},
		Metadata: Metadata{Issuer: s.Issuer, TokenEndpoint: s.TokenEndpoint},
	}
}

// UsesDefaults reports whether nothing at all was published.
func (d Discovery) UsesDefaults() bool { return slices.Contains(d.Deviations, EndpointsGuessed) }

// RequireS256 returns an error unless a code can be bound to its verifier.
func (d *Discovery) RequireS256() error {
	switch methods := d.Metadata.ChallengeMethods; {
	case slices.Contains(methods, "S256"):
	case methods != nil:
		return errors.New("the provider lists its PKCE methods and S256 is not among them, so a sign-in would not be safe")
	case !d.Settings.AssumeS256:
		return problem.New(problem.Denied, "the provider does not say that it supports PKCE with S256").With(
			problem.Advise("if you know that it does, assume so").Set("assume_s256", ""),
			problem.Advise("if it is entra or cognito, name it").Set("provider", ""))
	default:
		d.deviate(S256Assumed)
	}
	return nil
}

// GrantParams decides what to ask the provider for. The needed scopes are those that calls have lacked.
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
		d.deviate(ResourceOmitted)
	default:
		t.Resource = d.Settings.Resource
		d.deviate(ResourceReplaced)
	}
	if !t.Audience.IsZero() {
		d.deviate(AudienceAdded)
	}
	if len(d.Settings.Params) > 0 && grantType == AuthorizationCode {
		d.deviate(ParamsAdded)
	}
	if t.UseIDToken {
		t.Scopes = union(t.Scopes, []string{"openid"})
		d.deviate(IDTokenAsBearer)
	}
	return t
}

func (d *Discovery) deviate(from Deviation) { d.Deviations = append(d.Deviations, from) }
