// Package extrahttp adds what a bridge's command line asks of its HTTP
// requests: an Authorization header, headers from a command, cookies and timeouts.
//
// Headers and cookies go to the server's own origin and nowhere else. Cookies
// stay in memory. A request is repeated only after a 401, and only once.
package extrahttp

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"time"

	"github.com/toolgate/toolgate/core/address"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// Options say what to add. The zero Options add cookies.
type Options struct {
	// Authorization is sent with requests that have none.
	Authorization secret.Text
	Command       *Command
	NoCookies     bool
	// HeadersTimeout bounds the wait for an answer to begin, and BodyTimeout each
	// gap within it. Zero is no bound.
	HeadersTimeout, BodyTimeout time.Duration
}

type transport struct {
	Options
	next   http.RoundTripper
	origin string
	jar    *cookiejar.Jar
}

// Wrap returns a client like guarded, with the additions for the server at u.
func Wrap(guarded *http.Client, u *url.URL, o Options) *http.Client {
	jar, _ := cookiejar.New(nil) // never fails
	wrapped := *guarded
	wrapped.Transport = &transport{Options: o, next: guarded.Transport, origin: address.Origin(u), jar: jar}
	return &wrapped
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if address.Origin(req.URL) != t.origin {
		return t.timed(req)
	}
	if t.Command == nil {
		return t.send(req, nil)
	}
	sent := t.Command.Headers()
	resp, err := t.send(req, *sent)
	// A request that came with a sign-in's token was refused for that token.
	if err != nil || resp.StatusCode != http.StatusUnauthorized || req.Header.Get("Authorization") != "" {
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

func (t *transport) send(req *http.Request, printed []server.Header) (*http.Response, error) {
	cookies := t.jar.Cookies(req.URL)
	if len(printed)+len(cookies) > 0 || !t.Authorization.IsZero() {
		req = t.dress(req, printed, cookies)
	}
	resp, err := t.timed(req)
	if err == nil && !t.NoCookies && resp.Header["Set-Cookie"] != nil {
		set := resp.Cookies()
		for _, cookie := range set {
			cookie.Domain = "" // a load balancer may name another, and they stay with this origin anyway
		}
		t.jar.SetCookies(req.URL, set)
	}
	return resp, err
}

func (t *transport) dress(plain *http.Request, printed []server.Header, cookies []*http.Cookie) *http.Request {
	req := *plain
	req.Header = plain.Header.Clone()
	signedIn := req.Header.Get("Authorization") != ""
	if !signedIn && !t.Authorization.IsZero() {
		req.Header.Set("Authorization", t.Authorization.Reveal())
	}
	for _, h := range printed {
		if !signedIn || !h.IsAuthorization() {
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
