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
	"sync"

	"code.dny.dev/ssrf"

	"github.com/toolgate/toolgate/core/problem"
)

// Scope is what may be reached on behalf of one server. The zero Scope allows
// https to public addresses.
type Scope struct {
	origin   string
	loopback bool // the server's URL names this machine, as localhost does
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
			return Scope{}, problem.New(problem.Invalid, "private exception %d is invalid", i+1).With(problem.Advise(err.Error()).Set("allow_private", ""))
		}
	}
	if err := s.CheckURL(u); err != nil {
		return Scope{}, err
	}
	return s, nil
}

// Key is equal only for scopes with the same origin and exceptions.
func (s Scope) Key() string { return fmt.Sprint(s.origin, s.names, s.ranges) }

// CheckURL makes every check that needs no DNS lookup. That is enough for a URL
// that is only shown. Fetching it also needs [Scope.CheckAddr].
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

// CheckAddr returns an error unless the scope allows an address that host resolves to.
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
		return problem.New(problem.Denied, "%s is on a private network", subject).With(
			problem.Advise("an administrator can allow it").Set("allow_private", canonical(host)))
	}
	if addr.IsUnspecified() {
		return fmt.Errorf("%s is no address to connect to: for a server on this machine, use localhost", subject)
	}
	return fmt.Errorf("%s is a link-local, metadata or reserved address, which is never allowed", subject)
}

func refuseLoopback(subject string) error {
	return fmt.Errorf("%s is a loopback address, which is allowed only when the server's own URL says localhost, 127.0.0.1 or [::1]", subject)
}

// allow adds an exception. Its error does not quote a bad one, which may be a whole URL.
func (s *Scope) allow(exception string) error {
	network, err := netip.ParsePrefix(exception)
	if addr, addrErr := netip.ParseAddr(strings.Trim(exception, "[]")); addrErr == nil {
		addr = addr.Unmap()
		network, err = addr.Prefix(addr.BitLen())
	}
	switch {
	case err != nil && !isHostName(exception):
		return errors.New("give a host name, an address or a CIDR range such as 10.0.0.0/8 (no scheme, port or wildcard)")
	case err != nil:
		s.names = append(s.names, canonical(exception))
	case network.Addr().IsLinkLocalUnicast():
		return errors.New("link-local addresses are never allowed, so give another")
	default:
		s.ranges = append(s.ranges, network.Masked())
	}
	return nil
}

// TypedHostException returns the exception that lets a host which the user typed be on a
// private network. There is none for a link-local one.
func TypedHostException(u *url.URL) (allowPrivate []string) {
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil && classify(addr.Unmap()) != private {
		return nil
	}
	return []string{u.Hostname()}
}

// IsCleartextRemote reports whether u is plain http that would leave this machine.
func IsCleartextRemote(u *url.URL) bool { return u.Scheme == "http" && !IsLoopback(u.Hostname()) }

// AsHTTPS returns u with the https scheme. When the user has accepted plain http
// for one server, its [Scope] is made from this, so that other hosts still need https.
func AsHTTPS(u *url.URL) *url.URL {
	secure := *u
	secure.Scheme = "https"
	return &secure
}

type class uint8

const (
	forbidden class = iota // no exception allows it
	loopback
	private
	public
)

var guardian = sync.OnceValue(func() *ssrf.Guardian { return ssrf.New() })

// forbiddenRanges look private or public, and must not be treated as either.
var forbiddenRanges = sync.OnceValue(func() []netip.Prefix {
	return []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),          // reaches this machine
		netip.MustParsePrefix("100.100.100.200/32"), // Alibaba Cloud's metadata
		netip.MustParsePrefix("168.63.129.16/32"),   // Azure's host agent
		netip.MustParsePrefix("192.0.0.192/32"),     // Oracle Cloud's metadata
		netip.MustParsePrefix("fd00:ec2::254/128"),  // AWS's metadata
		netip.MustParsePrefix("fd20:ce::254/128"),   // Google Cloud's metadata
		// These carry an IPv4 address of any class inside.
		netip.MustParsePrefix("::/80"),
		netip.MustParsePrefix("64:ff9b:1::/48"),
		netip.MustParsePrefix("2001::/32"),
		netip.MustParsePrefix("2002::/16"),
	}
})

// classify returns the class of an address, which must not be IPv4-mapped.
func classify(addr netip.Addr) class {
	switch {
	case addr.Zone() != "":
		return forbidden
	case addr.IsLoopback():
		return loopback
	case ssrf.IPv6NAT64Prefix.Contains(addr):
		// On an IPv6-only network, DNS gives this form for every IPv4 server.
		if classify(netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))) == public {
			return public
		}
		return forbidden
	case !addr.IsGlobalUnicast(), slices.ContainsFunc(forbiddenRanges(), func(r netip.Prefix) bool { return r.Contains(addr) }):
		return forbidden
	case guardian().SafeAddr(addr) != nil:
		return private
	}
	return public
}
