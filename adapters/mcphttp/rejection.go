package mcphttp

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/address"
)

const (
	maxRejectionSize = largeBody
	// rejectionTimeout keeps an error body that never ends from delaying the error.
	rejectionTimeout = 2 * time.Second
	// maxSessionError is the longest error body that is searched for a mention of the session.
	maxSessionError = 1 << 10
)

// unknownSession matches how servers say that they do not know a session. The
// last is what the TypeScript SDK says after a restart.
var unknownSession = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(unknown|invalid|expired|stale|no valid|no such|no active|no transport found for)[ _-](or \w+ )?(mcp[ _-])?session` +
		`|session.{0,80}(not[ _-]found|unknown|invalid|not valid|expired|terminated|not exist|no longer)` +
		`|server not initiali[sz]ed`)
})

// transportSession matches an error message that is clearly about the MCP session, unlike
// "checkout session cs_1 has expired" or "Browser session not found".
var transportSession = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)mcp[ _-]session|^((bad request|not found|unauthorized): )?` +
		`(server not initiali[sz]ed|((unknown|invalid|or|expired|stale|no|valid|such|active) )*session( id)?` +
		`( (not|found|or|is|has|been|expired|terminated|invalid|unknown|provided))*)([.:,;]|$)`)
})

// rejection is an answer whose status is not 2xx.
type rejection struct {
	host       string
	status     int
	challenges []string
	body       []byte
	failure    jsonrpc.Message // the body, if that is a JSON-RPC error
}

func (c *connection) readRejection(resp *http.Response) *rejection {
	defer resp.Body.Close()
	defer time.AfterFunc(rejectionTimeout, func() { resp.Body.Close() }).Stop()
	r := &rejection{host: c.host, status: resp.StatusCode}
	if sameOrigin(resp.Request.URL, c.url) {
		r.challenges = resp.Header.Values("WWW-Authenticate")
	}
	r.body, _ = io.ReadAll(io.LimitReader(resp.Body, maxRejectionSize)) // the status is enough if the body cannot be read
	if m, err := jsonrpc.Parse(bytes.Clone(r.body)); err == nil && m.Failed {
		r.failure = m
	}
	return r
}

func (r *rejection) refusesToken() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden && len(r.challenges) > 0
}

// isUnknownSession reports whether a request was rejected because the server does not know its
// session. Such a request is sent again, so an error that may come from the method itself,
// such as a tool's error about a session of its own, does not count.
func (r *rejection) isUnknownSession() bool {
	code, addressed := r.failure.Code(), r.failure.ID != nil
	message, _ := r.failure.Body.Get("message").Text()
	if addressed && (code == jsonrpc.CodeInvalidParams || code == jsonrpc.CodeInternal || !transportSession().MatchString(message)) {
		return false
	}
	switch r.status {
	case http.StatusNotFound:
		return !addressed || r.namesSession()
	case http.StatusBadRequest:
		return r.namesSession()
	case http.StatusUnauthorized:
		blamesToken := func(challenge string) bool { return strings.Contains(challenge, "invalid_token") }
		return r.namesSession() && !slices.ContainsFunc(r.challenges, blamesToken)
	}
	return false
}

func (r *rejection) namesSession() bool {
	return len(r.body) <= maxSessionError && unknownSession().Match(r.body)
}

// suggestsSSE reports whether the rejection of an initialize looks like that of an HTTP+SSE server.
func (r *rejection) suggestsSSE() bool {
	switch r.failure.Code() {
	case mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion, jsonrpc.CodeUnknownMethod:
		return false
	}
	return r.status == http.StatusBadRequest || r.offersNoStream()
}

func (r *rejection) offersNoStream() bool {
	return r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed
}

// beforeProtocol reports whether the request was rejected before it reached the protocol, so
// that the rejection says nothing about the server's era.
func (r *rejection) beforeProtocol() bool {
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	}
	return r.status > http.StatusNotImplemented // some legacy servers crash on a method that they do not know
}

// deliver passes the body to answer if it is the request's JSON-RPC response, and returns an error otherwise.
func (r *rejection) deliver(request jsonrpc.Message, answer answerFunc) error {
	// An error response to a handshake would be taken as evidence of the server's era.
	opening := request.Method == mcp.Initialize || request.Method == mcp.Discover
	// Python's SDK writes "server-error" where others write null.
	ours := r.status/100 == 4 || sameID(request.ID, r.failure.ID)
	if !r.failure.Failed || !ours || opening && r.beforeProtocol() {
		return r.err()
	}
	answer(r.failure.WithID(request.ID))
	return nil
}

// err describes the rejection by its status alone, since the body may hold secrets.
func (r *rejection) err() error {
	status := strings.TrimSpace(fmt.Sprint(r.status, " ", http.StatusText(r.status)))
	p := problem.New(problem.Unavailable, "%s answered HTTP %s", r.host, status)
	switch {
	case r.status == http.StatusUnauthorized:
		p = p.With(problem.Do("it wants a valid sign-in; set one up", problem.ConnectServer, ""))
		p.Code = problem.SignInNeeded
	case r.status == http.StatusForbidden:
		p = p.With(problem.Advise("check what the account or key is allowed to do"))
		p.Code = problem.Denied
	case r.offersNoStream():
		p = p.With(problem.Advise("check the URL's path, which often ends in /mcp"))
	case r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError:
		p = p.With(problem.Advise("try again later"))
	}
	if r.beforeProtocol() {
		return unreachable(p)
	}
	return p
}

// unreachable marks an error as [mcp.ErrUnreachable], and removes any URL from its text.
func unreachable(err error) error { return mcp.Unreachable(address.RedactError(err)) }
