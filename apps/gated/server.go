package gated

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/adapters/safehttp/extrahttp"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Server is an MCP server: a [Local], a [Remote] or a [Func].
type Server interface {
	// describe returns the server's record, without a name, and the way to reach it.
	describe() (server.Record, ports.Dial, error)
}

// Remote is a server that is reached by Streamable HTTP, or by the older HTTP+SSE.
//
// Requests go through Toolgate's guarded HTTP client. It requires https unless
// the URL names this machine, and it refuses private, link-local and metadata
// addresses, also when a redirect or a DNS answer leads there.
type Remote struct {
	URL string
	// Token, if set, is sent as a bearer token.
	Token string
	// Headers holds further headers by name.
	Headers map[string]string
	// AllowPrivate lists the host names, addresses and CIDR ranges on a private network that may be reached.
	AllowPrivate []string
}

func (r Remote) describe() (server.Record, ports.Dial, error) {
	remote := &server.Remote{URL: secret.New(r.URL), Auth: server.AuthNone}
	if r.Token != "" {
		remote.Headers = []server.Header{{Name: "Authorization", Value: secret.New("Bearer " + strings.TrimSpace(r.Token))}}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		remote.Headers = append(remote.Headers, server.Header{Name: name, Value: secret.New(r.Headers[name])})
	}
	scope, err := address.NewScope(r.URL, r.AllowPrivate)
	if err := errors.Join(err, server.CheckHeaders(remote.Headers)); err != nil {
		return server.Record{}, nil, err
	}
	guarded := safehttp.New(safehttp.Options{}).Client(scope)
	dial := func(_ context.Context, _ server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		return mcphttp.Dial(mcphttp.Options{Client: extrahttp.Wrap(guarded, remote, extrahttp.Options{}), Remote: remote}, receive), nil
	}
	return server.Record{Status: server.Connected, Remote: remote}, dial, nil
}

// Func is a server within this process. It is called for each session, speaks
// MCP on conn with one message a line, and must return once ctx ends.
//
// A server of the official Go SDK does that with
// server.Run(ctx, &mcp.IOTransport{Reader: conn, Writer: conn}).
type Func func(ctx context.Context, conn io.ReadWriteCloser) error

func (f Func) describe() (server.Record, ports.Dial, error) {
	if f == nil {
		return server.Record{}, nil, errors.New("the server's Func is nil")
	}
	dial := func(_ context.Context, _ server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		return stdio.StartFunc(f, receive), nil
	}
	return server.Record{Status: server.Connected}, dial, nil
}
