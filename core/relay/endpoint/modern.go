package endpoint

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const versionHeader = "Mcp-Protocol-Version"

// Headers are a request's HTTP headers.
type Headers interface {
	Get(name string) string
	Values(name string) []string
}

// sessionMethods would change what all of a token's modern clients share.
var sessionMethods = []string{mcp.Initialize, mcp.SetLogLevel, mcp.Subscribe, mcp.Unsubscribe}

func isModern(m jsonrpc.Message, meta rawjson.Object, headers Headers) bool {
	named, announced := meta.Get(mcp.MetaVersion) != nil, mcp.IsModernVersion(headers.Get(versionHeader))
	if m.Method == mcp.Initialize { // a client that falls back may leave either of them behind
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
		x.sole.observe = func(listing jsonrpc.Message) { s.schemas.Learn(mcp.ListTools, listing, func(string, error) {}) }
	}
	return s.admit(&x.sole, x, request, meta)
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
