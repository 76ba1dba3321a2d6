package oauth

import (
	"cmp"
	"errors"
	"net/url"
	"slices"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Method is how a client authenticates at the token endpoint.
type Method string

// The methods.
const (
	Public        Method = "none"
	SecretBasic   Method = "client_secret_basic"
	SecretPost    Method = "client_secret_post"
	PrivateKeyJWT Method = "private_key_jwt"
)

// Client is Toolgate's identity at a provider.
type Client struct {
	ID     string      `json:"id,omitzero"`
	Secret secret.Text `json:"secret,omitzero"`
	Key    secret.Text `json:"key,omitzero"` // a private key in PEM, in place of a secret
	KeyID  string      `json:"key_id,omitzero"`
	Method Method      `json:"method,omitzero"`
	// Source is the [Discovery.Source] that the client first signed in at.
	Source string `json:"source,omitzero"`
}

// IsZero reports whether nothing is set.
func (c Client) IsZero() bool {
	return c.ID+c.KeyID+string(c.Method) == "" && c.Secret.IsZero() && c.Key.IsZero()
}

// over returns base, changed by whatever c sets. A stored secret stays bound to its
// issuer: Source is cleared only when the secret is replaced or dropped too.
func (c Client) over(base Client) Client {
	hasSecret := !c.Secret.IsZero() || !c.Key.IsZero()
	baseHasSecret := !base.Secret.IsZero() || !base.Key.IsZero()
	if c.ID != "" && (c.ID != base.ID || hasSecret || !baseHasSecret) {
		return c
	}
	if hasSecret {
		base.Secret, base.Key = c.Secret, c.Key
	}
	base.KeyID, base.Method = cmp.Or(c.KeyID, base.KeyID), cmp.Or(c.Method, base.Method)
	return base
}

func (c Client) check() error {
	switch {
	case c.ID == "" && !c.IsZero():
		return problem.New(problem.Invalid, "a client's secret, key or method needs the client's id").With(problem.Advise("give it").Set("client_id", ""))
	case !c.Secret.IsZero() && !c.Key.IsZero():
		return errors.New("give the client's secret or its key, not both")
	case c.Method != "" && c.Method != SecretBasic && c.Method != SecretPost:
		return invalid("client_auth", "unknown client authentication method", "choose client_secret_basic or client_secret_post")
	}
	return nil
}

// PrepareOwnClient chooses the authentication method of an administrator's client.
func (d Discovery) PrepareOwnClient(c Client) Client {
	methods := d.Metadata.AuthMethods
	switch {
	case !c.Key.IsZero():
		c.Method = PrivateKeyJWT
	case c.Secret.IsZero():
		c.Method = Public
	case c.Method != "":
	case len(methods) == 0 || slices.Contains(methods, SecretBasic):
		c.Method = SecretBasic
	default:
		c.Method = SecretPost
	}
	return c
}

// PrepareRegisteredClient chooses the authentication method of a client that a
// registration returned. A provider that gives a public client a secret expects
// to get it back, usually in the form body.
func (d Discovery) PrepareRegisteredClient(c Client) Client {
	methods := d.Metadata.AuthMethods
	switch {
	case c.Secret.IsZero():
		c.Method = Public
	case c.Method == SecretBasic || c.Method == SecretPost:
	case slices.Contains(methods, SecretBasic) && !slices.Contains(methods, SecretPost):
		c.Method = SecretBasic
	default:
		c.Method = SecretPost
	}
	return c
}

// Registration asks a provider for a client (RFC 7591).
type Registration struct {
	Name            string   `json:"client_name"`
	ApplicationType string   `json:"application_type"`
	Redirects       []string `json:"redirect_uris,omitempty"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	Method          Method   `json:"token_endpoint_auth_method"`
	Scope           string   `json:"scope,omitzero"`
	// Extra is a JSON object whose members replace or join those above.
	Extra secret.Text `json:"-"`
}

// Registrations lists what to ask for, best first: a public client, then one
// with a secret if the provider lists no way to do without.
func (d Discovery) Registrations(t GrantParams, redirect string) []Registration {
	r := Registration{Name: "Toolgate", ApplicationType: "native", GrantTypes: []string{t.GrantType}, Method: Public, Extra: d.Settings.ClientMetadata}
	if t.GrantType == AuthorizationCode {
		r.Redirects, r.ResponseTypes = []string{redirect}, []string{"code"}
		if u, err := url.Parse(redirect); err == nil && !address.IsLoopback(u.Hostname()) {
			r.ApplicationType = "web"
		}
	}
	if offered := d.Metadata.GrantTypes; len(offered) == 0 || slices.Contains(offered, RefreshToken) {
		r.GrantTypes = append(r.GrantTypes, RefreshToken)
	}
	// Some providers hold a client to the scopes that it registered; others
	// refuse to register one that they do not list.
	if !slices.ContainsFunc(t.Scopes, func(s string) bool { return len(d.Metadata.Scopes) > 0 && !slices.Contains(d.Metadata.Scopes, s) }) {
		r.Scope = t.Scope()
	}
	if methods := d.Metadata.AuthMethods; len(methods) == 0 || slices.Contains(methods, Public) {
		return []Registration{r}
	}
	confidential := r
	confidential.Method = SecretPost
	if !slices.Contains(d.Metadata.AuthMethods, SecretPost) {
		confidential.Method = SecretBasic
	}
	return []Registration{r, confidential}
}
