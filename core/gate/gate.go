// Package gate decides what passes between an agent and one server.
//
// Every path to a server goes through a [Gate], which judges the very bytes
// that it forwards, by the rules as they stand at that call. A call is in the
// audit log before the server can see it. If the policy, the store or the log
// cannot be read or written, calls are refused.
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
	// Terms is asked before every call, so it must be cheap. See [Fixed] and gatestore.Terms.
	Terms func(context.Context) (Terms, error)
	Lane  policy.Lane
	Dial  ports.Dial
	// StartTimeout bounds the handshake with the server. Zero means two minutes.
	StartTimeout time.Duration

	// Audit gets every ruling before it takes effect. Nil keeps no record.
	Audit ports.AuditLog
	// Pins is required if the terms have pins, as stored ones do, and Placeholders
	// if the agent redacts. A gate that lacks what it requires refuses every call.
	Pins         Pins
	Placeholders Placeholders
	// Inbox holds the calls that ask, for a person in any process. Without one,
	// Approve decides them, and with neither they are refused.
	Inbox   Inbox
	Approve ports.Approve
	// Tasks keeps an agent to the tasks that it started. Nil leaves that to the server.
	Tasks Tasks
	// Hold is how long a call waits for approval before the model is told to repeat it.
	Hold time.Duration
	// AskClient also puts approvals to the client's user. It is only for a
	// client that a person configured and sits at.
	AskClient bool
	// OnRefreshed, if set, is given the server that [RefreshTools] has listed, and its unredacted instructions.
	OnRefreshed func(ctx context.Context, record server.Record, instructions string)
	// Wording words the remedies in what the agent is told. Nil gives their advice alone.
	Wording problem.Wording
	Now     func() time.Time
}

// Request is a client's request.
type Request struct {
	// Context cancels the request, and with it any chance that it runs later.
	Context context.Context
	// Cancel, if set, ends Context. It spares the gate a context of its own.
	Cancel  context.CancelCauseFunc
	Message jsonrpc.Message
	// Done gets the one answer. It may block.
	Done func(jsonrpc.Message)
	// Stream gets the notifications and questions that are known to belong to this
	// request, which on a server's shared stream few are. Nil means the gate's client.
	Stream upstream.Client
	// Disconnected, if set, is closed once nobody is there for the answer. A call that has
	// been sent goes on; one that waits for a person is left pending.
	Disconnected <-chan struct{}
}

// Gate stands between one client and one server. It is safe for concurrent use.
type Gate struct {
	config Config
	client upstream.Client
	link   *upstream.Link

	views     views
	catalogue catalogue
	walk      walk
	dialogs   dialogs
	repeats   repeats
	flights   flights
	ownMeter  Meter       // for terms without one
	resuming  atomic.Bool // a client waits to hear of the end of a pause

	life        context.Context
	end         context.CancelFunc
	patience    context.Context // of calls that wait for a person
	endPatience context.CancelCauseFunc
	starting    sync.Mutex // keeps work from growing once life has ended
	work        sync.WaitGroup
}

// New starts nothing: the server is dialled for the first request. The caller must Close the gate.
func New(config Config, client upstream.Client) *Gate {
	if config.Audit == nil {
		config.Audit = noLog{}
	}
	g := &Gate{config: config, client: client}
	g.life, g.end = context.WithCancel(context.Background())
	g.patience, g.endPatience = context.WithCancelCause(g.life)
	g.link = upstream.New(upstream.Config{
		Dial:         g.dial,
		Client:       redacted{g, client},
		ToolsChanged: g.catalogue.forget,
		StartTimeout: config.StartTimeout,
	})
	return g
}

type noLog struct{}

func (noLog) Append(...audit.Record) error { return nil }

// call is a request on its way through the gate.
type call struct {
	Request
	tool     string
	listed   *listed // what the server says of the tool, once that is known
	approved bool    // a person has agreed to it
	asked    bool    // the client's user has just had the question
	resent   bool    // it passed once, and was lost unrun with its session
	recorded audit.Record
	forward  jsonrpc.Message // what the server is to get, once the call has passed
}

// Admit judges requests that arrived together and forwards those that pass, in
// order. It blocks only for back-pressure.
func (g *Gate) Admit(requests ...Request) {
	calls := make([]*call, len(requests))
	for i, r := range requests {
		calls[i] = &call{Request: r}
	}
	g.admit(calls...)
}

// Call admits one request and waits for its answer.
func (g *Gate) Call(ctx context.Context, request jsonrpc.Message) jsonrpc.Message {
	answer := make(chan jsonrpc.Message, 1)
	g.Admit(Request{Context: ctx, Message: request, Done: func(m jsonrpc.Message) { answer <- m }})
	return <-answer
}

