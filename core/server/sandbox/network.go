package sandbox

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// Network is the part of the network that a program may reach. The zero Network is all of it.
type Network struct {
	// Limited keeps the program to Hosts, which may be none.
	Limited bool     `json:"limited"`
	Hosts   []string `json:"hosts,omitempty"`
	// FromProfile is set if the limit is not the user's. It then holds only where the system can enforce it.
	FromProfile bool `json:"from_profile,omitzero"`
}

func networkOf(limits server.Limits, known []string, settings []setting) Network {
	switch {
	case limits.NoNetwork:
		return Network{Limited: true}
	case slices.Contains(limits.AllowHosts, server.AnyHost):
		return Network{}
	case len(limits.AllowHosts) > 0:
		return Network{Limited: true, Hosts: limits.AllowHosts}
	case known == nil:
		return Network{}
	}
	hosts := slices.Concat(known, hostsNamed(settings))
	slices.Sort(hosts)
	return Network{Limited: true, Hosts: slices.Compact(hosts), FromProfile: true}
}

// Allows reports whether the program may contact a host, which is a lower-case
// name or an IP address. Port 0 asks whether it may at any port.
func (n Network) Allows(host string, port int) bool {
	return !n.Limited || slices.ContainsFunc(n.Hosts, func(text string) bool {
		allowed, only, err := server.ParseHost(text)
		domain, wild := strings.CutPrefix(allowed, "*")
		same := allowed == host || wild && strings.HasSuffix(host, domain) || isLocalhost(allowed) && isLocalhost(host)
		return err == nil && same && (only == 0 || port == 0 || only == port)
	})
}

func isLocalhost(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address == netip.IPv6Loopback() || address == netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// String describes the network to a person.
func (n Network) String() string {
	switch {
	case !n.Limited:
		return "any host"
	case len(n.Hosts) == 0:
		return "none"
	}
	return "only " + strings.Join(n.Hosts, ", ")
}
