package safehttp

import (
	"net/http"
	"net/url"

	"github.com/toolgate/toolgate/core/server/address"
)

// PlainClient is [Factory.Client] for a server whose plain http the user has
// accepted. That holds for its origin alone, whose addresses are checked like
// any other and reached without a proxy.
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
		resp.Header.Del("Location") // http.Client would quote it
	}
	return resp, nil
}

// checkRedirect judges a hop within the origin as if that were https.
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
