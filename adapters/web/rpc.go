package web

import (
	"errors"
	"io"
	"mime"
	"net/http"

	"github.com/labstack/echo/v4"
	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

const rpcPath = "/rpc"

// The API's own error codes.
const (
	codeFailed          = -32000
	codeUnauthenticated = -32001
	codeForbidden       = -32003
)

func (s *Server) rpc() echo.HandlerFunc {
	methods := map[string]admin.AnyMethod{}
	for _, m := range admin.Methods() {
		methods[m.Name()] = m
	}
	return func(c echo.Context) error {
		body, err := readRPC(c)
		if err != nil {
			return err
		}
		var answers []rawjson.Value
		batch := jsonrpc.IsBatch(body)
		if _, err := jsonrpc.SplitBatch(body); batch && err != nil {
			batch = false // the array as a whole is refused
		}
		for m, err := range jsonrpc.ParseAll(body) {
			if malformed, ok := errors.AsType[*jsonrpc.Malformed](err); ok {
				answers = append(answers, malformed.Answer().Raw)
			} else if answer := s.answer(c, methods[m.Method], m, batch); m.Kind != jsonrpc.Notification {
				answers = append(answers, answer.Raw)
			}
		}
		switch {
		case len(answers) == 0:
			return c.NoContent(http.StatusNoContent)
		case batch:
			return c.JSONBlob(http.StatusOK, rawjson.Array(answers...))
		}
		return c.JSONBlob(c.Response().Status, answers[0])
	}
}

func readRPC(c echo.Context) ([]byte, error) {
	if err := admin.SignedIn.Check(Caller(c)); err != nil {
		return nil, err
	}
	// A request with a token cannot be forged by another site, and curl labels every body as a form.
	kind, _, _ := mime.ParseMediaType(c.Request().Header.Get("Content-Type"))
	if kind != echo.MIMEApplicationJSON && requestOf(c).token.IsZero() {
		return nil, echo.NewHTTPError(http.StatusUnsupportedMediaType, "send Content-Type: application/json")
	}
	if err := checkCSRF(c); err != nil {
		return nil, err
	}
	return io.ReadAll(c.Request().Body)
}

// answer looks the caller up for each message: an earlier one of the batch may have changed their role.
func (s *Server) answer(c echo.Context, method admin.AnyMethod, m jsonrpc.Message, batch bool) jsonrpc.Message {
	switch {
	case batch && !requestOf(c).withinRate():
		return jsonrpc.NewFailure(m.ID, &jsonrpc.Error{Code: codeFailed, Message: tooManyRequests})
	case m.Kind == jsonrpc.Response:
		return jsonrpc.NewFailure(m.ID, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "a request names a method"})
	case method == nil:
		return jsonrpc.NewFailure(m.ID, &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: "there is no such method: docs/reference/api.md lists them"})
	}
	ctx := problem.WithWording(c.Request().Context(), s.wordForAPI)
	var result rawjson.Value
	caller, err := requestOf(c).currentCaller(ctx)
	if err == nil {
		result, err = method.CallJSON(ctx, s.options.API, caller, m.Raw.Get("params"))
	}
	if err != nil {
		if errors.Is(err, ports.ErrUnreachable) {
			c.Response().Status = http.StatusServiceUnavailable // A batch keeps 200, since its other calls may have run.
		}
		failure := s.rpcError(err)
		s.logCall(c, zerolog.InfoLevel, method, failure.Code)
		return jsonrpc.NewFailure(m.ID, failure)
	}
	level := zerolog.DebugLevel
	if method.Changes() {
		level = zerolog.InfoLevel
	}
	s.logCall(c, level, method, 0)
	return jsonrpc.NewResult(m.ID, result.Object())
}

// logCall logs one API call. The request's own log line is not enough, since its status is 200 even if the call fails.
func (s *Server) logCall(c echo.Context, level zerolog.Level, method admin.AnyMethod, code int64) {
	v := requestOf(c)
	s.options.Log.WithLevel(level).Str("rpc", method.Name()).Int64("code", code).Str("peer", v.peer).Str("user", v.caller.Name).Msg("call")
}

func postOnly(c echo.Context) error {
	c.Response().Header().Set("Allow", http.MethodPost)
	return echo.NewHTTPError(http.StatusMethodNotAllowed, "the API takes JSON-RPC 2.0 by POST")
}

// errorData is the data of an API error that is a problem.
type errorData struct {
	Field    string           `json:"field,omitzero"`
	Code     problem.Code     `json:"code"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
}

func (s *Server) rpcError(err error) *jsonrpc.Error {
	failure := &jsonrpc.Error{Code: codeFailed, Message: problem.Describe(err, s.wordForAPI)}
	data := errorData{problem.FieldOf(err), problem.CodeOf(err), admin.ForAPI(problem.Remedies(err)...)}
	if data.Code != "" {
		failure.Data = rawjson.Encode(data)
	}
	switch {
	case errors.Is(err, accounts.ErrUnauthenticated):
		failure.Code = codeUnauthenticated
	case errors.Is(err, admin.ErrForbidden):
		failure.Code = codeForbidden
	case data.Field != "":
		failure.Code = jsonrpc.CodeInvalidParams
	}
	return failure
}

// rpcRefusal is the body for a request that was refused before it was read.
func rpcRefusal(status int, message string) rawjson.Value {
	failure := &jsonrpc.Error{Code: codeFailed, Message: message}
	switch status {
	case http.StatusUnauthorized:
		failure.Code = codeUnauthenticated
	case http.StatusForbidden:
		failure.Code = codeForbidden
	}
	return jsonrpc.NewFailure(nil, failure).Raw
}
