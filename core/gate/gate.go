// Package gate decides what passes between an agent and one server.
//
// Every path to a server goes through a [Gate], which judges the very bytes
// that it forwards, by the rules as they stand at that call. A call is in the
// audit log before the server can see it. If the policy, the store or the log
// cannot be read or written, calls are refused.
//
// # The path of a call
//
// A request's context says who makes it (see [policy.Principal]). The gate reads
// the current [Terms], checks for a pause and the rate limit, and looks the tool up
// in the server's live listing. It restores any placeholders and asks the
// [policy.Evaluator] for a verdict. A call that needs an approval waits in the
// [Inbox] or for [Config.Approve] while other calls go on, and is judged again once
// it is approved. An allowed call is audited and forwarded. Its answer is remembered for
// the rules with After, and redacted.
//
// # Embedding
//
// Describe the server and the agent's rules with [Fixed], and give a way to
// reach the server, a clock and, for rules that ask, [Config.Approve]. Then call
// the gate yourself, as in the example, or put it before a client with
// relay.Serve. It needs no home, store or key.
package gate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/ports"
)

// Config is what a gate works with. Terms, Dial and Now are required.
type Config struct {
	// Terms is called before every call, so it must be cheap. See [Fixed] and gatestore.Terms.
	Terms func(context.Context) (Terms, error)
	Dial  ports.Dial
	// StartTimeout bounds the handshake with the server. Zero means two minutes.
	StartTimeout time.Duration

	// WatchInterval, if set, is how often the terms are read while there is no call. A server that has been changed or
	// disabled is then stopped without waiting for one, and the client is told that its tools have changed.
	WatchInterval time.Duration

	// Lane is the widest lane that a request can be in. Its principal can only narrow that.
	Lane policy.Lane
	// RequirePrincipal refuses a request whose context has no principal. Otherwise such
	// a request counts as the agent's, in Lane. Another agent's request is always refused.
	RequirePrincipal bool

	// Audit gets every decision before it takes effect. Nil keeps no record.
	Audit ports.AuditLog
	// Pins is required if the terms have pins, and Placeholders if the agent's settings ask for
	// redaction. A gate that lacks what it requires refuses every call. Without Placeholders, it detects
	// nothing by default.
	Pins         Pins
	Placeholders Placeholders
	// Tasks keeps an agent to the tasks that it started. Nil leaves that to the server.
	Tasks Tasks
	// History is what the session has read, if all of its gates are in this process. Otherwise
	// Histories keeps that for every [policy.Client]. A gate with neither knows only what it has passed on
	// itself, so a rule with After that selects another server always holds.
	History   *History
	Histories Histories
	// AliasOf, if set, is the name under which the server's results are remembered.
	AliasOf string
	// SaveFailure, if set, stores why the server does not work, or with nil that it works again. It is
	// called in the background, and at most once a second. What it stores must show in [Terms.Failure].
	SaveFailure func(context.Context, server.Record, *server.Failure) error
	// Log, if set, gets each session that opens with the server, and each new failure. It is called in the background.
	Log func(server.LogEntry)

	// Inbox holds the calls that need an approval, for a person in any process. Without
	// one, Approve decides them, and with neither they are refused.
	Inbox   Inbox
	Approve ports.Approve
	// Hold is how long a call waits in the inbox before the model is told to repeat it.
	Hold time.Duration
	// AskClient also shows the inbox's questions to the client's user. It is only for a
	// client that a person configured and sits at.
	AskClient bool

	// OnRefreshed, if set, is given the server that [RefreshTools] has listed, and its
	// unredacted instructions.
	OnRefreshed func(ctx context.Context, record server.Record, instructions string)
	// Wording words the remedies in what the agent is told. Nil gives their advice alone.
	Wording problem.Wording
	Now     func() time.Time
}

// Request is a client's request.
type Request struct {
	// Context carries the request's [policy.Principal]. Once it ends, the request is
	// cancelled and can no longer run.
	Context context.Context
	// Cancel, if set, ends Context. The gate then needs no context of its own.
	Cancel  context.CancelCauseFunc
	Message jsonrpc.Message
	// Done gets the one answer. It may block.
	Done func(jsonrpc.Message)
	// Stream gets the server's notifications and requests that are known to belong to
	// this request. Nil sends them to the gate's client.
	Stream upstream.Client
	// Disconnected, if set, is closed once nobody is there for the answer. A call that has
	// been sent goes on, and one that waits for a person is left pending.
	Disconnected <-chan struct{}
}

