package endpoint

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

var (
	errNeedsSession = invalid("send initialize first, and its Mcp-Session-Id with every later request; or else name a protocol version in _meta")
	errUnbatchable  = invalid("neither initialize nor a request that names its version in _meta can be part of a batch")
	errNotAsked     = invalid("this gateway is not waiting for such a response: the request was cancelled, or another replica sent it")
)

func invalid(reason string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: reason}
}

// Post handles the body of a POST. After an error, nothing has been forwarded and
// [Exchange.Ready] will not signal.
func (x *Exchange) Post(ctx context.Context, body []byte, headers Headers) error {
	x.expect()
	defer x.complete()
	if jsonrpc.IsBatch(body) {
		return x.postBatch(ctx, body, headers)
	}
	m, err := jsonrpc.Parse(body)
	if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok {
		return x.reject(bad)
	}
	if x.HasRequest = m.Kind == jsonrpc.Request; x.HasRequest {
		x.ID = m.ID
	}
	meta := mcp.Meta(m)
	switch x.Modern = isModern(m, meta, headers); {
	case x.Modern && x.HasRequest:
		return x.postModern(ctx, m, meta, headers)
	case x.Modern: // a cancellation's id could be any client's, and the modern era has no other notification for a server
		return nil
	case x.HasRequest && m.Method == mcp.Initialize:
		return x.initialize(ctx, m)
	}
	if err := x.join(ctx, headers, x.HasRequest); err != nil {
		return err
	}
	return x.receive(&x.single, m, meta)
}

// reject returns the error for a malformed message. If that was meant as a response, it also
// fails the server's request.
func (x *Exchange) reject(bad *jsonrpc.Malformed) error {
	if bad.Kind != jsonrpc.Response {
		x.ID = bad.ID
	} else if s, _ := x.hub.find(x.route); s != nil {
		defer x.hub.release(s)
		s.answered(bad.ID, jsonrpc.Message{}, bad)
	}
	return bad.Answer().Err()
}

// postBatch splits a batch, so that the gate judges each member.
func (x *Exchange) postBatch(ctx context.Context, body []byte, headers Headers) error {
	members, err := jsonrpc.SplitBatch(body)
	if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok {
		return x.reject(bad)
	}
	if err := x.join(ctx, headers, true); err != nil {
		return err
	}
	x.Batch = true
	for _, member := range members {
		m, err := jsonrpc.Parse(member)
		switch bad, malformed := errors.AsType[*jsonrpc.Malformed](err); {
		case malformed:
			m.ID, m.Kind, err = bad.ID, jsonrpc.Request, bad.Answer().Err()
		case m.Method == mcp.Initialize || m.Method == mcp.Discover || mcp.Meta(m).Get(mcp.MetaVersion) != nil:
			err = errUnbatchable
		default:
			err = x.receive(new(call), m, mcp.Meta(m))
		}
		if m.Kind != jsonrpc.Request {
			continue
		}
		if x.HasRequest = true; err != nil {
			x.expect()
			x.complete(jsonrpc.NewFailure(m.ID, err))
		}
	}
	return nil
}

const versionHeader = "Mcp-Protocol-Version"

// Headers are a request's HTTP headers.
type Headers interface {
	Get(name string) string
	Values(name string) []string
}

// sessionMethods are refused in the modern era, because they would change state that all of a
// token's clients share.
var sessionMethods = []string{mcp.Initialize, mcp.SetLogLevel, mcp.Subscribe, mcp.Unsubscribe}

func isModern(m jsonrpc.Message, meta rawjson.Object, headers Headers) bool {
	named, announced := meta.Get(mcp.MetaVersion) != nil, mcp.IsModernVersion(headers.Get(versionHeader))
	if m.Method == mcp.Initialize { // a client that falls back to initialize may still send one of the two
		return named && announced
	}
	return named || announced || m.Method == mcp.Discover
}

func (x *Exchange) postModern(ctx context.Context, request jsonrpc.Message, meta rawjson.Object, headers Headers) (err error) {
	if err := x.checkModern(request, meta, headers); err != nil {
		return err
	}
	x.route.Session = ""
	if x.session, err = x.hub.find(x.route); x.session == nil && err == nil {
		x.session, _, err = x.hub.open(ctx, x.route)
	}
	if err != nil {
		return err
	}
	s := x.session
	if err := mcp.CheckMirror(request, s.schemas.ParamsOf(request), headers.Values); err != nil {
		return err
	}
	if request.Method == mcp.ListTools {
		x.single.observe = func(listing jsonrpc.Message) { s.schemas.Learn(mcp.ListTools, listing, func(string, error) {}) }
	}
	return s.admit(&x.single, x, request, meta)
}

func (x *Exchange) checkModern(request jsonrpc.Message, meta rawjson.Object, headers Headers) error {
	version, announced := meta.Get(mcp.MetaVersion), headers.Values(versionHeader)
	switch {
	case !version.IsString() || !meta.Get(mcp.MetaCapabilities).IsObject():
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "params._meta must have " + mcp.MetaVersion + " and " + mcp.MetaCapabilities}
	case len(announced) != 1 || !version.Is(announced[0]):
		return mcp.HeaderMismatch(versionHeader)
	case !mcp.IsModernVersion(announced[0]):
		return mcp.UnsupportedVersion(version)
	case slices.Contains(sessionMethods, request.Method):
		return &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: "this protocol version has no " + request.Method}
	case request.Method == mcp.Listen && !x.streams:
		return invalid(mcp.Listen + " is answered with a stream: send Accept: application/json, text/event-stream")
	}
	return nil
}
