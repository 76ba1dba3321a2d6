package mcphttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
	jsonType      = "application/json"
	streamType    = "text/event-stream"

	// maxTokenTries is how many times a request is sent before the rejection of its token is final.
	maxTokenTries = 4
)

// Header values that all requests share.
var (
	contentJSON  = []string{jsonType}
	acceptBoth   = []string{jsonType + ", " + streamType}
	acceptStream = []string{streamType}
)

var errUnknownSession = errors.New("the server no longer knows the session")

// session holds the session id and protocol version from initialize, as header values. Either may be nil.
type session struct{ id, version []string }

func (s *session) hasID() bool { return s != nil && s.id != nil }

// exchange is an HTTP request that can be made more than once.
type exchange struct {
	method  string
	url     *url.URL
	header  http.Header
	body    []byte
	session *session
	// inSession says that the request names a session, in a header or in its URL.
	inSession bool
	// listening says that it opens the server's own stream.
	listening bool
	// refusals counts how often its credentials have been rejected.
	refusals int
	// If caller is set and has ended, the request is not sent, since its cancellation might
	// already have reached the server.
	caller context.Context
	// timer, if set, enforces sendTimeout. It is paused while a new token is fetched, because
	// a person may have to sign in.
	timer *time.Timer
}

func headerValue(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

func extraHeaders(headers []server.Header) http.Header {
	extra := http.Header{"User-Agent": {"toolgate"}}
	for _, h := range headers {
		name := http.CanonicalHeaderKey(h.Name)
		if strings.HasSuffix(name, "Idempotency-Key") {
			name = strings.ToLower(name) // with the canonical spelling, net/http would repeat a POST that broke off
		}
		extra[name] = []string{h.Value.Reveal()}
	}
	return extra
}

func (c *connection) header(accept []string, s *session) http.Header {
	h := make(http.Header, 8)
	maps.Copy(h, c.extra)
	if accept != nil {
		h["Accept"] = accept
	}
	if s.hasID() {
		h[sessionHeader] = s.id
	}
	if s != nil && s.version != nil {
		h[versionHeader] = s.version
	}
	return h
}

func (c *connection) legacyPost(m jsonrpc.Message) *exchange {
	s := c.session.Load()
	return &exchange{
		method: http.MethodPost, url: c.url, header: c.header(acceptBoth, s), body: m.Raw,
		session: s, inSession: s.hasID(),
	}
}

func (c *connection) streamGet(s *session, lastEventID string) *exchange {
	x := &exchange{method: http.MethodGet, url: c.url, header: c.header(acceptStream, s), inSession: s.hasID()}
	if lastEventID != "" {
		x.header.Set("Last-Event-ID", lastEventID)
	}
	return x
}

// do sends the request, and sends it again for as long as a rejected token can be replaced. It
// returns exactly one of a 2xx response, the server's rejection and an error.
func (c *connection) do(ctx context.Context, x *exchange) (*http.Response, *rejection, error) {
	for {
		resp, token, err := c.attempt(ctx, x)
		if err != nil || resp.StatusCode/100 == 2 {
			return resp, nil, err
		}
		rejected := c.readRejection(resp)
		if x.method == http.MethodGet && rejected.offersNoStream() {
			return nil, rejected, nil // many servers say 404 for a GET that they have no route for
		}
		if x.inSession && rejected.isUnknownSession() {
			return nil, nil, c.markLost(fmt.Errorf("%w (HTTP %d from %s)", errUnknownSession, rejected.status, c.host))
		}
		if c.Credentials == nil || !rejected.refusesToken() {
			return nil, rejected, nil
		}
		refusal := ports.TokenRejection{Token: token, Status: rejected.status, Challenges: rejected.challenges, PriorRejections: x.refusals, Listening: x.listening}
		x.refusals++
		if err := c.refused(ctx, x, refusal); err != nil {
			return nil, nil, unreachable(err)
		}
		if x.refusals >= maxTokenTries {
			return nil, nil, rejected.err()
		}
		x.header = maps.Clone(x.header) // the transport may still be reading the old one
	}
}

func (c *connection) refused(ctx context.Context, x *exchange, refusal ports.TokenRejection) error {
	if x.timer != nil && x.timer.Stop() {
		defer x.timer.Reset(sendTimeout)
	}
	return c.Credentials.Rejected(ctx, refusal)
}

// attempt sends the request once, and also returns the token that it carried.
func (c *connection) attempt(ctx context.Context, x *exchange) (resp *http.Response, token secret.Text, err error) {
	if c.Credentials != nil {
		if token, err = c.Credentials.Token(ctx); err != nil {
			return nil, token, unreachable(err)
		}
	}
	if x.caller != nil && x.caller.Err() != nil {
		return nil, token, context.Cause(x.caller)
	}
	if !token.IsZero() {
		x.header["Authorization"] = []string{"Bearer " + token.Reveal()}
	} else if written := c.extra["Authorization"]; written != nil {
		x.header["Authorization"] = written
	} else {
		delete(x.header, "Authorization")
	}
	req := (&http.Request{Method: x.method, URL: x.url, Header: x.header}).WithContext(ctx)
	if x.body != nil {
		x.header["Content-Type"] = contentJSON
		req.ContentLength, req.GetBody = int64(len(x.body)), x.openBody
		req.Body, _ = x.openBody()
	}
	if resp, err = c.Client.Do(req); err != nil {
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%s closed the connection without answering; the request may have run", c.host)
		}
		return nil, token, unreachable(err)
	}
	return resp, token, nil
}

func (x *exchange) openBody() (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(x.body)), nil
}

// hasType reports whether a response has this media type, whatever its parameters.
func hasType(resp *http.Response, mediaType string) bool {
	found, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(found), mediaType)
}

func sameOrigin(a, b *url.URL) bool { return address.Origin(a) == address.Origin(b) }