// Gate stands between one client and one server. It is safe for concurrent use.
type Gate struct {
	config Config
	client upstream.Client
	link   *upstream.Link

	reading sync.Mutex               // keeps older terms from replacing newer ones
	latest  atomic.Pointer[snapshot] // is nil until the terms have been read once

	health     health
	tools      toolCache
	history    historyState
	pager      pager
	unreviewed unreviewed
	dialogs    dialogs
	rounds     rounds
	inflight   mcp.Inflight[*call, call]
	watching   atomic.Bool // watchCalls is running
	ownMeter   Meter       // counts calls if the terms have no meter
	// serverChanged is set while the client has yet to hear that the server was changed, disabled or enabled.
	serverChanged atomic.Bool
	resuming      atomic.Bool // is set while a client waits to hear that a pause has ended

	// lifetime ends when the gate is closed.
	lifetime context.Context
	cancel   context.CancelFunc
	// waiting ends when calls are to stop waiting for approvals.
	waiting     context.Context
	stopWaiting context.CancelCauseFunc
	starting    sync.Mutex // keeps workers from being added once lifetime has ended
	workers     sync.WaitGroup
}

// New returns a gate, which dials the server only for the first request. The caller must Close it.
func New(config Config, client upstream.Client) *Gate {
	if config.Audit == nil {
		config.Audit = noLog{}
	}
	g := &Gate{config: config, client: client}
	g.lifetime, g.cancel = context.WithCancel(context.Background())
	g.waiting, g.stopWaiting = context.WithCancelCause(g.lifetime)
	g.link = upstream.New(upstream.Config{
		Dial:           g.dial,
		Client:         redactingClient{g, client},
		ToolsChanged:   g.tools.invalidate,
		OnOutcome:      g.noteOutcome,
		StartTimeout:   config.StartTimeout,
		AnnouncesTools: config.WatchInterval != 0,
	})
	return g
}

type noLog struct{}

func (noLog) Append(...audit.Record) error { return nil }

// Admit judges requests that arrived together and forwards those that pass, in
// order. It blocks only for back-pressure.
func (g *Gate) Admit(requests ...Request) {
	calls := make([]*call, len(requests))
	for i, r := range requests {
		calls[i] = &call{Request: r, principal: g.principalOf(r.Context)}
	}
	g.admit(calls...)
}

// Call admits one request and waits for its answer.
func (g *Gate) Call(ctx context.Context, request jsonrpc.Message) jsonrpc.Message {
	answer := make(chan jsonrpc.Message, 1)
	g.Admit(Request{Context: ctx, Message: request, Done: func(m jsonrpc.Message) { answer <- m }})
	return <-answer
}

// Notify forwards a client's notification, unless a rule is against it. The context
// only carries the principal.
func (g *Gate) Notify(ctx context.Context, m jsonrpc.Message) {
	s, err := g.snapshot()
	if err != nil {
		return
	}
	who := g.principalOf(ctx)
	if rule := g.ruleAgainstNotification(s, who, m.Method); rule != "" {
		_ = g.config.Audit.Append(s.methodRefusal(who, m.Method, rule)) // It is dropped either way.
		return
	}
	g.link.Notify(m)
}

// StopWaiting tells calls that wait for a person, now or later, that their
// approval is pending. It is for when the client is leaving.
func (g *Gate) StopWaiting() { g.stopWaiting(errStillPending) }

// Close ends the session with the server and fails the calls that are still waiting.
func (g *Gate) Close() {
	g.starting.Lock()
	g.cancel()
	g.starting.Unlock()
	g.link.Close()
	g.workers.Wait()
}

// background runs work in a goroutine that Close waits for. It fails if the gate is closed.
func (g *Gate) background(work func()) error {
	g.starting.Lock()
	defer g.starting.Unlock()
	if g.lifetime.Err() != nil {
		return errors.New("the gate is closed")
	}
	g.workers.Go(work)
	return nil
}

func (g *Gate) principalOf(ctx context.Context) policy.Principal {
	return policy.PrincipalOf(ctx, g.config.Lane)
}

// serves reports whether a principal may use the agent's terms.
func (g *Gate) serves(s *snapshot, who policy.Principal) bool {
	return who.Agent == s.Agent.Name || who.Agent == "" && !g.config.RequirePrincipal
}
