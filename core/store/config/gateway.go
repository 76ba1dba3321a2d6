package config

import "net/netip"

// Gateway says how `toolgate serve` is reached.
type Gateway struct {
	Listen string
	// PublicURL and AllowedOrigins are origins, spelled as a browser spells them.
	PublicURL      string
	AllowedOrigins []string
	// TrustedProxies are the peers whose X-Forwarded headers count.
	TrustedProxies []netip.Prefix
	// ServeClientMetadata publishes a Client ID Metadata Document under PublicURL, and uses it.
	ServeClientMetadata bool
	SSO                 SSO
}

// Origins lists every origin that the settings name, the public one first.
func (g Gateway) Origins() []string {
	if g.PublicURL == "" {
		return g.AllowedOrigins
	}
	return append([]string{g.PublicURL}, g.AllowedOrigins...)
}

// SSO describes an OpenID Connect provider. Without an Issuer there is none.
type SSO struct {
	Issuer, ClientID string
	Scopes           []string
	// NameClaim and RoleClaim name claims. A dot leads into a nested one.
	NameClaim, RoleClaim string
	// Admins, Managers and Members are the values of RoleClaim that give each
	// role. "*" stands for everybody whom the provider signs in.
	Admins, Managers, Members []string
	// AllowPrivate is an exception to the address guard, as for a server.
	AllowPrivate []string
}
