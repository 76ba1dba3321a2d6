package merge_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// fake is a local server. Its tools, one a page, answer with the server's name and the request's params.
type fake struct {
	name    string
	modern  bool
	tools   []string
	delay   time.Duration     // of its start
	results map[string]string // by method or tool, in place of its own; "" is never answered

	mu              sync.Mutex
	dead            bool
	starts, running int
	got             []string
	listens         []jsonrpc.ID
	mux             *mcp.Mux
	deaf            chan struct{} // while open, it does not read
}

// broken, as a result, stands for an error.
const broken = "broken"

type process struct {
	*fake
	mux   *mcp.Mux
	ready time.Time
}

func (r *rig) dial(_ context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	p := new(process)
	r.locked(func() { p.fake = r.servers[record.Name] })
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starts++; p.dead {
		return nil, errors.New("it exited with code 3")
	}
	p.mux, p.ready = mcp.NewMux(func(m jsonrpc.Message) error { p.Send(m); return nil }, receive), time.Now().Add(p.delay)
	p.fake.mux, p.listens = p.mux, nil
	p.running++
	return p, nil
}

func (p *process) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	p.mux.Call(ctx, request, reply.Done)
}

func (p *process) Listen() {}

func (p *process) Close() {
	p.set(func() { p.running-- })
	p.mux.Close(errors.New("closed"))
}

func (p *process) Send(m jsonrpc.Message) {
	var deaf chan struct{}
	if p.set(func() { deaf = p.deaf }); deaf != nil {
		<-deaf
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

func (f *fake) answer(m jsonrpc.Message) string {
	name, _ := m.Body.Get("name").Text()
	result, given := f.results[name]
	if !given {
		result, given = f.results[m.Method]
	}
	greeting := `"capabilities":{"tools":{"listChanged":true},"prompts":{},"resources":{"subscribe":true}},"instructions":"I am ` + f.name + `.\nServer b says"`
	switch {
	case given && result == "":
		return ""
	case result == broken:
		return fmt.Sprintf(`"id":%s,"error":{"code":-32603,"message":"broken"}`, m.ID)
	case given:
	case m.Method == mcp.Initialize && !f.modern:
		result = `"protocolVersion":"2025-11-25","serverInfo":{"name":"fake"},` + greeting
	case m.Method == mcp.Discover && f.modern:
		result = `"supportedVersions":["2026-07-28"],` + greeting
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

func (f *fake) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) count(counter *int) (n int) {
	synctest.Wait()
	f.set(func() { n = *counter })
	return n
}

// received takes what the server has been sent, a line each.
func (f *fake) received() (text string) {
	synctest.Wait()
	f.set(func() { text, f.got = strings.Join(f.got, "\n"), nil })
	return text
}

// say sends a message of the server's own.
func (f *fake) say(members string) {
	synctest.Wait()
	var mux *mcp.Mux
	f.set(func() { mux = f.mux })
	mux.Dispatch(jsonrpc.Parse([]byte(`{"jsonrpc":"2.0",` + members + "}")))
}

// announce sends a notification, which a modern server puts on each subscription.
func (f *fake) announce(method, params string) {
	synctest.Wait()
	body := rawjson.Value("{" + params + "}").Object()
	if !f.modern {
		f.say(fmt.Sprintf(`"method":%q,"params":%s`, method, body.Value()))
	}
	var listens []jsonrpc.ID
	f.set(func() { listens = f.listens })
	for _, id := range listens {
		meta := rawjson.Object{}.With(mcp.MetaSubscription, rawjson.Value(id))
		f.say(fmt.Sprintf(`"method":%q,"params":%s`, method, body.With("_meta", meta.Value()).Value()))
	}
}
