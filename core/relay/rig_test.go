package relay_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/gate/placeholder"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

const (
	hold       = 50 * time.Second
	ttl        = 5 * time.Minute
	credential = "credential-0123456789-canary"
)

var serverID = server.ID{Agent: "nova", Name: "depot"}

// rig is a relay on a fake clock, with the test on both of its ends. See play.
type rig struct {
	*testing.T
	config gate.Config
	store  *memory.Store
	vault  *vault.Vault
	audit  *memory.AuditLog
	agents *agents

	input     chan []ports.Frame
	reading   chan struct{} // closed while the client reads
	stop      context.CancelFunc
	served    chan error
	variables map[string]string

	mu          sync.Mutex
	toClient    []string
	toServer    []string
	connections []*connection
	server      func(jsonrpc.Message) string // if set, answers in the test's place
}

// run gives test a relay for an agent with these rules.
func run(t *testing.T, rules []policy.Rule, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			T: t, store: memory.NewStore(), audit: new(memory.AuditLog), agents: new(agents),
			input: make(chan []ports.Frame, 4096), reading: make(chan struct{}), variables: map[string]string{},
		}
		close(r.reading)
		r.vault = vault.New(r.store, new(memory.Keys))
		r.agents.current = &agent.Agent{Name: serverID.Agent, Policy: policy.Policy{Rules: rules, TrustedReadHintServers: []string{serverID.Name}}}
		r.editServer(func(record *server.Record) {
			*record = server.Record{ID: serverID, Status: server.Connected, Remote: &server.Remote{
				URL: secret.New("https://depot.test/mcp"), Auth: server.AuthBearer, Token: secret.New(credential),
			}}
		})
		r.config = gate.Config{
			Terms: gatestore.Terms(r.vault, r.agents, serverID, nil), Dial: r.dial, Audit: r.audit,
			Pins: gatestore.NewPins(r.vault, r.audit, time.Now), Placeholders: placeholder.NewStore(r.vault, time.Now),
			Inbox:   inbox.New(r.vault, r.audit, silence{}, approval.Limits{TTL: ttl, MaxPending: 50}, time.Now),
			Wording: commandline.WordRemedy, Hold: hold, AskClient: true, Now: time.Now,
		}
		defer r.end()
		test(r)
	})
}

// begin starts the relay at the first step, so that a test can change the config before.
func (r *rig) begin() {
	if r.served == nil {
		var ctx context.Context
		ctx, r.stop = context.WithCancel(context.Background())
		r.served = make(chan error, 1)
		go func() { r.served <- relay.Serve(ctx, r, relay.Through(r.config)) }()
	}
}

func (r *rig) end() {
	if r.served == nil {
		return
	}
	r.stop()
	r.input <- nil
	if err := <-r.served; err != nil {
		r.Errorf("Serve: %v", err)
	}
	for i, c := range r.connections {
		if !c.closed {
			r.Errorf("connection %d was left open", i+1)
		}
	}
	time.Sleep(time.Minute) // lets timers run out; synctest then fails on any goroutine that is left
}

func (r *rig) Receive() ([]ports.Frame, error) {
	if frames := <-r.input; frames != nil {
		return frames, nil
	}
	return nil, io.EOF
}

func (r *rig) Send(text []byte) error {
	r.mu.Lock()
	reading := r.reading
	r.mu.Unlock()
	<-reading
	r.mu.Lock()
	defer r.mu.Unlock()
	r.toClient = append(r.toClient, string(text))
	return nil
}

func (r *rig) editServer(edit func(*server.Record)) {
	r.check(r.vault.Update(r.Context(), func(tx vault.Tx) error {
		record, _, _ := vault.Servers.Get(tx, serverID.Key())
		edit(&record)
		return vault.Servers.Put(tx, serverID.Key(), record)
	}))
}

