// Package extrahttp adds to the HTTP requests of one connection to a server: its
// cookies and, if a bridge's command line asks, headers from a command and timeouts.
//
// Headers and cookies go to the server's own origin and nowhere else. Cookies
// stay in memory. A request is repeated only after a 401, and only once.
package extrahttp

import (
	"net/http"
	"net/http/cookiejar"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
)

// Options say what to add. The zero Options add cookies.
type Options struct {
	Command   *Command
	NoCookies bool
	// HeadersTimeout bounds the wait for an answer to begin, and BodyTimeout each
	// gap within it. Zero is no bound.
	HeadersTimeout, BodyTimeout time.Duration
}

type transport struct {
	Options
	next   http.RoundTripper
	origin string
	// written is the Authorization among the server's own headers, if any.
	written string
	jar     *cookiejar.Jar
	// hasCookies spares the many servers that set none a look into the jar.
	hasCookies atomic.Bool
}

// Wrap returns a client like guarded, with the additions for one server.
func Wrap(guarded *http.Client, remote *server.Remote, o Options) *http.Client {
	jar, _ := cookiejar.New(nil) // never fails
	t := &transport{Options: o, next: guarded.Transport, written: remote.Authorization().Reveal(), jar: jar}
	if u, err := address.Parse(remote.URL.Reveal()); err == nil { // otherwise no request is made
		t.origin = address.Origin(u)
	}
	wrapped := *guarded
	wrapped.Transport = t
	return &wrapped
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.Command == nil || !t.isOwn(req) {
		return t.send(req, nil)
	}
	sent := t.Command.Headers()
	resp, err := t.send(req, *sent)
	// A request that came with a sign-in's token was refused for that token.
	if err != nil || resp.StatusCode != http.StatusUnauthorized || t.signedIn(req) {
		return resp, err
	}
	resp.Body.Close()
	if err := t.Command.replace(req.Context(), sent); err != nil {
		return nil, err
	}
	again := *req
	if req.GetBody != nil {
		if again.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.send(&again, *t.Command.Headers())
}

func (t *transport) isOwn(req *http.Request) bool { return address.Origin(req.URL) == t.origin }

// signedIn reports whether a request bears a sign-in's token.
func (t *transport) signedIn(req *http.Request) bool {
	sent := req.Header.Get("Authorization")
	return sent != "" && sent != t.written
}

func (t *transport) send(req *http.Request, printed []server.Header) (*http.Response, error) {
	var cookies []*http.Cookie
	if t.hasCookies.Load() && t.isOwn(req) {
		cookies = t.jar.Cookies(req.URL)
	}
	if len(printed)+len(cookies) > 0 {
		req = t.dress(req, printed, cookies)
	}
	resp, err := t.timed(req)
	if err == nil && !t.NoCookies && resp.Header["Set-Cookie"] != nil && t.isOwn(req) {
		set := resp.Cookies()
		for _, cookie := range set {
			cookie.Domain = "" // a load balancer may name another, and they stay with this origin anyway
		}
		t.jar.SetCookies(req.URL, set)
		t.hasCookies.Store(true)
	}
	return resp, err
}

func (t *transport) dress(plain *http.Request, printed []server.Header, cookies []*http.Cookie) *http.Request {
	req := *plain
	req.Header = plain.Header.Clone()
	for _, h := range printed {
		if !t.signedIn(plain) || !h.IsAuthorization() {
			req.Header.Set(h.Name, h.Value.Reveal())
		}
	}
	if req.Header.Get("Cookie") == "" {
		for _, cookie := range cookies {
			req.AddCookie(cookie)
		}
	}
	return &req
}
