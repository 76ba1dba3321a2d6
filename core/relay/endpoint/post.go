package endpoint

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

var (
	errNeedsSession = invalid("send initialize first, and its Mcp-Session-Id with every later request; or else name a protocol version in _meta")
	errUnbatchable  = invalid("neither initialize nor a request that names its version in _meta can be part of a batch")
	errNotAsked     = invalid("this gateway has no such question open: it was withdrawn, or another replica asked it")
)

func invalid(reason string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: reason}
}

// Post takes a request's body. After an error nothing has been sent on, and nothing will be ready.
func (x *Exchange) Post(ctx context.Context, body []byte, headers Headers) error {
	x.expect()
	defer x.settle()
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
	case x.Modern: // a cancellation's id could be any client's, and nothing else concerns a server
		return nil
	case x.HasRequest && m.Method == mcp.Initialize:
		return x.initialize(ctx, m)
	}
	if err := x.join(ctx, headers, x.HasRequest); err != nil {
		return err
	}
	return x.receive(&x.sole, m, meta)
}

// reject fails the question too, if what cannot be read was meant to answer one.
func (x *Exchange) reject(bad *jsonrpc.Malformed) error {
	if bad.Kind != jsonrpc.Response {
		x.ID = bad.ID
	} else if s, _ := x.hub.find(x.route); s != nil {
		defer x.hub.leave(s)
		s.answered(bad.ID, jsonrpc.Message{}, bad)
	}
	return bad.Answer().Err()
}

// postBatch takes a batch apart, so that the gate judges each member.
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
			x.settle(jsonrpc.NewFailure(m.ID, err))
		}
	}
	return nil
}