func (r *rig) editAgent(edit func(*agent.Agent)) {
	r.agents.mu.Lock()
	defer r.agents.mu.Unlock()
	edited := *r.agents.current
	edit(&edited)
	r.agents.current = &edited
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

type agents struct {
	ports.Agents
	mu      sync.Mutex
	current *agent.Agent
	broken  error
}

func (a *agents) Get(string) (*agent.Agent, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.current, a.broken
}

type silence struct{}

func (silence) Announce(approval.Notice) {}

// connection shares one stream, as stdio does.
type connection struct {
	rig               *rig
	mux               *mcp.Mux
	listening, closed bool
}

func (r *rig) dial(_ context.Context, _ server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	c := &connection{rig: r}
	c.mux = mcp.NewMux(func(m jsonrpc.Message) error {
		c.Send(m)
		return nil
	}, receive)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connections = append(r.connections, c)
	return c, nil
}

func (c *connection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	c.mux.Call(ctx, request, reply.Done)
}

func (c *connection) Send(m jsonrpc.Message) {
	c.rig.mu.Lock()
	defer c.rig.mu.Unlock()
	c.rig.toServer = append(c.rig.toServer, string(m.Raw))
	if c.rig.server != nil && m.Kind == jsonrpc.Request {
		go c.mux.Dispatch(jsonrpc.Parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`, m.ID, c.rig.server(m))))
	}
}

func (c *connection) Listen() { c.listening = true }

func (c *connection) Close() {
	c.closed = true
	c.mux.Close(errors.New("closed"))
}

func (r *rig) connection() *connection {
	synctest.Wait()
	return r.connections[len(r.connections)-1]
}

// play runs a transcript, one step a line:
//
//	C> the client sends        C< the client receives
//	S> the server sends        S< the server receives
//	wait 3s                    crash, lose (the connection), eof (of the client)
//
// Messages leave out "jsonrpc". What is received must hold all that is written
// here: "$x" binds a value or compares with it, "~x" is a string that contains x,
// and "-" a member that is absent. Nothing else may have been received in the end.
func (r *rig) play(transcript string) {
	r.Helper()
	r.begin()
	for line := range strings.Lines(transcript) {
		step, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		synctest.Wait()
		switch step {
		case "", "#":
		case "C>":
			r.input <- []ports.Frame{{Text: []byte(r.expand(text))}}
		case "S>":
			r.connection().mux.Dispatch(jsonrpc.Parse([]byte(r.expand(text))))
		case "C<":
			r.expect(&r.toClient, line, text)
		case "S<":
			r.expect(&r.toServer, line, text)
		case "wait":
			span, err := time.ParseDuration(text)
			r.check(err)
			time.Sleep(span)
		case "crash", "lose":
			r.connection().mux.Close(errors.New("the server exited with code 3"))
		case "eof":
			r.input <- nil
		default:
			r.Fatalf("unknown step %q", line)
		}
	}
	if toClient, toServer := r.received(); len(toClient)+len(toServer) > 0 {
		r.Fatalf("unexpected: to the client %s, to the server %s", toClient, toServer)
	}
}

// received takes all that both ends have got once the relay is at rest.
func (r *rig) received() (toClient, toServer []string) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	toClient, toServer, r.toClient, r.toServer = r.toClient, r.toServer, nil, nil
	return toClient, toServer
}

func (r *rig) expand(text string) string {
	for name, value := range r.variables {
		text = strings.ReplaceAll(text, `"$`+name+`"`, value)
	}
	text = strings.ReplaceAll(text, "mcp/", "io.modelcontextprotocol/")
	for _, opening := range []string{`{"id"`, `{"method"`} {
		if strings.HasPrefix(text, "{") && strings.HasPrefix(text, opening) {
			return `{"jsonrpc":"2.0",` + text[1:]
		}
	}
	return text
}

func (r *rig) expect(received *[]string, line, pattern string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(*received) == 0 {
		r.Fatalf("nothing came for %s(to the client %s, to the server %s)", line, r.toClient, r.toServer)
	}
	want, err := rawjson.Parse([]byte(strings.ReplaceAll(pattern, "mcp/", "io.modelcontextprotocol/")))
	r.check(err)
	if got := (*received)[0]; !r.matches(want, rawjson.Value(got)) {
		r.Fatalf("got %s\nfor %s", got, line)
	}
	*received = (*received)[1:]
}

func (r *rig) matches(want, got rawjson.Value) bool {
	text, _ := want.Text()
	switch {
	case text == "-":
		return got == nil
	case strings.HasPrefix(text, "~"):
		actual, _ := got.Text()
		return strings.Contains(actual, text[1:])
	case strings.HasPrefix(text, "$"):
		if _, bound := r.variables[text[1:]]; !bound {
			r.variables[text[1:]] = string(got)
		}
		return got != nil && r.variables[text[1:]] == string(got)
	case want.IsObject():
		return got.IsObject() && !slices.ContainsFunc(want.Object(), func(m rawjson.Member) bool { return !r.matches(m.Value, got.Get(m.Name())) })
	case want.IsArray():
		return got.IsArray() && slices.EqualFunc(want.Elements(), got.Elements(), r.matches)
	}
	return string(want) == string(got)
}

const (
	tools = `[{"name":"read","annotations":{"readOnlyHint":true}},{"name":"put"},{"name":"shred","annotations":{"destructiveHint":true}}]`
	// modern is the _meta of a modern request, and asking that of a client that can be asked things.
	modern = `"_meta":{"mcp/protocolVersion":"2026-07-28","mcp/clientCapabilities":{}}`
	asking = `"_meta":{"mcp/protocolVersion":"2026-07-28","mcp/clientCapabilities":{"elicitation":{},"sampling":{},"roots":{}}}`

	capabilities = `{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}`
	welcome      = `{"protocolVersion":"2025-11-25","capabilities":` + capabilities + `,"serverInfo":{"name":"depot"},"instructions":"Be kind."}`
	discovered   = `{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":` + capabilities + `,"_meta":{"mcp/serverInfo":{"name":"depot"}}}`
)

// openLegacy has a legacy client with these capabilities greet and list a legacy server.
func (r *rig) openLegacy(capabilities string) {
	r.Helper()
	r.play(`
		C> {"id":"hello","method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":` + capabilities + `}}
		S< {"id":"hello","method":"initialize"}
		S> {"id":"hello","result":` + welcome + `}
		C< {"id":"hello","result":{"instructions":"Be kind."}}
		C> {"method":"notifications/initialized"}
		S< {"method":"notifications/initialized"}
		C> {"id":"list","method":"tools/list"}
		S< {"id":"list"}
		S> {"id":"list","result":{"tools":` + tools + `}}
		C< {"id":"list","result":{}}`)
}

// openModern does the same between modern peers.
func (r *rig) openModern() {
	r.Helper()
	r.play(`
		C> {"id":"hello","method":"server/discover","params":{` + asking + `}}
		S< {"id":"hello","method":"server/discover"}
		S> {"id":"hello","result":` + discovered + `}
		C< {"id":"hello","result":{"supportedVersions":["2026-07-28"]}}
		C> {"id":"list","method":"tools/list","params":{` + asking + `}}
		S< {"id":"list"}
		S> {"id":"list","result":{"resultType":"complete","ttlMs":60000,"cacheScope":"public","tools":` + tools + `}}
		C< {"id":"list","result":{"ttlMs":0,"cacheScope":"private"}}`)
}

func byEffect(effect policy.Effect, verdict policy.Verdict) []policy.Rule {
	return []policy.Rule{{Effect: effect, Verdict: verdict}}
}

func byTool(tool string, verdict policy.Verdict) []policy.Rule {
	return []policy.Rule{{Tool: policy.Selector{Server: serverID.Name, Tool: tool}, Verdict: verdict}}
}
