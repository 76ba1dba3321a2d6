package upstream

import (
	"errors"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
)

// reportOpening reports an attempt to open a session, unless it failed for a reason that is not the server's.
func (l *Link) reportOpening(n negotiation, err error) {
	if refusal, answered := errors.AsType[*jsonrpc.Error](err); answered && (n.trigger.Method == mcp.Initialize || n.trigger.Method == mcp.Discover) {
		switch refusal.Code {
		case jsonrpc.CodeInvalidParams, jsonrpc.CodeInvalidRequest, mcp.CodeUnsupportedVersion: // The client's own handshake is at fault.
			return
		}
	}
	if l.ctx.Err() == nil && !errors.Is(err, errNoSlot) {
		l.config.OnOutcome("", err)
	}
}

// reportCall reports a request that was answered, or that could not reach the server or was not authorized.
// A session that fails before it has listed its tools, as when the server exits after the handshake, has failed to open.
func (l *Link) reportCall(s *session, c *call, err error) {
	switch method := c.request.Method; method {
	case mcp.Initialize, mcp.Discover, mcp.Ping, mcp.SetLogLevel, mcp.Subscribe, mcp.Unsubscribe, mcp.Listen: // The link may answer these itself.
	default:
		switch {
		case err == nil:
			if method == mcp.ListTools {
				s.listed.Store(true)
			}
			l.config.OnOutcome(method, nil)
		case c.ctx.Err() != nil, l.ctx.Err() != nil:
		case showsOutage(err):
			l.config.OnOutcome(method, err)
		case method == mcp.ListTools && !s.listed.Load() && !errors.Is(err, mcp.ErrClosed) && problem.CodeOf(err) != problem.Denied:
			l.config.OnOutcome("", err)
		}
	}
}

func showsOutage(err error) bool {
	code := problem.CodeOf(err)
	return code == problem.SignInNeeded || code != problem.Denied && errors.Is(err, mcp.ErrUnreachable)
}
