package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
)

// A client that gives up may kill its relay, so a server that keeps one waiting is reported while it does.
// The shortest time that a client waits for a listing is five seconds.
const (
	handshakeOverdueAfter = handshakeFallbackDelay
	listingOverdueAfter   = 4 * time.Second
)

// These are in errors that [Config.OnOutcome] gets.
var (
	// ErrOverdue means that the server may yet answer. If it does, that is the next outcome.
	ErrOverdue = errors.New("the server has not answered")
	// ErrNotListed means that the server answered a request for its tools with an error.
	ErrNotListed = errors.New("the server would not list its tools")
)

// reportIfOverdue reports an outcome after a delay, unless ctx has ended or stop was called.
// None is reported after stop has returned.
func (l *Link) reportIfOverdue(ctx context.Context, method string, delay time.Duration) (stop func()) {
	var reporting sync.Mutex
	stopped := false
	timer := time.AfterFunc(delay, func() {
		reporting.Lock()
		defer reporting.Unlock()
		switch _, signingIn := l.signIns(); {
		case stopped, signingIn, ctx.Err() != nil, l.ctx.Err() != nil:
		case method == mcp.ListTools:
			l.config.OnOutcome(method, fmt.Errorf("%w the request for its tools after %v", ErrOverdue, delay))
		default:
			l.config.OnOutcome(method, fmt.Errorf("%w the handshake after %v", ErrOverdue, delay))
		}
	})
	return func() {
		timer.Stop()
		reporting.Lock()
		defer reporting.Unlock()
		stopped = true
	}
}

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
func (l *Link) reportCall(s *session, c *call, answer jsonrpc.Message, err error) {
	switch method := c.request.Method; method {
	case mcp.Initialize, mcp.Discover, mcp.Ping, mcp.SetLogLevel, mcp.Subscribe, mcp.Unsubscribe, mcp.Listen: // The link may answer these itself.
	default:
		switch {
		case err == nil && method == mcp.ListTools && isServersFault(answer):
			l.config.OnOutcome(method, fmt.Errorf("%w: %w", ErrNotListed, answer.Err()))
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

// isServersFault reports whether an answer is an error that neither finds fault with the request nor asks for something.
func isServersFault(answer jsonrpc.Message) bool {
	switch answer.Code() {
	case jsonrpc.CodeUnknownMethod, jsonrpc.CodeInvalidParams, jsonrpc.CodeInvalidRequest, mcp.CodeUnsupportedVersion, mcp.CodeHeaderMismatch, mcp.CodeURLElicitation:
		return false
	}
	return answer.Failed
}