// Notify passes on a client's notification, if it is one that may pass.
func (g *Gate) Notify(m jsonrpc.Message) {
	v, err := g.view()
	if err != nil {
		return
	}
	if rule := v.againstNotification(m.Method); rule != "" {
		_ = g.config.Audit.Append(v.refusedMethod(m.Method, rule)) // it is dropped either way
		return
	}
	g.link.Notify(m)
}

// StopWaiting tells calls that wait for a person, now or later, that their
// approval is pending. It is for when the client is leaving.
func (g *Gate) StopWaiting() { g.endPatience(errStillPending) }

// Close ends the session with the server and fails what still waits.
func (g *Gate) Close() {
	g.starting.Lock()
	g.end()
	g.starting.Unlock()
	g.link.Close()
	g.work.Wait()
}

// docket collects the rulings on a group of calls, so that they share one write to the audit log.
type docket struct {
	records []audit.Record
	passed  []*call
	refused []refused
}

type refused struct {
	call *call
	err  error
}

func (g *Gate) admit(calls ...*call) {
	v, err := g.view()
	if err != nil {
		for _, c := range calls {
			g.turnAway(c, err)
		}
		return
	}
	d := docket{passed: calls[:0], records: make([]audit.Record, 0, len(calls))}
	for _, c := range calls {
		g.judge(v, c, &d)
	}
	var unrecorded error
	if len(d.records) > 0 {
		unrecorded = g.config.Audit.Append(d.records...)
	}
	for _, r := range d.refused {
		g.fail(r.call, r.err)
	}
	for _, c := range d.passed {
		if unrecorded != nil && c.Message.Method == mcp.CallTool {
			g.fail(c, refusal("the audit log cannot be written: "+unrecorded.Error()))
		} else {
			g.forward(v, c)
		}
	}
}

func (g *Gate) forward(v *view, c *call) {
	confined := g.config.Tasks != nil && v.Agent != nil
	if confined {
		if err := g.confineTasks(v, c); err != nil {
			g.fail(c, err)
			return
		}
	}
	generation := g.catalogue.generation.Load()
	var stream upstream.Client
	if c.Stream != nil {
		stream = redacted{g, c.Stream}
	}
	g.link.Call(c.Context, c.forward, stream, func(answer jsonrpc.Message, err error) {
		switch {
		case upstream.IsUnsent(err) && !c.resent:
			c.resent, c.listed = true, nil
			g.admit(c)
			return
		case err != nil:
			answer = g.failure(c.Message.ID, err)
		case answer.Failed || v.Agent == nil:
		case c.Message.Method == mcp.ListTools:
			answer = g.screen(c.Message, answer, generation)
		case c.approved && mcp.NeedsInput(answer):
			g.repeats.expect(c, answer.Body.Get("requestState"), round{approved: true}, g.config.Now())
		case confined:
			answer = g.noteTasks(v, c, answer)
		}
		g.answer(c, answer)
	})
}

// turnAway answers while the terms forbid every call or cannot be read. A ping
// still succeeds, so that the client stays for when they are mended.
func (g *Gate) turnAway(c *call, cause error) {
	if c.Message.Method == mcp.Ping {
		c.Done(mcp.EmptyAnswer(c.Message))
		return
	}
	if v := g.views.last.Load(); v != nil && v.Agent != nil && c.Message.Method == mcp.CallTool {
		c.tool, _ = c.Message.Body.Get("name").Text()
		_ = g.config.Audit.Append(v.record(audit.ToolRefused, c, policy.Decision{Rule: "the server or its settings are unavailable"})) // it is refused either way
	}
	g.fail(c, refusal(g.describe(cause)))
}

func (g *Gate) fail(c *call, err error) { g.answer(c, g.failure(c.Message.ID, err)) }

// describe returns the text of an error for the agent, with its remedies in the configured wording.
func (g *Gate) describe(err error) string { return problem.Describe(err, g.config.Wording) }

// failure returns the answer that reports an error.
func (g *Gate) failure(id jsonrpc.ID, err error) jsonrpc.Message {
	failure := &jsonrpc.Error{Code: jsonrpc.CodeInternal, Message: g.describe(err)}
	if coded, ok := errors.AsType[*jsonrpc.Error](err); ok {
		failure.Code, failure.Data = coded.Code, coded.Data
	}
	return jsonrpc.NewFailure(id, failure)
}

// background runs work unless the gate is closed, which it then reports.
func (g *Gate) background(work func()) error {
	g.starting.Lock()
	defer g.starting.Unlock()
	if g.life.Err() != nil {
		return errors.New("the gate is closed")
	}
	g.work.Go(work)
	return nil
}
