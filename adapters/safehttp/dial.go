package safehttp

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/toolgate/toolgate/core/server/address"
)

const (
	dialTimeout = 15 * time.Second
	// fallbackDelay is how long one address is tried alone before the next is tried as well.
	fallbackDelay = 250 * time.Millisecond
	// proxiedLookupTimeout is short: where a proxy is the only route, DNS may never answer.
	proxiedLookupTimeout = 2 * time.Second
)

// targetKey holds, in the context of a dial to a proxy, the host to be reached.
type targetKey struct{}

// dial connects to one of the host's allowed addresses.
func (g *guard) dial(ctx context.Context, _, hostPort string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	addrs, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	var allowed []netip.Addr
	var refusal error
	for _, addr := range addrs {
		if err := g.scope.CheckAddr(host, addr); err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		allowed = append(allowed, addr.Unmap())
	}
	if len(allowed) == 0 {
		return nil, cmp.Or(refusal, fmt.Errorf("%s has no address: check the URL", host))
	}
	return g.dialFirst(ctx, interleaveFamilies(allowed), port)
}

func (g *guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if address.IsLoopback(host) { // DNS must not be able to send plain HTTP to another machine.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	return g.options.Resolve(ctx, host)
}

// dialFirst dials the addresses one after another without waiting for failures, and returns the first
// connection that is made. An address that drops packets thus costs only fallbackDelay. The caller
// cancels ctx afterwards.
func (g *guard) dialFirst(ctx context.Context, addrs []netip.Addr, port string) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	results, decided := make(chan result), make(chan struct{})
	defer close(decided)
	try := func(addr netip.Addr) {
		conn, err := g.options.Dial(ctx, "tcp", net.JoinHostPort(addr.String(), port))
		select {
		case results <- result{conn, err}:
		case <-decided:
			if err == nil {
				conn.Close()
			}
		}
	}
	var failure error
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go try(addrs[started])
			started, next = started+1, time.After(fallbackDelay)
		}
		select {
		case <-next:
		case o := <-results:
			if o.err == nil {
				return o.conn, nil
			}
			failed, failure = failed+1, cmp.Or(failure, o.err)
		}
	}
	return nil, failure
}

// interleaveFamilies interleaves the two address families, keeping the first address first.
func interleaveFamilies(addrs []netip.Addr) []netip.Addr {
	var first, other []netip.Addr
	for _, addr := range addrs {
		if addr.Is4() == addrs[0].Is4() {
			first = append(first, addr)
		} else {
			other = append(other, addr)
		}
	}
	mixed := make([]netip.Addr, 0, len(addrs))
	for len(first) > 0 && len(other) > 0 {
		mixed, first, other = append(mixed, first[0], other[0]), first[1:], other[1:]
	}
	return append(append(mixed, first...), other...)
}

// dialProxy connects to the configured proxy, whose own address is not checked. The proxy may pick any
// of the target's addresses, so each one that is known here must be allowed.
func (g *guard) dialProxy(ctx context.Context, network, proxy string) (net.Conn, error) {
	target, ok := ctx.Value(targetKey{}).(string)
	if !ok {
		return nil, fmt.Errorf("a connection to the proxy %s has no target to check", proxy)
	}
	lookup, cancel := context.WithTimeout(ctx, proxiedLookupTimeout)
	defer cancel()
	addrs, _ := g.resolve(lookup, target) // The proxy may resolve names that this machine cannot.
	for _, addr := range addrs {
		if err := g.scope.CheckAddr(target, addr); err != nil {
			return nil, err
		}
	}
	ctx, cancel = context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return g.options.Dial(ctx, network, proxy)
}

// checkTunnel turns a proxy's refusal of a CONNECT into an error that says what to do.
func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusProxyAuthRequired:
		return fmt.Errorf("the proxy %s wants a valid login (HTTP 407): set HTTPS_PROXY to %s://USER:PASSWORD@%[1]s", proxy.Host, proxy.Scheme)
	}
	return fmt.Errorf("the proxy %s refused the connection (HTTP %d): if the server needs no proxy, add it to NO_PROXY", proxy.Host, resp.StatusCode)
}

// DialOptions returns the options for the system's network. If ipv4 is set, only IPv4 addresses are
// looked up. A connectTimeout other than zero replaces the default.
func DialOptions(ipv4 bool, connectTimeout time.Duration) (options Options) {
	if ipv4 {
		options.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
		}
	}
	if connectTimeout > 0 {
		options.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			// The context's deadline is dropped, since connectTimeout may be longer than the default.
			return (&net.Dialer{Timeout: connectTimeout}).DialContext(context.WithoutCancel(ctx), network, addr)
		}
	}
	return options
}
