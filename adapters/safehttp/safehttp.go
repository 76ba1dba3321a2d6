// Package safehttp makes the HTTP clients that all of Toolgate's outbound
// requests go through.
//
// A client reaches only what its [address.Scope] allows. It resolves a name
// once and dials the very addresses that it checked, judges each redirect, and
// never repeats a request that may have had an effect. It has no overall
// timeout, because streams last: bound each request with its context.
//
// Two gaps remain. An [http.Client] wraps every error with the whole URL, so
// callers must pass errors through [address.RedactError]. And a proxy resolves
// names itself: a name that does not resolve here, or resolves differently
// there, is the proxy's to refuse.
package safehttp

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/server/address"
)

// Options are a factory's settings. The zero Options use the system's network.
type Options struct {
	// CAFile holds PEM certificates to trust beside the system's.
	CAFile string
	// Resolve looks up a host name.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial connects to a checked "address:port", or to a proxy's "host:port".
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Proxy picks a request's proxy, or nil. The default reads HTTPS_PROXY and NO_PROXY.
	Proxy func(*http.Request) (*url.URL, error)
}

// Factory makes guarded clients. It is safe for concurrent use.
type Factory struct {
	options Options
	trust   func() (trust, error)

	mu     sync.Mutex
	guards map[string]*guard
}

// New returns a factory. It reads no file: certificates are loaded for the first https request.
func New(options Options) *Factory {
	if options.Resolve == nil {
		options.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	if options.Proxy == nil {
		options.Proxy = http.ProxyFromEnvironment
	}
	return &Factory{
		options: options,
		trust:   sync.OnceValues(func() (trust, error) { return loadTrust(options.CAFile) }),
		guards:  map[string]*guard{},
	}
}

// Client returns a client that is confined to scope. Clients share connections
// only if their scopes are equal.
func (f *Factory) Client(scope address.Scope) *http.Client {
	key := scope.Key()
	f.mu.Lock()
	defer f.mu.Unlock()
	g := f.guards[key]
	if g == nil {
		g = newGuard(f, scope)
		f.guards[key] = g
	}
	return &http.Client{Transport: g, CheckRedirect: g.checkRedirect}
}

// checkRedirect applies the scope to a redirect. Once a request has left its origin, it loses every
// header but Accept.
func (g *guard) checkRedirect(next *http.Request, via []*http.Request) error {
	err := g.scope.CheckRedirect(address.Redirect{
		Method: via[0].Method, Status: next.Response.StatusCode,
		From: via[len(via)-1].URL, To: next.URL, Earlier: len(via) - 1,
	})
	if err != nil {
		return err
	}
	next.Header.Del("Referer") // It would reveal the path.
	elsewhere := func(earlier *http.Request) bool { return address.Origin(earlier.URL) != address.Origin(next.URL) }
	if slices.ContainsFunc(via, elsewhere) {
		for name := range next.Header {
			if name != "Accept" {
				delete(next.Header, name)
			}
		}
	}
	return nil
}
