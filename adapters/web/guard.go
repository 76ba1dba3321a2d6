package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/server/address"
)

// MaxBody is the size of the largest request, in bytes.
const MaxBody = 4 << 20

// maxAnonymousBody is enough for a name and a password.
const maxAnonymousBody = 16 << 10

// protect sets what holds for every answer. A handler may replace Cache-Control.
func protect(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		h := c.Response().Header()
		c.Response().Writer = patientWriter{c.Response().Writer}
		if isMCP(c) { // no browser shows what takes a token in a header
			h["Cache-Control"] = noStore
			return next(c)
		}
		h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
			"connect-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Frame-Options", "DENY")
		h.Set("Referrer-Policy", "same-origin") // with no-referrer, a form's Origin would be "null"
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		h.Set("X-Accel-Buffering", "no")
		return next(c)
	}
}

// patientWriter gives each write its own deadline.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)) // a recorder has none
	return w.ResponseWriter.Write(p)
}

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// admit checks where a request comes from, finds out whose it is, and limits it.
func (s *Server) admit(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) (err error) {
		r, v := c.Request(), visitOf(c)
		if v.origin, err = s.origin(r); err != nil {
			return err
		}
		// It binds every port of the host, so it is only for a host that is the gateway's alone.
		if host, https := strings.CutPrefix(v.origin, "https://"); https && !strings.Contains(host, ":") && !address.IsLoopback(host) {
			c.Response().Header().Set("Strict-Transport-Security", "max-age=31536000")
		}
		if err := v.identify(c); err != nil {
			return err
		}
		if !v.withinRate() {
			c.Response().Header().Set("Retry-After", "1")
			return echo.NewHTTPError(http.StatusTooManyRequests, tooMany)
		}
		limit := int64(maxAnonymousBody)
		if v.caller.Name != "" {
			limit = MaxBody
		}
		// A page would take a form that is cut short for an empty one. The API first asks who calls.
		if r.ContentLength > limit && c.Path() != rpcPath {
			return &http.MaxBytesError{Limit: limit}
		}
		r.Body = http.MaxBytesReader(c.Response().Writer, r.Body, limit)
		return next(c)
	}
}

func changing(r *http.Request) bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// checkOrigin is origin at no cost for the usual agent, which is no browser and names the same host each time.
func (s *Server) checkOrigin(r *http.Request) error {
	usual := r.Header["Origin"] == nil && r.Header["Sec-Fetch-Site"] == nil && r.Header["X-Forwarded-Host"] == nil
	if known := s.host.Load(); usual && known != nil && *known == r.Host {
		return nil
	}
	_, err := s.origin(r)
	if usual && err == nil {
		s.host.Store(new(r.Host))
	}
	return err
}

// origin returns the origin that the browser shows, if it is one of the gateway's.
func (s *Server) origin(r *http.Request) (string, error) {
	own, known := s.addressed(r)
	if !known {
		return "", echo.NewHTTPError(http.StatusForbidden, "this host name is not the gateway's: set public_url or allowed_origins under [gateway] in config.toml")
	}
	switch from, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site"); {
	case from == own:
	case !changing(r) && r.Header.Get("Sec-Fetch-Mode") == "navigate": // as when a provider's form sends the browser back
	case slices.Contains(s.options.Settings.Origins(), from):
		return from, nil // a proxy may have put its own Host in place of the browser's
	case from != "", changing(r) && (site == "cross-site" || site == "same-site"):
		return "", echo.NewHTTPError(http.StatusForbidden, "another site may not ask this; if it is the gateway's own address, set public_url under [gateway] in config.toml")
	}
	return own, nil
}

// addressed returns the origin that a request was sent to, and whether the
// gateway answers to it. Rebinding takes a name in somebody else's DNS, so an
// address or a loopback name is always known.
func (s *Server) addressed(r *http.Request) (origin string, known bool) {
	host, scheme := r.Host, ""
	if s.trusts(remoteAddress(r)) {
		host, scheme = cmp.Or(lastValue(r, "X-Forwarded-Host"), host), lastValue(r, "X-Forwarded-Proto")
	}
	// A listed origin says by itself whether its host is reached by https.
	for _, candidate := range []string{cmp.Or(scheme, "https"), "https", "http"} {
		if origin, err := address.ParseOrigin(candidate + "://" + host); err == nil && slices.Contains(s.options.Settings.Origins(), origin) {
			return origin, true
		}
	}
	u, err := address.Parse(fmt.Sprintf("%s://%s", cmp.Or(scheme, "http"), host))
	if err != nil {
		return "", false
	}
	_, notLiteral := netip.ParseAddr(u.Hostname())
	return address.Origin(u), notLiteral == nil || address.IsLoopback(u.Hostname()) || strings.EqualFold(u.Host, s.options.Settings.Listen)
}

// peer returns the nearest address that is not a trusted proxy's. One of IPv6
// counts by its network, in which a host may pick any number.
func (s *Server) peer(r *http.Request) string {
	peer := remoteAddress(r)
	for _, hop := range slices.Backward(values(r, "X-Forwarded-For")) {
		earlier, err := netip.ParseAddr(hop)
		if withPort, bad := netip.ParseAddrPort(hop); bad == nil { // as Azure's proxies write it
			earlier, err = withPort.Addr(), nil
		}
		if !s.trusts(peer) || err != nil {
			break
		}
		peer = earlier.Unmap()
	}
	if peer.Is6() && !peer.IsLoopback() {
		return netip.PrefixFrom(peer, 64).Masked().String()
	}
	return peer.String()
}

func (s *Server) trusts(peer netip.Addr) bool {
	return slices.ContainsFunc(s.options.Settings.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(peer) })
}

func remoteAddress(r *http.Request) netip.Addr {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is in no range
	return remote.Addr().Unmap()
}

func values(r *http.Request, header string) []string {
	return strings.FieldsFunc(strings.Join(r.Header.Values(header), ","), func(c rune) bool { return c == ',' || c == ' ' })
}

// lastValue is the one that the nearest proxy added.
func lastValue(r *http.Request, header string) string {
	if all := values(r, header); len(all) > 0 {
		return all[len(all)-1]
	}
	return ""
}
