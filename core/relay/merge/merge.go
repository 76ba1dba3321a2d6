// Package merge shows all of an agent's servers to a client as one.
//
// Each server stands behind a gate of its own, which sees only real names, so
// rules, approvals and the audit log are the same as without merging. A name
// depends on nothing but its server and tool. No server can make a name, URI,
// task or progress report that is taken for another's. A server that is slow,
// dead or not reading holds up no other, and one that is never needed is never
// started.
//
// Known gap: a URI inside text or structured content is not renamed.
package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/vault"
)

// defaultPatience covers the start of a server that is installed, and is well short of any client's own.
const defaultPatience = 4 * time.Second

var errClosed = errors.New("the connection to the server was closed")

// Config is what a [Merger] works with.
type Config struct {
	// Servers is asked before every request, so it must be cheap. See [Stored].
	Servers func(context.Context) (AgentServers, error)
	// Gate configures the gate to a server, once it is needed.
	Gate func(server string) (gate.Config, error)
	// OnMissing is told why a server is left out of a listing, once for each cause.
	OnMissing func(server string, cause error)
	// Vault keeps servers' instructions. Without one, none are passed on.
	Vault *vault.Vault
	// Pollers counts the views that share it and watch their rosters, so that together they spare the store. It is optional.
	Pollers *atomic.Int64
	// ListTimeout is how long a listing waits for a server. Zero means four seconds.
	ListTimeout time.Duration
	Now         func() time.Time
}

// Merger is the merged servers, for one legacy client or any number of modern
// ones. It is safe for concurrent use.
type Merger struct {
	config Config
	client upstream.Client
	life   context.Context
	end    context.CancelFunc
	work   sync.WaitGroup

	reading sync.Mutex // keeps an older roster from replacing a newer one

	// mu also guards the members. It is never held while a gate or client is called.
	mu         sync.Mutex
	roster     AgentServers
	members    []*member // replaced, never changed
	changes    changes
	initialize jsonrpc.Message // a legacy client's
	logLevel   rawjson.Value
	leaving    bool
}

// New starts nothing. The caller must Close the view.
// The requests that it makes on its own have the principal of ctx.
func New(ctx context.Context, config Config, client upstream.Client) *Merger {
	config.ListTimeout = cmp.Or(config.ListTimeout, defaultPatience)
	config.Pollers = cmp.Or(config.Pollers, new(atomic.Int64))
	v := &Merger{config: config, client: client}
	v.life, v.end = context.WithCancel(context.WithoutCancel(ctx))
	return v
}

// Admit passes each request to its server, in order, or answers it from all of them.
func (v *Merger) Admit(requests ...gate.Request) {
	members, unreadable := v.current()
	for _, r := range requests {
		err := checkVersion(r.Message)
		switch {
		case err != nil:
		case r.Message.Method == mcp.Ping:
			r.Done(mcp.EmptyAnswer(r.Message))
		case unreadable != nil:
			err = unreadable
		default:
			err = v.admit(members, r)
		}
		if err != nil {
			fail(r, err)
		}
	}
}

// admit returns an error unless r is answered, now or later.
func (v *Merger) admit(members []*member, r gate.Request) error {
	switch method := r.Message.Method; method {
	case mcp.Initialize, mcp.Discover:
		r.Done(v.greet(members, r))
		return nil
	case mcp.SetLogLevel:
		return v.setLogLevel(members, r)
	case mcp.Listen:
		return v.aside(r, func() error { return v.listen(members, r) })
	case mcp.ListTasks:
		return v.aside(r, func() error { return v.listTasks(members, r) })
	case mcp.ListTools, mcp.ListPrompts, mcp.ListResources, mcp.ListResourceTemplates:
		return v.aside(r, func() error { return v.list(r) })
	case mcp.CallTool:
		return v.callTool(members, r)
	case mcp.GetPrompt:
		return v.routeByName(members, r, prompts, "name")
	case mcp.ReadResource:
		return v.read(members, r)
	case mcp.Subscribe, mcp.Unsubscribe:
		return routeByMark(members, r, scheme, "uri")
	case mcp.Complete:
		if r.Message.Body.Get("ref").Get("type").Is("ref/prompt") {
			return v.routeByName(members, r, prompts, "ref", "name")
		}
		return routeByMark(members, r, scheme, "ref", "uri")
	case mcp.GetTask, mcp.UpdateTask, mcp.CancelTask, mcp.TaskResult:
		return routeByMark(members, r, "", "taskId")
	default:
		return &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: fmt.Sprintf("%.100q names no server, so it cannot be sent to merged ones", method)}
	}
}

// Call admits one request and waits for its answer.
func (v *Merger) Call(ctx context.Context, request jsonrpc.Message) jsonrpc.Message {
	answers := make(chan jsonrpc.Message, 1)
	v.Admit(gate.Request{Context: ctx, Message: request, Done: func(m jsonrpc.Message) { answers <- m }})
	return <-answers
}

// Notify passes a client's notification to the servers that it concerns.
func (v *Merger) Notify(ctx context.Context, n jsonrpc.Message) {
	v.mu.Lock()
	members := v.members
	v.mu.Unlock()
	switch n.Method {
	case mcp.RootsChanged:
		for _, m := range members {
			m.notify(ctx, n)
		}
	case mcp.Progress:
		m, written := unmark(members, "", n.Body.Get("progressToken"))
		if token, err := rawjson.Parse([]byte(written)); m != nil && err == nil {
			m.notify(ctx, n.With("progressToken", token.Canonical()))
		}
	}
}

// StopWaiting tells calls that wait for a person, now or later, that their approval is pending.
func (v *Merger) StopWaiting() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.leaving = true
	for _, m := range v.members {
		if m.gate != nil {
			m.gate.StopWaiting()
		}
	}
}

// Close ends the sessions with all servers and fails what still waits.
func (v *Merger) Close() {
	v.mu.Lock()
	for _, m := range v.members {
		m.dismiss()
	}
	v.members = nil
	v.end()
	v.mu.Unlock()
	v.work.Wait()
}

// spawn runs work unless the view is closed. The caller holds v.mu.
func (v *Merger) spawn(work func()) bool {
	open := v.life.Err() == nil
	if open {
		v.work.Go(work)
	}
	return open
}

// aside serves a request that has to wait, while others go on.
func (v *Merger) aside(r gate.Request, serve func() error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.spawn(func() {
		if err := serve(); err != nil {
			fail(r, err)
		}
	}) {
		return errClosed
	}
	return nil
}

func fail(r gate.Request, err error) { r.Done(jsonrpc.NewFailure(r.Message.ID, err)) }

func invalid(message string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: message}
}
