package oauth

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const maxEndpointLength = 4096

// ParseEndpoint accepts an address that is https, or http on loopback. Its
// error completes a sentence that starts with the address's role.
func ParseEndpoint(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	unprintable := strings.ContainsFunc(address, func(r rune) bool { return r <= ' ' || r > '~' })
	switch {
	case err != nil || unprintable || len(address) > maxEndpointLength || u.Hostname() == "" || u.User != nil:
		return nil, errors.New("is not a plain web address")
	case u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u)):
		return nil, errors.New("is neither https nor on loopback")
	}
	return u, nil
}

func isLoopback(u *url.URL) bool {
	ip, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || err == nil && ip.IsLoopback()
}

// Origin returns an address's scheme, host and port in their canonical
// spelling, or "" if it has none.
func Origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	usual := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usual)
}

// pathOf returns an address's path without a trailing slash.
func pathOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return strings.TrimRight(u.EscapedPath(), "/")
}

// covers reports whether inner has outer's origin and lies at or below its path.
func covers(outer, inner string) bool {
	return Origin(outer) != "" && Origin(outer) == Origin(inner) && strings.HasPrefix(pathOf(inner)+"/", pathOf(outer)+"/")
}

// ResourceAddresses lists where a server's metadata may be, best first.
func ResourceAddresses(serverURL string, c Challenge) []string {
	wellKnown := Origin(serverURL) + "/.well-known/oauth-protected-resource"
	addresses := slices.Compact([]string{wellKnown + pathOf(serverURL), wellKnown})
	if named := c.ResourceMetadata.Reveal(); named != "" {
		return append([]string{named}, slices.DeleteFunc(addresses, func(a string) bool { return a == named })...)
	}
	return addresses
}

// MetadataAddresses lists where an issuer's metadata may be, best first.
func MetadataAddresses(issuer string) []string {
	origin, path := Origin(issuer), pathOf(issuer)
	return slices.Compact([]string{
		origin + "/.well-known/oauth-authorization-server" + path,
		origin + "/.well-known/openid-configuration" + path,
		origin + path + "/.well-known/openid-configuration",
	})
}
