package safehttp

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// DialOptions returns the options for the system's network, with IPv4 lookups only
// if asked, and with connectTimeout in place of the usual unless it is zero.
func DialOptions(ipv4 bool, connectTimeout time.Duration) (options Options) {
	if ipv4 {
		options.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
		}
	}
	if connectTimeout > 0 {
		options.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return (&net.Dialer{Timeout: connectTimeout}).DialContext(context.WithoutCancel(ctx), network, addr) // it may be longer than the usual
		}
	}
	return options
}
