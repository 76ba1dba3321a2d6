package merge_test

import (
	"context"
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

// rig is a view on a fake clock, with the test as its client and as the agent's settings.
type rig struct {
	*testing.T
	ports.Agents
	modern bool
	config merge.Config
	view   *merge.Merger
	vault  *vault.Vault
	audit  *memory.AuditLog
	inbox  *inbox.Inbox

	mu      sync.Mutex
	agent   *agent.Agent
	servers map[string]*fake
	heard   []string
	missing []string
}

// run has test meet a client of one era, after its handshake.
func run(t *testing.T, modern bool, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, modern: modern, audit: new(memory.AuditLog), agent: &agent.Agent{Name: "nova"}, servers: map[string]*fake{}}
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
			r.view.Close()
			for name, f := range r.servers {
				r.same(name+"'s processes at the end", 0, f.count(&f.running))
			}
			time.Sleep(time.Hour) // synctest then fails on any goroutine that is left
		}()
		test(r)
	})
}

func inBothEras(t *testing.T, test func(*rig)) {
	t.Run("legacy", func(t *testing.T) { run(t, false, test) })
	t.Run("modern", func(t *testing.T) { run(t, true, test) })
}

// connect begins anew as another client, and returns the handshake's result.
func (r *rig) connect() string {
	if r.view != nil {
		r.view.Close()
	}
	r.view = merge.New(r.Context(), r.config, r)
	if !r.modern {
		return r.ask(mcp.Initialize, `"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}`)
	}
	r.start(r.Context(), mcp.Listen, `"notifications":{"toolsListChanged":true,"resourcesListChanged":true}`)
	r.notes()
	return r.ask(mcp.Discover, "")
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) Get(string) (a *agent.Agent, _ error) {
	r.locked(func() { a = r.agent })
	return a, nil
}

func (r *rig) Announce(approval.Notice) {}

func (r *rig) Notify(m jsonrpc.Message) {
	r.locked(func() { r.heard = append(r.heard, string(m.Raw)) })
}

// Ask answers with the question's own message.
func (r *rig) Ask(_ context.Context, question jsonrpc.Message, done upstream.Done) {
	r.Notify(question)
	done(jsonrpc.NewResult(question.ID, rawjson.Object{}.With("to", question.Body.Get("message"))), nil)
}

// notes takes what the client has been sent, a line each.
func (r *rig) notes() (text string) {
	synctest.Wait()
	r.locked(func() { text, r.heard = strings.Join(r.heard, "\n"), nil })
	return text
}

func (r *rig) settings(edit func(*agent.Agent)) {
	r.locked(func() {
		r.agent = new(*r.agent)
		edit(r.agent)
	})
}

func (r *rig) rule(name, tool string, verdict policy.Verdict) {
	r.settings(func(a *agent.Agent) {
		a.Policy.Rules = append(slices.Clone(a.Policy.Rules), policy.Rule{Tool: policy.Selector{Server: name, Tool: tool}, Verdict: verdict})
	})
}

func (r *rig) store(name string, status server.Status) {
	id := server.ID{Agent: "nova", Name: name}
	r.same("the store's error", nil, r.vault.Update(r.Context(), func(tx vault.Tx) error {
		if status == "" {
			return vault.Remove(tx, id)
		}
		return vault.Servers.Put(tx, id.Key(), server.Record{ID: id, Status: status, Updated: time.Now(), Command: &server.Command{Program: name}})
	}))
}

func (r *rig) add(name string, f *fake) *fake {
	f.name = name
	r.locked(func() { r.servers[name] = f })
	r.store(name, server.Local)
	return f
}

func (r *rig) start(ctx context.Context, method, params string) <-chan string {
	request := jsonrpc.NewRequest(jsonrpc.NewID(), method, append(rawjson.Object{}, rawjson.Value("{"+params+"}").Object()...))
	if r.modern {
		request = mcp.WithMeta(request, mcp.Meta(request).
			With(mcp.MetaVersion, rawjson.String(mcp.ModernVersion)).With(mcp.MetaCapabilities, rawjson.Value(`{"elicitation":{}}`)))
	}
	answer := make(chan string, 1)
	r.view.Admit(gate.Request{Context: ctx, Message: request, Done: func(m jsonrpc.Message) { answer <- string(m.Body.Value()) }})
	return answer
}

// ask returns a request's result or error.
func (r *rig) ask(method, params string) string { return <-r.start(r.Context(), method, params) }

func (r *rig) call(tool string) string { return r.ask(mcp.CallTool, fmt.Sprintf(`"name":%q`, tool)) }

func (r *rig) tools() []string { return namesIn(r.ask(mcp.ListTools, "")) }

func namesIn(result string) (names []string) {
	for _, tool := range rawjson.Value(result).Get("tools").Elements() {
		name, _ := tool.Get("name").Text()
		names = append(names, name)
	}
	return names
}

func (r *rig) same(what string, want, got any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// has checks that text holds each part, and none of those that start with "!".
func (r *rig) has(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if bare, absent := strings.CutPrefix(part, "!"); strings.Contains(text, bare) == absent {
			r.Fatalf("want %s in: %s", part, text)
		}
	}
}
