package safehttp

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/httpfail"
	"github.com/toolgate/toolgate/core/server/address"
)

const (
	idleConnections = 256 // This is as many as there may be calls in flight.
	idleTimeout     = 90 * time.Second
	tlsTimeout      = 10 * time.Second
	pingAfter       = 30 * time.Second
	pingTimeout     = 15 * time.Second
	maxHeaderBytes  = 256 << 10
	// streamWindow is what an HTTP/2 server may send to a reader that has stalled.
	streamWindow = 1 << 20
)

// guard is the transport of one scope.
type guard struct {
	*Factory
	scope address.Scope
	plain *http.Transport

	loading sync.Mutex
	secure  atomic.Pointer[secureRoutes]
	// multiplexed is set if the latest answer came over HTTP/2.
	multiplexed atomic.Bool
}

// secureRoutes are the transports for https. They have separate connection pools, since a dial to a
// proxy is checked differently from a direct one.
type secureRoutes struct {
	direct, proxied *http.Transport
	trust           trust
}

func newGuard(f *Factory, scope address.Scope) *guard {
	g := &guard{Factory: f, scope: scope}
	g.plain = g.newTransport(nil)
	g.plain.DisableCompression = true // Plain HTTP normally reaches only this machine.
	return g
}

func (g *guard) newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext:            g.dial,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    tlsTimeout,
		MaxIdleConnsPerHost:    idleConnections,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		ForceAttemptHTTP2:      config != nil,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout, MaxReceiveBufferPerStream: streamWindow},
	}
}

// RoundTrip checks and sends one request, without following redirects.
func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	transport, routed, err := g.route(req)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	resp, err := sendAtMostOnce(transport, routed)
	if err != nil {
		return nil, g.explain(err)
	}
	g.multiplexed.Store(resp.ProtoMajor == 2)
	if resp.StatusCode/100 == 3 {
		if _, err := req.URL.Parse(resp.Header.Get("Location")); err != nil {
			resp.Body.Close()
			// The error of http.Client would quote that URL.
			return nil, errors.New("the server redirects to an invalid URL")
		}
	}
	return resp, nil
}

// CloseIdleConnections is called by the [http.Client] method of that name.
func (g *guard) CloseIdleConnections() {
	g.plain.CloseIdleConnections()
	if routes := g.secure.Load(); routes != nil {
		routes.direct.CloseIdleConnections()
		routes.proxied.CloseIdleConnections()
	}
}

func (g *guard) route(req *http.Request) (*http.Transport, *http.Request, error) {
	if err := g.scope.CheckURL(req.URL); err != nil {
		return nil, nil, err
	}
	if req.URL.Scheme == "http" {
		return g.plain, req, nil
	}
	routes, err := g.secureRoutes()
	if err != nil {
		return nil, nil, err
	}
	host := req.URL.Hostname()
	if address.IsLoopback(host) {
		return routes.direct, req, nil
	}
	proxy, err := g.options.Proxy(req)
	switch {
	case err != nil: // The error's text may hold the proxy's password.
		return nil, nil, errors.New("the proxy setting is invalid: check HTTPS_PROXY")
	case proxy == nil:
		return routes.direct, req, nil
	}
	return routes.proxied, req.WithContext(context.WithValue(req.Context(), targetKey{}, host)), nil
}

func (g *guard) secureRoutes() (*secureRoutes, error) {
	if routes := g.secure.Load(); routes != nil {
		return routes, nil
	}
	g.loading.Lock()
	defer g.loading.Unlock()
	if routes := g.secure.Load(); routes != nil {
		return routes, nil
	}
	trust, err := g.trust()
	if err != nil {
		return nil, err
	}
	routes := &secureRoutes{
		direct:  g.newTransport(&tls.Config{RootCAs: trust.roots}),
		proxied: g.newTransport(&tls.Config{RootCAs: trust.roots}),
		trust:   trust,
	}
	routes.direct.DialContext = batching(g.dial, &g.multiplexed)
	routes.proxied.Proxy, routes.proxied.DialContext = g.options.Proxy, batching(g.dialProxy, &g.multiplexed)
	routes.proxied.OnProxyConnectResponse = checkTunnel
	g.secure.Store(routes)
	return routes, nil
}

// explain puts an error in plain words, adds advice, and removes any text that the peer wrote.
func (g *guard) explain(err error) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		const advice = "to trust a private CA, name its PEM file in ca_file, SSL_CERT_FILE or NODE_EXTRA_CA_CERTS"
		if skipped := g.secure.Load().trust.skipped; skipped != nil {
			return fmt.Errorf("%w; %s (%w)", err, advice, skipped)
		}
		return fmt.Errorf("%w; %s", err, advice)
	}
	// net/http quotes a broken answer, and a peer may have echoed the request.
	if text := err.Error(); strings.Contains(text, "transport connection broken") && strings.Contains(text, `"`) || strings.Contains(text, "malformed ") {
		return errors.New("the answer is not valid HTTP: check the URL's scheme and port")
	}
	return httpfail.Explain(err)
}

// PlainClient is like [Factory.Client], for a server for which the user has accepted plain HTTP. The
// exception holds only for that server's origin, whose addresses are checked like any other and are
// reached without a proxy.
func (f *Factory) PlainClient(server *url.URL, allowPrivate []string) (*http.Client, error) {
	scope, err := address.NewScope(address.AsHTTPS(server).String(), allowPrivate)
	if err != nil {
		return nil, err
	}
	p := plainOrigin{guard: newGuard(f, scope), origin: address.Origin(server)}
	return &http.Client{Transport: p, CheckRedirect: p.checkRedirect}, nil
}

type plainOrigin struct {
	*guard
	origin string
}

func (p plainOrigin) RoundTrip(req *http.Request) (*http.Response, error) {
	if address.Origin(req.URL) != p.origin {
		return p.guard.RoundTrip(req)
	}
	resp, err := sendAtMostOnce(p.plain, req)
	if err != nil {
		return nil, p.explain(err)
	}
	if _, err := req.URL.Parse(resp.Header.Get("Location")); err != nil {
		resp.Header.Del("Location") // The error of http.Client would quote that URL.
	}
	return resp, nil
}

// checkRedirect checks a redirect within the origin as if the origin were https.
func (p plainOrigin) checkRedirect(next *http.Request, via []*http.Request) error {
	for _, req := range append(via[:len(via):len(via)], next) {
		if address.Origin(req.URL) != p.origin {
			return p.guard.checkRedirect(next, via)
		}
	}
	next.Header.Del("Referer")
	return p.scope.CheckRedirect(address.Redirect{
		Method: via[0].Method, Status: next.Response.StatusCode,
		From: address.AsHTTPS(via[len(via)-1].URL), To: address.AsHTTPS(next.URL), Earlier: len(via) - 1,
	})
}
