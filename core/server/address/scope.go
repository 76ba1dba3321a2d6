// Package address decides where Toolgate may send a request.
//
// A [Scope] comes from what an administrator typed and from nothing else, so
// no redirect or metadata can widen it. Its errors name schemes, hosts and
// addresses, never a path or query, which may be a credential.
package address

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Scope is what may be reached on behalf of one server. The zero Scope allows
// https to public addresses.
type Scope struct {
	origin   string
	loopback bool // the server is on this machine by its very name
	names    []string
	ranges   []netip.Prefix
}

// NewScope returns the scope of the server at serverURL, or why that URL is
// refused. Each of allowPrivate is a host name, an address or a CIDR range on a
// private network.
func NewScope(serverURL string, allowPrivate []string) (Scope, error) {
	u, err := Parse(serverURL)
	if err != nil {
		return Scope{}, err
	}
	s := Scope{origin: Origin(u), loopback: IsLoopback(u.Hostname())}
	for i, exception := range allowPrivate {
		if err := s.allow(strings.TrimSpace(exception)); err != nil {
			return Scope{}, fmt.Errorf("--allow-private value %d: %w", i+1, err)
		}
	}
	if err := s.CheckURL(u); err != nil {
		return Scope{}, err
	}
	return s, nil
}

// Key is equal only for scopes with the same origin and exceptions.
func (s Scope) Key() string { return fmt.Sprint(s.origin, s.names, s.ranges) }

// CheckURL judges all that can be judged without resolving the host. That is
// enough for a URL that is only shown; fetching it also takes [Scope.CheckAddr].
func (s Scope) CheckURL(u *url.URL) error {
	if err := checkForm(u); err != nil {
		return err
	}
	host := u.Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		if err := s.CheckAddr(host, addr); err != nil {
			return err
		}
	} else if IsLoopback(host) && !s.loopback {
		return refuseLoopback(host)
	}
	if u.Scheme == "http" && !IsLoopback(host) {
		return fmt.Errorf("plain http is only for a server on localhost: use https for %s", host)
	}
	return nil
}

// CheckAddr judges an address that host resolves to.
func (s Scope) CheckAddr(host string, addr netip.Addr) error {
	addr, subject := addr.Unmap(), host
	if _, err := netip.ParseAddr(host); err != nil {
		subject = fmt.Sprintf("%s (%s)", host, addr)
	}
	switch classify(addr) {
	case public:
		return nil
	case loopback:
		if s.loopback {
			return nil
		}
		return refuseLoopback(subject)
	case private:
		covers := func(r netip.Prefix) bool { return r.Contains(addr) }
		if slices.Contains(s.names, canonical(host)) || slices.ContainsFunc(s.ranges, covers) {
			return nil
		}
		return fmt.Errorf("%s is on a private network: an administrator can allow it with --allow-private HOST|CIDR, here --allow-private %s", subject, canonical(host))
	}
	if addr.IsUnspecified() {
		return fmt.Errorf("%s is no address to connect to: for a server on this machine, use localhost", subject)
	}
	return fmt.Errorf("%s is a link-local, metadata or reserved address, which is never allowed", subject)
}

func refuseLoopback(subject string) error {
	return fmt.Errorf("%s is a loopback address, which is allowed only when the server's own URL says localhost, 127.0.0.1 or [::1]", subject)
}

// allow does not quote a bad exception, which may be a whole URL.
func (s *Scope) allow(exception string) error {
	network, err := netip.ParsePrefix(exception)
	if addr, addrErr := netip.ParseAddr(strings.Trim(exception, "[]")); addrErr == nil {
		addr = addr.Unmap()
		network, err = addr.Prefix(addr.BitLen())
	}
	switch {
	case err != nil && !isHostName(exception):
		return errors.New("give a host name, an address or a CIDR range such as 10.0.0.0/8, with no scheme, port or wildcard")
	case err != nil:
		s.names = append(s.names, canonical(exception))
	case network.Addr().IsLinkLocalUnicast():
		return errors.New("link-local addresses are never allowed")
	default:
		s.ranges = append(s.ranges, network.Masked())
	}
	return nil
}
