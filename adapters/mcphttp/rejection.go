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
	"github.com/toolgate/toolgate/core/server/address"
)

const (
	maxRejectionSize = largeBody
	// rejectionTimeout keeps an error body that never ends from delaying the error.
	rejectionTimeout = 2 * time.Second
	// maxComplaint is the longest text that is searched for word of the session.
	maxComplaint = 1 << 10
)

// unknownSession matches how servers say that they do not know a session. The
// last is what the TypeScript SDK says after a restart.
var unknownSession = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(unknown|invalid|expired|stale|no valid|no such|no active|no transport found for)[ _-](or \w+ )?(mcp[ _-])?session` +
		`|session.{0,80}(not[ _-]found|unknown|invalid|not valid|expired|terminated|not exist|no longer)` +
		`|server not initiali[sz]ed`)
})

// transportSession matches a complaint whose subject is plainly the MCP session,
// unlike "checkout session cs_1 has expired" or "Browser session not found".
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
	r.body, _ = io.ReadAll(io.LimitReader(resp.Body, maxRejectionSize)) // the status stands without it
	if m, err := jsonrpc.Parse(bytes.Clone(r.body)); err == nil && m.Failed {
		r.failure = m
	}
	return r
}

func (r *rejection) refusesToken() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden && len(r.challenges) > 0
}

// forgetsSession reports whether a request that named a session was turned
// away for that. It will be sent again, so an error that may come from the
// method itself, such as a tool's about a session of its own, does not count.
func (r *rejection) forgetsSession() bool {
	code, addressed := r.failure.Code(), r.failure.ID != nil
	complaint, _ := r.failure.Body.Get("message").Text()
	if addressed && (code == jsonrpc.CodeInvalidParams || code == jsonrpc.CodeInternal || !transportSession().MatchString(complaint)) {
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
	return len(r.body) <= maxComplaint && unknownSession().Match(r.body)
}

// suggestsOldTransport judges the rejection of an initialize.
func (r *rejection) suggestsOldTransport() bool {
	switch r.failure.Code() {
	case mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion, jsonrpc.CodeUnknownMethod:
		return false
	}
	return r.status == http.StatusBadRequest || r.offersNoStream()
}

func (r *rejection) offersNoStream() bool {
	return r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed
}

// silentOnEra reports whether the server never got as far as the protocol.
func (r *rejection) silentOnEra() bool {
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	}
	return r.status > http.StatusNotImplemented // some legacy servers crash on a method that they do not know
}

// settle hands the body to answer if it is the request's response, and returns
// an error otherwise.
func (r *rejection) settle(request jsonrpc.Message, answer answerFunc) error {
	// An error answer to these would be taken for a verdict on the era.
	opening := request.Method == mcp.Initialize || request.Method == mcp.Discover
	// Python's SDK writes "server-error" where others write null.
	ours := r.status/100 == 4 || sameID(request.ID, r.failure.ID)
	if !r.failure.Failed || !ours || opening && r.silentOnEra() {
		return r.err()
	}
	answer(r.failure.WithID(request.ID))
	return nil
}

func (r *rejection) err() error {
	var advice string
	switch {
	case r.status == http.StatusUnauthorized:
		advice = ": it wants a valid sign-in, which `toolgate connect` sets up"
	case r.status == http.StatusForbidden:
		advice = ": check what the account or key is allowed to do"
	case r.offersNoStream():
		advice = ": check the URL's path, which often ends in /mcp"
	case r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError:
		advice = ": try again later"
	}
	status := strings.TrimSpace(fmt.Sprint(r.status, " ", http.StatusText(r.status)))
	err := fmt.Errorf("%s answered HTTP %s%s", r.host, status, advice)
	if r.silentOnEra() {
		return unreachable(err)
	}
	return err
}

// unreachableError wraps [mcp.ErrUnreachable] without adding its text.
type unreachableError struct{ error }

func unreachable(err error) error { return unreachableError{address.RedactError(err)} }

func (e unreachableError) Unwrap() []error { return []error{e.error, mcp.ErrUnreachable} }
