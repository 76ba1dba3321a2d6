package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay/endpoint"
	"github.com/toolgate/toolgate/ports"
)

const (
	mcpPath       = "/mcp"
	sessionHeader = "Mcp-Session-Id"
	// keepAlive is well within the minute after which proxies close a silent stream.
	keepAlive = 15 * time.Second
)

var (
	errNoToken        = echo.NewHTTPError(http.StatusUnauthorized, problem.New(problem.Denied, "send an agent's token that is still valid as Authorization: Bearer").With(createToken))
	errUserToken      = echo.NewHTTPError(http.StatusForbidden, problem.New(problem.Denied, "this token is a user's, and MCP needs an agent's").With(createToken))
	errWrongPath      = echo.NewHTTPError(http.StatusNotFound, "MCP is served at /mcp and /mcp/SERVER, over Streamable HTTP")
	errMethod         = echo.NewHTTPError(http.StatusMethodNotAllowed, "MCP is spoken by POST; GET and DELETE are for a session that initialize has opened")
	errNoStream       = echo.NewHTTPError(http.StatusNotAcceptable, "GET is answered with a stream: send Accept: text/event-stream")
	errTooLarge       = echo.NewHTTPError(http.StatusRequestEntityTooLarge, fmt.Sprintf("a message has at most %d MiB", jsonrpc.MaxSize>>20))
	errIncompleteBody = echo.NewHTTPError(http.StatusBadRequest, "the request's body broke off or came too slowly")
)

var createToken = problem.Do("an administrator can make one", problem.CreateToken, "NAME")

// MCP serves the agents of the server's accounts at /mcp and /mcp/SERVER.
func (s *Server) MCP(config endpoint.Config) {
	s.hub = endpoint.New(config, s.options.Accounts)
	s.AddWorker(s.hub.Run)
	for _, path := range []string{mcpPath, mcpPath + "/", mcpPath + "/:server", mcpPath + "/:server/"} {
		s.echo.Any(path, s.mcp)
	}
}

func isMCP(c echo.Context) bool {
	return c.Path() == mcpPath || strings.HasPrefix(c.Path(), mcpPath+"/")
}

func (s *Server) mcp(c echo.Context) error {
	r := c.Request()
	route, err := s.checkAgentRequest(c)
	if err != nil {
		return refuseMCP(c, nil, err)
	}
	plain, streams := accepts(r)
	x := s.hub.NewExchange(route, streams)
	defer x.Close()
	switch {
	case r.Method == http.MethodPost:
		var body []byte
		if body, err = readMessage(r, x); err == nil {
			err = x.Post(r.Context(), bytes.TrimPrefix(body, []byte("\ufeff")), r.Header)
		}
	case route.Session == "" || r.Method != http.MethodGet && r.Method != http.MethodDelete:
		c.Response().Header().Set("Allow", http.MethodPost)
		err = errMethod
	case r.Method == http.MethodDelete:
		if err = s.hub.Delete(route); err == nil {
			return c.NoContent(http.StatusNoContent)
		}
	case !streams:
		err = errNoStream
	default:
		err = x.Listen(r.Context(), r.Header)
	}
	if err != nil {
		return refuseMCP(c, x.ID, err)
	}
	respond(c, x, plain, streams)
	return nil
}

// checkAgentRequest is checkRequest for a request that needs an agent's token. The agent's own limits replace the API's.
func (s *Server) checkAgentRequest(c echo.Context) (route endpoint.Route, err error) {
	r, v := c.Request(), requestOf(c)
	if err := s.checkOrigin(r); err != nil {
		return route, err
	}
	if v.token = bearer(r); !v.token.IsZero() {
		v.caller, err = s.options.Accounts.ByToken(r.Context(), v.token)
	}
	switch {
	case v.caller.Agent != "":
		return endpoint.Route{Caller: v.caller, Token: v.token, Server: c.Param("server"), Session: r.Header.Get(sessionHeader)}, nil
	case err != nil && !errors.Is(err, accounts.ErrUnauthenticated): // It may be an agent, which has no rate limit here.
		return route, err
	case !v.withinRate():
		return route, s.overRate(r.Context())
	case v.caller.Name != "":
		return route, errUserToken
	}
	return route, errNoToken
}

// accepts reports whether a client takes plain JSON, and whether it takes a stream.
func accepts(r *http.Request) (plain, streams bool) {
	accept := strings.ToLower(strings.Join(r.Header["Accept"], ","))
	if accept == "" || strings.Contains(accept, "*/*") {
		return true, true
	}
	streams = strings.Contains(accept, streamType)
	return !streams || strings.Contains(accept, echo.MIMEApplicationJSON), streams
}

func readMessage(r *http.Request, x *endpoint.Exchange) ([]byte, error) {
	if r.ContentLength > jsonrpc.MaxSize {
		return nil, errTooLarge
	}
	if r.ContentLength < 0 {
		return readUnsized(r.Body, x)
	}
	if r.ContentLength > endpoint.SmallBody {
		if err := x.Reserve(r.ContentLength); err != nil {
			return nil, err
		}
	}
	body := make([]byte, r.ContentLength)
	if _, err := io.ReadFull(r.Body, body); err != nil {
		return nil, errIncompleteBody
	}
	return body, nil
}

