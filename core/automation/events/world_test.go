package events_test

import (
	"cmp"
	"context"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

const (
	done, failed = "build.done", "build.failed"
	token        = "ghx-0123456789-abcdefghij"
	public       = "https://tools.example.com"
)

var (
	ci         = server.ID{Agent: "nova", Name: "ci"}
	deliveries = []subscription.Delivery{subscription.Webhook, subscription.Poll, subscription.Push}
	dialects   = []fakeevents.Dialect{fakeevents.Beta, fakeevents.Sketch, fakeevents.Mixed}
)

// world is a home, its gateways and a server, which speak HTTP in memory and share a fake clock.
type world struct {
	*testing.T
	*events.Subscriber
	store  *countedStore
	log    *memory.AuditLog
	nova   agent.Agent
	server *fakeevents.Server
	// front is what the home reaches in the server's place, and callback what the server reaches.
	front, callback atomic.Pointer[http.Handler]

	mu      sync.Mutex
	work    []rawjson.Value
	refusal error // of the hook
}

func inWorld(t *testing.T, name string, o fakeevents.Options, test func(*world)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, store: &countedStore{Store: memory.NewStore()}, log: &memory.AuditLog{}, nova: agent.Agent{Name: ci.Agent}}
			o.Client, o.RetryAfter = &http.Client{Transport: inMemory{&w.callback}}, cmp.Or(o.RetryAfter, time.Second)
			w.server = fakeevents.New(o)
			t.Cleanup(w.server.Close)
			w.intercept(nil)
			v := vault.New(w.store, &memory.Keys{})
			w.Subscriber = &events.Subscriber{Vault: v, Locks: w.store, Audit: w.log, Agents: oneAgent{agent: &w.nova}, Settings: config.Default().Events, Now: time.Now}
			w.Settings.PublicBaseURL = public
			w.Gate = func(id server.ID) (gate.Config, error) {
				return gate.Config{Terms: gatestore.Terms(v, w.Agents, id, nil), Dial: w.dial}, nil
			}
			w.setStatus(server.Connected)
			test(w)
		})
	})
}

// everyWay runs a test for each delivery in each dialect.
func everyWay(t *testing.T, test func(*world, subscription.Delivery)) {
	t.Helper()
	for _, by := range deliveries {
		for _, dialect := range dialects {
			inWorld(t, string(by)+"/"+string(dialect), fakeevents.Options{Dialect: dialect, Attempts: 3}, func(w *world) { test(w, by) })
		}
	}
}

func (w *world) dial(_ context.Context, r server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	return mcphttp.Dial(mcphttp.Options{Client: &http.Client{Transport: inMemory{&w.front}}, Remote: r.Remote}, receive), nil
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) update(write func(vault.Tx) error) { w.must(w.Vault.Update(w.Context(), write)) }

func (w *world) setStatus(status server.Status) {
	remote := &server.Remote{URL: secret.New("https://ci.example.com/mcp"), Auth: server.AuthBearer, Token: secret.New(token)}
	w.update(func(tx vault.Tx) error {
		return vault.Servers.Put(tx, ci.Key(), server.Record{ID: ci, Status: status, Remote: remote})
	})
}

// intercept lets answer give a request's result or error member, or "" to leave it to the server.
func (w *world) intercept(answer func(jsonrpc.Message) string) {
	w.front.Store(new(http.Handler(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && answer != nil {
			text, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(text)))
			m, _ := jsonrpc.Parse(text)
			if member := answer(m); member != "" {
				to.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(to, `{"jsonrpc":"2.0","id":`+string(m.ID)+","+member+"}")
				return
			}
		}
		w.server.ServeHTTP(to, r)
	}))))
}

func (w *world) arrived(_ vault.Tx, _ subscription.Event, whole rawjson.Value) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refusal == nil {
		w.work = append(w.work, whole)
	}
	return w.refusal
}

// serve starts a gateway, which from then on gets the webhooks.
func (w *world) serve() (stop func()) { return w.serveWith(*w.Subscriber) }

func (w *world) serveWith(subscriber events.Subscriber) (stop func()) {
	gateway := events.NewReceiver(&subscriber, w.arrived, func(err error) { w.Log(err) })
	site := web.New(web.Options{})
	site.ReceiveEvents(gateway)
	handler := new(http.Handler(site))
	w.callback.Store(handler)
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { gateway.Run(ctx) })
	stop = func() {
		w.callback.CompareAndSwap(handler, nil)
		cancel()
		running.Wait()
	}
	w.Cleanup(stop)
	synctest.Wait()
	return stop
}

