package endpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/relay"
)

var errNobodyToAsk = errors.New("the client cannot be asked now")

// session is the client of one target: a legacy client, or all modern clients of a token.
type session struct {
	route  Route
	caller context.Context // carries the token's principal to each request, and never ends
	tenant *tenant
	target relay.Target

	users int       // exchanges; the hub's mutex guards it
	used  time.Time // likewise

	schemas mcp.Schemas // modern

	greeted    chan struct{} // legacy: closed once the next two are set
	version    string
	failure    error
	confirming sync.Once

	mu        sync.Mutex
	calls     map[*call]struct{}
	count     uint64           // of the calls so far
	byID      map[string]*call // as the server knows them; of modern ones, only those that listen
	byToken   map[string]*call // likewise, for progress
	stream    *Exchange        // for what belongs to no request
	backlog   []jsonrpc.Message
	questions map[string]upstream.Done
	over      bool // it takes no new request or stream
}

func newSession(r Route, t *tenant, open relay.Open) *session {
	s := &session{
		route: r, tenant: t, greeted: make(chan struct{}),
		calls: map[*call]struct{}{}, byID: map[string]*call{}, byToken: map[string]*call{}, questions: map[string]upstream.Done{},
	}
	s.caller = policy.WithPrincipal(context.Background(), policy.Principal{Agent: r.Caller.Agent, Lane: r.Caller.Lane})
	s.target = open(s.caller, s)
	return s
}

func (s *session) modern() bool { return s.route.Session == "" }

// abandon deals with an exchange whose client has gone.
func (s *session) abandon(x *Exchange) {
	switch {
	case x.Modern:
		x.sole.withdraw(&mcp.Cancellation{})
	case x.Session != "": // it has most likely never seen the id
		x.hub.end(s, errDeleted)
	case x.left != nil:
		close(x.left)
	default:
		s.detach(x)
	}
}

// drain ends all that would wait for ever, and leaves the calls that a server is working on.
func (s *session) drain() {
	s.target.StopWaiting()
	for _, c := range s.shut() {
		if c.method == mcp.Listen {
			c.end(mcp.EndOfListen(c.id), errStopped)
		}
	}
}

func (s *session) close(cause error) {
	for _, c := range s.shut() {
		c.end(jsonrpc.NewFailure(c.id, cause), cause)
	}
	s.target.Close()
}

// shut ends the session's stream and its questions, and returns the unanswered calls.
func (s *session) shut() []*call {
	s.mu.Lock()
	calls, stream, questions := slices.Collect(maps.Keys(s.calls)), s.stream, s.questions
	s.over, s.questions, s.backlog = true, nil, nil
	s.mu.Unlock()
	s.detach(stream)
	for _, done := range questions {
		done(jsonrpc.Message{}, errNobodyToAsk)
	}
	return calls
}
