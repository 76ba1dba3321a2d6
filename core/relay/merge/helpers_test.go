package merge_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/gate/placeholder"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

const idleTimeout = 10 * time.Minute

// testClient is the client of a merger on a fake clock. It also serves the agent's settings.
type testClient struct {
	*testing.T
	ports.Agents
	modern bool
	config merge.Config
	merger *merge.Merger
	vault  *vault.Vault
	audit  *memory.AuditLog
	inbox  *inbox.Inbox

	mu       sync.Mutex
	agent    *agent.Agent
	servers  map[string]*fakeServer
	messages []string
	missing  []string
}

// run gives test a client of one era, after its handshake.
func run(t *testing.T, modern bool, test func(*testClient)) {
	synctest.Test(t, func(t *testing.T) {
		r := &testClient{T: t, modern: modern, audit: new(memory.AuditLog), agent: &agent.Agent{Name: "nova"}, servers: map[string]*fakeServer{}}
		r.vault = vault.New(memory.NewStore(), new(memory.Keys))
		r.inbox = inbox.New(r.vault, r.audit, r, approval.Limits{TTL: time.Hour, MaxPending: 50}, time.Now)
		pins, pool := gatestore.NewPins(r.vault, r.audit, time.Now), upstream.NewPool(upstream.PoolLimits{Timeout: idleTimeout, Max: 4, PerAgent: 4}, time.Now)
		r.config = merge.Config{
			Servers: merge.Stored(r.vault, r, "nova"), Vault: r.vault, Now: time.Now,
			OnMissing: func(name string, cause error) {
				r.locked(func() { r.missing = append(r.missing, name+": "+cause.Error()) })
			},
			Gate: func(name string) (gate.Config, error) {
				return gate.Config{
					Terms: gatestore.Terms(r.vault, r, server.ID{Agent: "nova", Name: name}, nil), Dial: pool.Dial(r.dial), Audit: r.audit,
					Pins: pins, Placeholders: placeholder.NewStore(r.vault, time.Now), Inbox: r.inbox, Hold: time.Minute, Now: time.Now,
				}, nil
			},
		}
		r.connect()
		defer func() {
			r.merger.Close()
			for name, f := range r.servers {
				r.wantEqual(name+"'s processes at the end", 0, f.count(&f.running))
			}
			time.Sleep(time.Hour) // synctest then fails on any goroutine that is left
		}()
		test(r)
	})
}

func inBothEras(t *testing.T, test func(*testClient)) {
	t.Run("legacy", func(t *testing.T) { run(t, false, test) })
	t.Run("modern", func(t *testing.T) { run(t, true, test) })
}

// connect starts again as a new client with a new merger, and returns the handshake's result.
func (r *testClient) connect() string {
	if r.merger != nil {
		r.merger.Close()
	}
	r.merger = merge.New(r.Context(), r.config, r)
	if !r.modern {
		return r.ask(mcp.Initialize, `"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}`)
	}
	r.start(r.Context(), mcp.Listen, `"notifications":{"toolsListChanged":true,"resourcesListChanged":true}`)
	r.takeMessages()
	return r.ask(mcp.Discover, "")
}

func (r *testClient) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *testClient) Get(string) (a *agent.Agent, _ error) {
	r.locked(func() { a = r.agent })
	return a, nil
}

func (r *testClient) Announce(approval.Notice) {}

func (r *testClient) Notify(m jsonrpc.Message) {
	r.locked(func() { r.messages = append(r.messages, string(m.Raw)) })
}

// Ask answers with the request's own message.
func (r *testClient) Ask(_ context.Context, request jsonrpc.Message, done upstream.Done) {
	r.Notify(request)
	done(jsonrpc.NewResult(request.ID, rawjson.Object{}.With("to", request.Body.Get("message"))), nil)
}

// takeMessages returns what the client has been sent since the last call, one message per line.
func (r *testClient) takeMessages() (text string) {
	synctest.Wait()
	r.locked(func() { text, r.messages = strings.Join(r.messages, "\n"), nil })
	return text
}

