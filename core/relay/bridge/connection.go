package bridge

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// Wrap adds the tool filter and keep-alive pings to a connection whose [ports.Credentials] are s.
func (s *Server) Wrap(inner ports.Connection) ports.Connection {
	c := &connection{Connection: inner, server: s}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

type connection struct {
	ports.Connection
	server *Server

	ctx     context.Context
	cancel  context.CancelFunc
	pinging sync.Once
}

func (c *connection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	s, done := c.server, reply.Done
	if err := s.ignored.check(request); err != nil {
		done(jsonrpc.Message{}, err)
		return
	}
	if method := request.Method; method != mcp.Ping && method != mcp.Listen { // no person waits for these
		s.waiting.Add(1)
		reply.Done = func(answer jsonrpc.Message, err error) {
			s.waiting.Add(-1)
			if err == nil && method == mcp.ListTools {
				answer = s.ignored.hide(answer)
			}
			done(answer, err)
		}
	}
	c.Connection.Call(ctx, request, reply)
}

func (c *connection) Send(m jsonrpc.Message) {
	if c.server.ignored.check(m) != nil { // some servers run a request that lacks an id
		return
	}
	c.Connection.Send(m)
	if m.Method == mcp.Initialized && c.server.config.PingInterval > 0 {
		c.pinging.Do(func() { go c.keepAlive(c.server.config.PingInterval) })
	}
}

// keepAlive pings the server until the connection is closed, and ignores the answers.
func (c *connection) keepAlive(period time.Duration) {
	for ticks := time.Tick(period); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticks:
		}
		ctx, done := context.WithTimeout(context.Background(), period)
		c.Connection.Call(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Ping, nil), jsonrpc.Reply{Done: func(jsonrpc.Message, error) { done() }})
	}
}

// AnswersAll implements [ports.AnswerGuarantor].
func (c *connection) AnswersAll() bool {
	inner, ok := c.Connection.(ports.AnswerGuarantor)
	return ok && inner.AnswersAll()
}

// SignIns implements [ports.SignInReporter].
func (c *connection) SignIns() (ended int, underWay bool) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if t := &c.server.signIns; t.current != nil {
		return t.started - 1, true
	}
	return c.server.signIns.started, false
}

func (c *connection) Close() {
	c.cancel()
	c.Connection.Close()
}

// toolFilter hides and refuses the tools that the client is not to have.
type toolFilter struct{ names *regexp.Regexp } // nil matches none

func newToolFilter(patterns []string) toolFilter {
	if len(patterns) == 0 {
		return toolFilter{}
	}
	choices := make([]string, len(patterns))
	for i, pattern := range patterns {
		choices[i] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(strings.TrimSpace(pattern), "\uFFFD")), `\*`, ".*")
	}
	return toolFilter{regexp.MustCompile(`(?is)^(?:` + strings.Join(choices, "|") + `)$`)}
}

// matches also holds for a name that JSON parsers could read in two ways.
func (f toolFilter) matches(named rawjson.Object) bool {
	name, isText := named.Get("name").Text()
	return !isText || named.CheckUnambiguous("name") != nil || f.names.MatchString(name)
}

func (f toolFilter) check(m jsonrpc.Message) error {
	if f.names == nil || m.Method != mcp.CallTool || !f.matches(m.Body) {
		return nil
	}
	const reason = "this tool is not available"
	refusal := &jsonrpc.Error{Code: mcp.CodeRefused, Message: "refused by Toolgate: " + reason, Data: rawjson.Object{}.With("reason", rawjson.String(reason)).Value()}
	return problem.New(problem.Denied, "%w", refusal).With(problem.Advise("ask the user, who left it out").Set("ignore_tool", ""))
}

func (f toolFilter) hide(listing jsonrpc.Message) jsonrpc.Message {
	if f.names == nil || listing.Failed || !listing.Body.Get("tools").IsArray() {
		return listing
	}
	shown := slices.DeleteFunc(listing.Body.Get("tools").Elements(), func(tool rawjson.Value) bool { return f.matches(tool.Object()) })
	return listing.With("tools", rawjson.Array(shown...))
}