func (w *world) try(r events.Request) (subscription.Report, error) {
	served, err := w.GatewayRunning(w.Context())
	w.must(err)
	r.Source, r.Actor = ci, events.Actor{By: "ada", Served: served}
	return w.Subscribe(w.Context(), r)
}

func (w *world) subscribe(by subscription.Delivery, names ...string) string {
	w.Helper()
	report, err := w.try(events.Request{Delivery: string(by), Names: names})
	w.must(err)
	pass(time.Second)
	return report.ID
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) reports() []subscription.Report {
	reports, err := w.List(w.Context(), "")
	w.must(err)
	return reports
}

func (w *world) page(f events.Filter) ([]subscription.Event, bool) {
	page, more, err := w.Events(w.Context(), f)
	w.must(err)
	return page, more
}

func (w *world) stored() []subscription.Event {
	page, _ := w.page(events.Filter{Limit: 1 << 20})
	return page
}

func idsOf(page []subscription.Event) string {
	ids := make([]string, len(page))
	for i, e := range page {
		ids[len(page)-1-i] = e.EventID
	}
	return strings.Join(ids, " ")
}

// has checks the ids of all stored events, oldest first.
func (w *world) has(ids string) {
	w.Helper()
	same(w, "stored events", ids, idsOf(w.stored()))
}

func (w *world) audited(event audit.Event) (details []string) {
	for _, r := range w.log.Records() {
		if _, rest, _ := strings.Cut(r.Detail, " "); r.Event == event {
			details = append(details, rest)
		}
	}
	return details
}

// pauses returns the times between the requests with a method.
func (w *world) pauses(method string) (between []time.Duration) {
	calls := w.server.Calls(method)
	for i := 1; i < len(calls); i++ {
		between = append(between, calls[i].At.Sub(calls[i-1].At))
	}
	return between
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// says checks an error's text. Empty text wants none.
func says(t testing.TB, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %q", err, text)
	}
}

type oneAgent struct {
	ports.Agents
	agent *agent.Agent
}

func (a oneAgent) Get(string) (*agent.Agent, error) { return a.agent, nil }

// countedStore counts its transactions, and the records that those which write have touched.
type countedStore struct {
	*memory.Store
	transactions, touched atomic.Int64
}

func (s *countedStore) View(ctx context.Context, read func(ports.Tx) error) error {
	s.transactions.Add(1)
	return s.Store.View(ctx, read)
}

func (s *countedStore) Update(ctx context.Context, write func(ports.Tx) error) error {
	s.transactions.Add(1)
	return s.Store.Update(ctx, func(tx ports.Tx) error { return write(countedTx{tx, &s.touched}) })
}

type countedTx struct {
	ports.Tx
	touched *atomic.Int64
}

func (t countedTx) Get(table, key string) []byte {
	t.touched.Add(1)
	return t.Tx.Get(table, key)
}

func (t countedTx) Scan(table, prefix string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		t.Tx.Scan(table, prefix)(func(key string, value []byte) bool {
			t.touched.Add(1)
			return yield(key, value)
		})
	}
}

// inMemory takes requests to a handler, and streams its answers.
type inMemory struct{ to *atomic.Pointer[http.Handler] }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	handler := m.to.Load()
	if handler == nil {
		return nil, io.ErrUnexpectedEOF
	}
	ctx, cancel := context.WithCancel(r.Context())
	body, sink := io.Pipe()
	context.AfterFunc(ctx, func() { body.CloseWithError(ctx.Err()) })
	answer := &streamed{ResponseRecorder: httptest.NewRecorder(), sink: sink, begun: make(chan struct{})}
	go func() {
		(*handler).ServeHTTP(answer, r.WithContext(ctx))
		answer.Flush()
		sink.Close()
	}()
	select {
	case <-answer.begun:
		return &http.Response{StatusCode: answer.Code, Header: answer.Header(), ContentLength: -1, Body: closing{body, cancel}, Request: r}, nil
	case <-ctx.Done():
		cancel()
		return nil, ctx.Err()
	}
}

type streamed struct {
	*httptest.ResponseRecorder
	sink  io.Writer
	begun chan struct{}
	once  sync.Once
}

func (s *streamed) Flush() { s.once.Do(func() { close(s.begun) }) }

func (s *streamed) Write(p []byte) (int, error) {
	s.Flush()
	return s.sink.Write(p)
}

func (s *streamed) WriteString(text string) (int, error) { return s.Write([]byte(text)) }

type closing struct {
	io.Reader
	cancel func()
}

func (c closing) Close() error {
	c.cancel()
	return nil
}
