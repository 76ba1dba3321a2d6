package address

import (
	"fmt"
	"net/url"
	"strings"
)

// maxRedirects is the most redirects that one request follows.
const maxRedirects = 5

// Redirect is one hop that a server asks for.
type Redirect struct {
	Method   string // of the first request
	Status   int
	From, To *url.URL
	Earlier  int // the hops before this one
}

// CheckRedirect returns nil if the hop may be followed. Only a GET or HEAD may
// change origin, and the caller must then drop its headers.
func (s Scope) CheckRedirect(r Redirect) error {
	const temporary, permanent = 307, 308 // the two that keep method and body
	from := Origin(r.From)
	if r.Earlier >= maxRedirects {
		return fmt.Errorf("%s redirects more than %d times: check the URL", from, maxRedirects)
	}
	if err := checkForm(r.To); err != nil {
		return fmt.Errorf("%s redirects to a URL that is refused: %w", from, err)
	}
	if r.From.Scheme == "https" && r.To.Scheme == "http" {
		secure := *r.To
		secure.Scheme = "https"
		if strings.EqualFold(r.From.Hostname(), r.To.Hostname()) {
			secure.Host = r.From.Host // a server behind a TLS proxy knows only its inner scheme and port
		}
		return fmt.Errorf("%s redirects to plain http, which is refused: use %s", from, describeTarget(r.From, &secure))
	}
	if err := s.CheckURL(r.To); err != nil {
		return fmt.Errorf("%s redirects to a URL that is refused: %w", from, err)
	}
	switch {
	case r.Method == "GET" || r.Method == "HEAD": //nolint:usestdlibvars // core does not import net/http
		return nil
	case Origin(r.To) != from:
		return fmt.Errorf("%s redirects to another origin, where a %s does not follow: if you trust it, use %s", from, r.Method, describeTarget(r.From, r.To))
	case r.Status != temporary && r.Status != permanent:
		return fmt.Errorf("%s redirects with status %d, which a %s does not follow: use %s", from, r.Status, r.Method, describeTarget(r.From, r.To))
	}
	return nil
}

// describeTarget describes a redirect's target by how it differs from the URL that
// the reader already has, since the path itself may be a credential.
func describeTarget(from, to *url.URL) string {
	switch to.Path {
	case from.Path:
		return Origin(to) + " with the same path"
	case from.Path + "/":
		return Origin(to) + ` with a "/" added to the end of the path`
	case strings.TrimSuffix(from.Path, "/"):
		return Origin(to) + ` without the "/" at the end of the path`
	}
	return Origin(to) + " with the path in the server's Location header (not shown, since a path may hold a key)"
}