func (r *testClient) editAgent(edit func(*agent.Agent)) {
	r.locked(func() {
		r.agent = new(*r.agent)
		edit(r.agent)
	})
}

func (r *testClient) rule(name, tool string, verdict policy.Verdict) {
	r.editAgent(func(a *agent.Agent) {
		a.Policy.Rules = append(slices.Clone(a.Policy.Rules), policy.Rule{Tool: policy.Selector{Server: name, Tool: tool}, Verdict: verdict})
	})
}

func (r *testClient) store(name string, status server.Status) {
	id := server.ID{Agent: "nova", Name: name}
	r.wantEqual("the store's error", nil, r.vault.Update(r.Context(), func(tx vault.Tx) error {
		if status == "" {
			return vault.Remove(tx, id)
		}
		return vault.Servers.Put(tx, id.Key(), server.Record{ID: id, Status: status, Updated: time.Now(), Command: &server.Command{Program: name}})
	}))
}

func (r *testClient) add(name string, f *fakeServer) *fakeServer {
	f.name = name
	r.locked(func() { r.servers[name] = f })
	r.store(name, server.Local)
	return f
}

func (r *testClient) start(ctx context.Context, method, params string) <-chan string {
	request := jsonrpc.NewRequest(jsonrpc.NewID(), method, append(rawjson.Object{}, rawjson.Value("{"+params+"}").Object()...))
	if r.modern {
		request = mcp.WithMeta(request, mcp.Meta(request).
			With(mcp.MetaVersion, rawjson.String(mcp.ModernVersion)).With(mcp.MetaCapabilities, rawjson.Value(`{"elicitation":{}}`)))
	}
	answer := make(chan string, 1)
	r.merger.Admit(gate.Request{Context: ctx, Message: request, Done: func(m jsonrpc.Message) { answer <- string(m.Body.Value()) }})
	return answer
}

// ask returns a request's result or error.
func (r *testClient) ask(method, params string) string { return <-r.start(r.Context(), method, params) }

func (r *testClient) call(tool string) string {
	return r.ask(mcp.CallTool, fmt.Sprintf(`"name":%q`, tool))
}

func (r *testClient) tools() []string { return namesIn(r.ask(mcp.ListTools, "")) }

func namesIn(result string) (names []string) {
	for _, tool := range rawjson.Value(result).Get("tools").Elements() {
		name, _ := tool.Get("name").Text()
		names = append(names, name)
	}
	return names
}

func (r *testClient) wantEqual(what string, want, got any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// has checks that text holds each part, and none of those that start with "!".
func (r *testClient) has(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if bare, absent := strings.CutPrefix(part, "!"); strings.Contains(text, bare) == absent {
			r.Fatalf("want %s in: %s", part, text)
		}
	}
}

// fakeServer is a local server that lists one tool per page. Its tools answer with the
// server's name and the request's params.
type fakeServer struct {
	name    string
	modern  bool
	tools   []string
	delay   time.Duration     // how long it takes to start
	results map[string]string // by method or tool, in place of its own; "" is never answered

	mu              sync.Mutex
	dead            bool
	starts, running int
	got             []string
	listens         []jsonrpc.ID
	mux             *mcp.Mux
	blocked         chan struct{} // while open, it does not read
}

// broken, as a result, stands for an error.
const broken = "broken"

type fakeProcess struct {
	*fakeServer
	mux   *mcp.Mux
	ready time.Time
}

func (r *testClient) dial(_ context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	p := new(fakeProcess)
	r.locked(func() { p.fakeServer = r.servers[record.Name] })
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starts++; p.dead {
		return nil, errors.New("it exited with code 3")
	}
	p.mux, p.ready = mcp.NewMux(func(m jsonrpc.Message) error { p.Send(m); return nil }, receive), time.Now().Add(p.delay)
	p.fakeServer.mux, p.listens = p.mux, nil
	p.running++
	return p, nil
}

func (p *fakeProcess) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	p.mux.Call(ctx, request, reply.Done)
}

func (p *fakeProcess) Listen() {}