func readUnsized(source io.Reader, x *endpoint.Exchange) ([]byte, error) {
	var body bytes.Buffer
	for {
		_, err := io.CopyN(&body, source, endpoint.SmallBody)
		switch {
		case body.Len() > jsonrpc.MaxSize:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			return body.Bytes(), nil
		case err != nil:
			return nil, errIncompleteBody
		}
		if err := x.Reserve(endpoint.SmallBody); err != nil {
			return nil, err
		}
	}
}

// refuseMCP answers an MCP request that failed before it reached a server.
func refuseMCP(c echo.Context, id jsonrpc.ID, err error) error {
	status, header := http.StatusInternalServerError, c.Response().Header()
	plain, isHTTP := errors.AsType[*echo.HTTPError](err)
	fault, isFault := errors.AsType[*jsonrpc.Error](err)
	switch _, failed := errors.AsType[endpoint.ServerError](err); {
	case c.Request().Context().Err() != nil:
		status = statusClientLeft
	case isHTTP:
		message := fmt.Sprint(plain.Message)
		if p, ok := plain.Message.(*problem.Problem); ok {
			message = problem.Describe(p, requestOf(c).server.options.Wording)
		}
		status, err = plain.Code, invalidRequest(message)
	case failed && id != nil:
		status = http.StatusOK
	case failed, errors.Is(err, endpoint.ErrStopping):
		status = http.StatusServiceUnavailable
	case errors.Is(err, endpoint.ErrNoServer), errors.Is(err, endpoint.ErrNoSession):
		status, err = http.StatusNotFound, invalidRequest(problem.Describe(err, requestOf(c).server.options.Wording))
	case errors.Is(err, endpoint.ErrBusy):
		status = http.StatusTooManyRequests
	case errors.Is(err, ports.ErrUnreachable):
		status, err = http.StatusServiceUnavailable, errOutage
	case isFault:
		status = max(http.StatusBadRequest, modernStatus(fault.Code))
	default:
		requestOf(c).server.options.Log.Error().Err(err).Str("route", c.Path()).Msg("request failed")
		err = errors.New(fmt.Sprint(errInternal.Message))
	}
	switch status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", challenge(c))
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	return c.JSONBlob(status, jsonrpc.NewFailure(id, err).Raw)
}

// statusClientLeft is only ever seen in logs and metrics.
const statusClientLeft = 499

func invalidRequest(reason string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: reason}
}

func challenge(c echo.Context) string {
	if requestOf(c).token.IsZero() {
		return `Bearer realm="toolgate"`
	}
	return `Bearer realm="toolgate", error="invalid_token"`
}

// modernStatus is the HTTP status that the modern era gives an error code.
func modernStatus(code int64) int {
	switch code {
	case mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion:
		return http.StatusBadRequest
	case jsonrpc.CodeUnknownMethod:
		return http.StatusNotFound
	}
	return http.StatusOK
}

const streamType = "text/event-stream"

// Header values that all responses share.
var (
	contentJSON = []string{echo.MIMEApplicationJSON}
	noStore     = []string{"no-store"}
)

// respond answers with plain JSON if nothing but answers comes, and with a
// stream from the moment that anything else must go out, a keep-alive included.
func respond(c echo.Context, x *endpoint.Exchange, plain, streams bool) {
	r, w := c.Request(), c.Response()
	if r.Method == http.MethodPost && !x.HasRequest {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	keepAliveTimer := time.NewTimer(keepAlive)
	defer keepAliveTimer.Stop()
	if r.Method == http.MethodGet {
		keepAliveTimer.Reset(0)
	} else if !streams {
		keepAliveTimer.Stop()
	}
	for {
		select {
		case <-x.Ready():
		case <-keepAliveTimer.C:
		case <-r.Context().Done():
			return
		}
		messages, last := x.Next()
		if x.Session != "" && !w.Committed && (!last || len(messages) > 0 && !messages[len(messages)-1].Failed) {
			w.Header().Set(sessionHeader, x.Session)
		}
		if last && plain && !w.Committed && onlyAnswers(messages) {
			writeAnswers(w, x, messages)
			return
		}
		if writeEvents(w, messages) != nil || last {
			return
		}
		keepAliveTimer.Reset(keepAlive)
	}
}

func onlyAnswers(messages []jsonrpc.Message) bool {
	return len(messages) > 0 && !slices.ContainsFunc(messages, func(m jsonrpc.Message) bool { return m.Kind != jsonrpc.Response })
}

func writeAnswers(w *echo.Response, x *endpoint.Exchange, answers []jsonrpc.Message) {
	status, body := http.StatusOK, answers[0].Raw
	if x.Modern {
		status = modernStatus(answers[0].Code())
	} else if x.Batch {
		all := make([]rawjson.Value, len(answers))
		for i, answer := range answers {
			all[i] = answer.Raw
		}
		body = rawjson.Array(all...)
	}
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = contentJSON, []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone needs nothing more
}

// writeEvents writes a comment if there are no messages.
func writeEvents(w *echo.Response, messages []jsonrpc.Message) (err error) {
	write := func(text []byte) {
		if err == nil {
			_, err = w.Write(text)
		}
	}
	if !w.Committed {
		w.Header().Set("Content-Type", streamType)
		w.Header().Set("X-Accel-Buffering", "no")
	}
	if len(messages) == 0 {
		write([]byte(": keep-alive\n\n"))
	}
	for _, m := range messages {
		write([]byte("event: message\ndata: "))
		write(m.Raw)
		write([]byte("\n\n"))
	}
	if err != nil {
		return err
	}
	return http.NewResponseController(w.Writer).Flush()
}
