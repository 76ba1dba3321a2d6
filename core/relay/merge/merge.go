// Package merge shows all of an agent's servers to a client as one server.
//
// Each server is behind its own gate, which sees only the real names, so rules, approvals and
// the audit log work as they do without merging. A merged name depends only on its server and
// tool. No server can produce a name, URI, task or progress report that is mistaken for
// another's. A server that is slow, dead or not reading holds up no other, and one that is
// never needed is never started.
//
// For an agent with many tools, the merger can offer a search in place of the list.
//
// A URI inside text or structured content is not renamed.
package merge

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/vault"
)

// defaultListTimeout is long enough to start a server that is already installed, and well
// below any client's own timeout.
const defaultListTimeout = 4 * time.Second

// Config holds a [Merger]'s settings and dependencies.
type Config struct {
	// Servers is called before every request, so it must be cheap. See [Stored].
	Servers func(context.Context) (AgentServers, error)
	// Gate returns the configuration of a server's gate. It is called when the server is first needed.
	Gate func(server string) (gate.Config, error)
	// OnMissing is called when a server is left out of a listing, once for each cause.
	OnMissing func(server string, cause error)
	// Vault keeps servers' instructions. Without one, none are passed on.
	Vault *vault.Vault
	// Pollers is an optional counter, shared between mergers, of those that are polling
	// Servers. The more there are, the less often each polls.
	Pollers *atomic.Int64
	// ListTimeout is how long a listing waits for a server. Zero means four seconds.
	ListTimeout time.Duration
	// Wording words the remedies in what the client is told. Nil gives their advice alone.
	Wording problem.Wording
	Now     func() time.Time
}

// Merger serves an agent's servers as one, to one legacy client or any number of modern ones.
// It is safe for concurrent use.
type Merger struct {
	config Config
	client upstream.Client
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	listeners mcp.Listeners // the subscriptions/listen requests that want list changes

	reading sync.Mutex // keeps an older result of config.Servers from replacing a newer one

	// mu also guards most fields of the backends. It is never held while a gate or the client is called.
	mu             sync.Mutex
	servers        AgentServers
	backends       []*backend // replaced, never changed in place
	changes        changes
	initialize     jsonrpc.Message // set only for a legacy client
	logLevel       rawjson.Value
	stoppedWaiting bool
}

// New returns a merger that has started no server. The caller must Close it. The requests that
// it makes on its own have the principal of ctx.
func New(ctx context.Context, config Config, client upstream.Client) *Merger {
	config.ListTimeout = cmp.Or(config.ListTimeout, defaultListTimeout)
	config.Pollers = cmp.Or(config.Pollers, new(atomic.Int64))
	m := &Merger{config: config, client: client}
	m.ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return m
}

// Admit passes each request to its server, in order, or answers it from all the servers.
func (m *Merger) Admit(requests ...gate.Request) {
	backends, unreadable := m.currentBackends()
	for _, r := range requests {
		err := checkVersion(r.Message)
		switch {
		case err != nil:
		case r.Message.Method == mcp.Ping:
			r.Done(mcp.EmptyAnswer(r.Message))
		case unreadable != nil:
			err = unreadable
		default:
			err = m.admit(backends, r)
		}
		if err != nil {
			m.fail(r, err)
		}
	}
}

// admit handles one request. If it returns an error, the caller must answer the request with it.
func (m *Merger) admit(backends []*backend, r gate.Request) error {
	switch method := r.Message.Method; method {
	case mcp.Initialize, mcp.Discover:
		r.Done(m.answerHandshake(backends, r))
		return nil
	case mcp.SetLogLevel:
		return m.setLogLevel(backends, r)
	case mcp.Listen:
		return m.inBackground(r, func() error { return m.listen(backends, r) })
	case mcp.ListTasks:
		return m.inBackground(r, func() error { return m.listTasks(backends, r) })
	case mcp.ListTools, mcp.ListPrompts, mcp.ListResources, mcp.ListResourceTemplates:
		return m.inBackground(r, func() error { return m.list(r) })
	case mcp.CallTool:
		return m.callTool(backends, r)
	case mcp.GetPrompt:
		return m.routeByName(backends, r, prompts, "name")
	case mcp.ReadResource:
		return m.read(backends, r)
	case mcp.Subscribe, mcp.Unsubscribe:
		return routeQualified(backends, r, scheme, "uri")
	case mcp.Complete:
		if r.Message.Body.Get("ref").Get("type").Is("ref/prompt") {
			return m.routeByName(backends, r, prompts, "ref", "name")
		}
		return routeQualified(backends, r, scheme, "ref", "uri")
	case mcp.GetTask, mcp.UpdateTask, mcp.CancelTask, mcp.TaskResult:
		return routeQualified(backends, r, "", "taskId")
	default:
		return &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: fmt.Sprintf("%.100q names no server, so it cannot be sent to merged ones", method)}
	}
}

// Call admits one request and waits for its answer.
func (m *Merger) Call(ctx context.Context, request jsonrpc.Message) jsonrpc.Message {
	answers := make(chan jsonrpc.Message, 1)
	m.Admit(gate.Request{Context: ctx, Message: request, Done: func(answer jsonrpc.Message) { answers <- answer }})
	return <-answers
}

// Notify passes a client's notification to the servers that it concerns.
func (m *Merger) Notify(ctx context.Context, n jsonrpc.Message) {
	m.mu.Lock()
	backends := m.backends
	m.mu.Unlock()
	switch n.Method {
	case mcp.RootsChanged:
		for _, b := range backends {
			b.notify(ctx, n)
		}
	case mcp.Progress:
		b, written := unqualify(backends, "", n.Body.Get("progressToken"))
		if token, err := rawjson.Parse([]byte(written)); b != nil && err == nil {
			b.notify(ctx, n.With("progressToken", token.Canonical()))
		}
	}
}

// StopWaiting tells calls that wait for a person, now or later, that their approval is pending.
func (m *Merger) StopWaiting() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stoppedWaiting = true
	for _, b := range m.backends {
		if b.gate != nil {
			b.gate.StopWaiting()
		}
	}
}

// Close ends the sessions with all servers and fails what still waits.
func (m *Merger) Close() {
	m.mu.Lock()
	for _, b := range m.backends {
		b.remove()
	}
	m.backends = nil
	m.cancel()
	m.mu.Unlock()
	m.wg.Wait()
}

// spawn runs work in a goroutine, or reports false if the merger is closed. The caller holds m.mu.
func (m *Merger) spawn(work func()) bool {
	open := m.ctx.Err() == nil
	if open {
		m.wg.Go(work)
	}
	return open
}

// inBackground serves a request that has to wait, without holding up the others.
func (m *Merger) inBackground(r gate.Request, serve func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.spawn(func() {
		if err := serve(); err != nil {
			m.fail(r, err)
		}
	}) {
		return mcp.ErrClosed
	}
	return nil
}

func (m *Merger) fail(r gate.Request, err error) {
	r.Done(jsonrpc.NewWordedFailure(r.Message.ID, err, m.config.Wording))
}

func invalid(message string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: message}
}