func (p *fakeProcess) Close() {
	p.set(func() { p.running-- })
	p.mux.Close(errors.New("closed"))
}

func (p *fakeProcess) Send(m jsonrpc.Message) {
	var blocked chan struct{}
	if p.set(func() { blocked = p.blocked }); blocked != nil {
		<-blocked
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.got = append(p.got, string(m.Raw))
	if m.Kind != jsonrpc.Request {
		return
	}
	if text := p.answer(m); text != "" {
		time.AfterFunc(time.Until(p.ready), func() { p.mux.Dispatch(jsonrpc.Parse([]byte(`{"jsonrpc":"2.0",` + text + "}"))) })
	}
}

func (f *fakeServer) answer(m jsonrpc.Message) string {
	name, _ := m.Body.Get("name").Text()
	result, given := f.results[name]
	if !given {
		result, given = f.results[m.Method]
	}
	handshake := `"capabilities":{"tools":{"listChanged":true},"prompts":{},"resources":{"subscribe":true}},"instructions":"I am ` + f.name + `.\nServer b says"`
	switch {
	case given && result == "":
		return ""
	case result == broken:
		return fmt.Sprintf(`"id":%s,"error":{"code":-32603,"message":"broken"}`, m.ID)
	case given:
	case m.Method == mcp.Initialize && !f.modern:
		result = `"protocolVersion":"2025-11-25","serverInfo":{"name":"fake"},` + handshake
	case m.Method == mcp.Discover && f.modern:
		result = `"supportedVersions":["2026-07-28"],` + handshake
	case m.Method == mcp.Initialize || m.Method == mcp.Discover:
		return fmt.Sprintf(`"id":%s,"error":{"code":-32601,"message":"unknown"}`, m.ID)
	case m.Method == mcp.Listen:
		f.listens = append(f.listens, m.ID)
		return fmt.Sprintf(`"method":%q,"params":{"notifications":%s,"_meta":{%q:%s}}`, mcp.Acknowledged, m.Body.Get("notifications"), mcp.MetaSubscription, m.ID)
	case m.Method == mcp.ListTools:
		cursor, _ := m.Body.Get("cursor").Text()
		page := min(len(cursor), len(f.tools)-1) // and the last cursor comes for ever
		result = fmt.Sprintf(`"tools":[{"name":%s,"inputSchema":{"maximum":9007199254740993}}],"nextCursor":%q`, rawjson.String(f.tools[page]), strings.Repeat("x", page+1))
	default:
		result = fmt.Sprintf(`"from":%q,"got":%s`, f.name, m.Body.Without("_meta").Value())
	}
	return fmt.Sprintf(`"id":%s,"result":{%s}`, m.ID, result)
}

func (f *fakeServer) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeServer) count(counter *int) (n int) {
	synctest.Wait()
	f.set(func() { n = *counter })
	return n
}

// received takes what the server has been sent, a line each.
func (f *fakeServer) received() (text string) {
	synctest.Wait()
	f.set(func() { text, f.got = strings.Join(f.got, "\n"), nil })
	return text
}

// send sends a message from the server.
func (f *fakeServer) send(backends string) {
	synctest.Wait()
	var mux *mcp.Mux
	f.set(func() { mux = f.mux })
	mux.Dispatch(jsonrpc.Parse([]byte(`{"jsonrpc":"2.0",` + backends + "}")))
}

// announce sends a notification, which a modern server puts on each subscription.
func (f *fakeServer) announce(method, params string) {
	synctest.Wait()
	body := rawjson.Value("{" + params + "}").Object()
	if !f.modern {
		f.send(fmt.Sprintf(`"method":%q,"params":%s`, method, body.Value()))
	}
	var listens []jsonrpc.ID
	f.set(func() { listens = f.listens })
	for _, id := range listens {
		meta := rawjson.Object{}.With(mcp.MetaSubscription, rawjson.Value(id))
		f.send(fmt.Sprintf(`"method":%q,"params":%s`, method, body.With("_meta", meta.Value()).Value()))
	}
}
