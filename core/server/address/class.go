package address

import (
	"net/netip"
	"slices"
	"sync"

	"code.dny.dev/ssrf"
)

type class uint8

const (
	forbidden class = iota // no exception opens it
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

// classify takes an unmapped address.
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
