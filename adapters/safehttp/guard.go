package safehttp

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/server/address"
)

const (
	idleConnections = 256 // as many as there may be calls in flight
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
}

// secureRoutes keeps the unchecked dials of a proxy apart from the checked ones.
type secureRoutes struct {
	direct, proxied *http.Transport
	trust           trust
}

func newGuard(f *Factory, scope address.Scope) *guard {
	g := &guard{Factory: f, scope: scope}
	g.plain = g.newTransport(nil)
	g.plain.DisableCompression = true // it reaches only this machine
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

// RoundTrip makes one hop.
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
	if resp.StatusCode/100 == 3 {
		if _, err := req.URL.Parse(resp.Header.Get("Location")); err != nil {
			resp.Body.Close()
			return nil, errors.New("the server redirects to an invalid URL") // http.Client would quote it
		}
	}
	return resp, nil
}

// CloseIdleConnections serves the [http.Client] method of that name.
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
	case err != nil: // its text may hold the proxy's password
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
	routes.proxied.Proxy, routes.proxied.DialContext = g.options.Proxy, g.dialProxy
	routes.proxied.OnProxyConnectResponse = checkTunnel
	g.secure.Store(routes)
	return routes, nil
}

// explain adds the next step to an error, and removes what the peer wrote.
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
	return err
}
