package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/ports"
)

// MaxBody is the size of the largest request, in bytes.
const MaxBody = 4 << 20

// maxAnonymousBody is enough for a name and a password.
const maxAnonymousBody = 16 << 10

// securityHeaders sets the headers that every response has. A handler may replace Cache-Control.
func securityHeaders(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		h := c.Response().Header()
		c.Response().Writer = deadlineWriter{c.Response().Writer}
		if isMCP(c) { // a browser never renders these responses, which need a token in a header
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

// deadlineWriter gives each write its own deadline.
type deadlineWriter struct{ http.ResponseWriter }

func (w deadlineWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)) // a recorder has none
	return w.ResponseWriter.Write(p)
}

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// checkRequest checks where a request comes from, finds out whose it is, and limits it.
func (s *Server) checkRequest(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) (err error) {
		r, v := c.Request(), requestOf(c)
		if v.origin, err = s.origin(r); err != nil {
			return err
		}
		// HSTS applies to every port of the host, so it is set only on the default port of a public name.
		if host, https := strings.CutPrefix(v.origin, "https://"); https && !strings.Contains(host, ":") && !address.IsLoopback(host) {
			c.Response().Header().Set("Strict-Transport-Security", "max-age=31536000")
		}
		if err := v.identify(c); err != nil {
			return err
		}
		if !v.withinRate() {
			c.Response().Header().Set("Retry-After", "1")
			return s.overRate(r.Context())
		}
		limit := int64(maxAnonymousBody)
		if v.caller.Name != "" {
			limit = MaxBody
		}
		// A page would read a truncated form as an empty one. The API checks the size after it has checked the caller.
		if r.ContentLength > limit && c.Path() != rpcPath {
			return &http.MaxBytesError{Limit: limit}
		}
		r.Body = http.MaxBytesReader(c.Response().Writer, r.Body, limit)
		return next(c)
	}
}

func isUnsafeMethod(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead
}

// checkOrigin checks a request as origin does, with a fast path for the usual
// agent, which is not a browser and names the same host each time.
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
	own, known := s.requestOrigin(r)
	if !known {
		return "", echo.NewHTTPError(http.StatusForbidden, "this host name is not the gateway's: set public_url or allowed_origins under [gateway] in config.toml")
	}
	switch from, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site"); {
	case from == own:
	case !isUnsafeMethod(r) && r.Header.Get("Sec-Fetch-Mode") == "navigate": // as when a provider's form sends the browser back
	case slices.Contains(s.options.Settings.Origins(), from):
		return from, nil // a proxy may have put its own Host in place of the browser's
	case from != "", isUnsafeMethod(r) && (site == "cross-site" || site == "same-site"):
		return "", echo.NewHTTPError(http.StatusForbidden, "another site may not ask this; if it is the gateway's own address, set public_url under [gateway] in config.toml")
	}
	return own, nil
}

// requestOrigin returns the origin that a request was sent to, and whether the
// gateway answers to it. DNS rebinding needs a name in somebody else's DNS,
// so an IP address or a loopback name is always accepted.
func (s *Server) requestOrigin(r *http.Request) (origin string, known bool) {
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

// peer returns the nearest address that is not a trusted proxy's. For IPv6 it
// returns the /64 network, in which one host can choose any address.
func (s *Server) peer(r *http.Request) string {
	peer := remoteAddress(r)
	for _, hop := range slices.Backward(headerValues(r, "X-Forwarded-For")) {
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

func headerValues(r *http.Request, header string) []string {
	return strings.FieldsFunc(strings.Join(r.Header.Values(header), ","), func(c rune) bool { return c == ',' || c == ' ' })
}

// lastValue returns the value of a header that the nearest proxy added.
func lastValue(r *http.Request, header string) string {
	if all := headerValues(r, header); len(all) > 0 {
		return all[len(all)-1]
	}
	return ""
}

// The rate limit of one user, one agent, or one address without a sign-in.
const (
	requestsPerSecond = 50
	requestBurst      = 500
)

const tooManyRequests = "too many requests: wait a second"

// overRate refuses a request above the rate limit. During an outage it names that instead, since clients then retry.
func (s *Server) overRate(ctx context.Context) error {
	if err := s.options.Accounts.Ping(ctx); errors.Is(err, ports.ErrUnreachable) {
		return err
	}
	return echo.NewHTTPError(http.StatusTooManyRequests, tooManyRequests)
}

// withinRate counts a request against its caller, so that anonymous requests cannot use up a user's limit.
func (v *request) withinRate() bool {
	who := "peer " + v.peer
	if v.caller.Name != "" || v.caller.Agent != "" {
		who = "caller " + v.caller.Name + "/" + v.caller.Agent
	}
	return v.server.limiter.allow(who, time.Now())
}

type limiter struct {
	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	swept   time.Time
}

func (l *limiter) allow(who string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buckets == nil {
		l.buckets = map[string]*rate.Limiter{}
	}
	if now.Sub(l.swept) > time.Minute { // a full bucket is as good as none
		maps.DeleteFunc(l.buckets, func(_ string, b *rate.Limiter) bool { return b.TokensAt(now) >= requestBurst })
		l.swept = now
	}
	if l.buckets[who] == nil {
		l.buckets[who] = rate.NewLimiter(requestsPerSecond, requestBurst)
	}
	return l.buckets[who].AllowN(now, 1)
}
