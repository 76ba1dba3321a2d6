package upstream_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

const timeout = time.Minute

// machine runs processes that answer a request with its own params, after the seconds that those name.
type machine struct {
	*testing.T
	dial    ports.Dial
	mu      sync.Mutex
	running []string
	most    int
}

type process struct {
	ports.Connection
	machine *machine
	name    string
}

func run(t *testing.T, places int, test func(*machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{T: t}
		pool := upstream.NewPool(upstream.PoolLimits{Timeout: timeout, Max: places, PerAgent: upstream.AgentShare(places)}, time.Now)
		m.dial = pool.Dial(func(_ context.Context, r server.Record, _ func(jsonrpc.Message)) (ports.Connection, error) {
			m.mu.Lock()
			defer m.mu.Unlock()
			if r.Name == "broken" {
				return nil, errors.New("no such program")
			}
			m.running = append(m.running, r.Key())
			m.most = max(m.most, len(m.running))
			return &process{machine: m, name: r.Key()}, nil
		})
		test(m)
		time.Sleep(2 * time.Hour)
		if m.expect(); m.most > places {
			t.Errorf("%d ran at once", m.most)
		}
	})
}

func (p *process) Call(_ context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	seconds, _ := request.Body.Get("seconds").Int()
	time.AfterFunc(time.Duration(seconds)*time.Second, func() { reply.Done(jsonrpc.NewResult(request.ID, request.Body), nil) })
}

func (p *process) Close() {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	p.machine.running = slices.DeleteFunc(p.machine.running, func(name string) bool { return name == p.name })
}

func (m *machine) try(key string) (ports.Connection, error) {
	agent, name, _ := strings.Cut(key, "/")
	return m.dial(m.Context(), server.Record{ID: server.ID{Agent: agent, Name: name}, Command: new(server.Command)}, nil)
}

// start starts a server and sends it one request.
func (m *machine) start(key, method, params string) ports.Connection {
	m.Helper()
	conn, err := m.try(key)
	if err != nil {
		m.Fatal(err)
	}
	m.send(conn, method, params)
	return conn
}

func (m *machine) send(conn ports.Connection, method, params string) <-chan error {
	outcome := make(chan error, 1)
	request := jsonrpc.NewRequest(jsonrpc.NewID(), method, rawjson.Value(params).Object())
	conn.Call(m.Context(), request, jsonrpc.Reply{Done: func(_ jsonrpc.Message, err error) { outcome <- err }})
	synctest.Wait()
	return outcome
}

func (m *machine) expect(running ...string) {
	m.Helper()
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	if diff := cmp.Diff(strings.Join(running, " "), strings.Join(m.running, " ")); diff != "" {
		m.Fatalf("running (-want +got):\n%s", diff)
	}
}

func TestE1AServerStopsOnceIdleWhateverPingsAndListingsCome(t *testing.T) {
	run(t, 4, func(m *machine) {
		conn := m.start("a/s", mcp.CallTool, "{}")
		time.Sleep(timeout - time.Millisecond)
		m.send(conn, mcp.Ping, "{}")
		m.send(conn, mcp.ListTools, "{}")
		m.expect("a/s")
		time.Sleep(settled)
		m.expect()
		if ping, call := <-m.send(conn, mcp.Ping, "{}"), <-m.send(conn, mcp.CallTool, "{}"); ping != nil || !errors.Is(call, mcp.ErrSessionLost) {
			m.Errorf("a ping got %v and a call %v", ping, call)
		}
	})
}

const settled = 2 * time.Millisecond

func TestACallATaskOrASubscriptionKeepsItsServer(t *testing.T) {
	run(t, 8, func(m *machine) {
		m.start("a/call", mcp.CallTool, `{"seconds":600}`)
		task := m.start("a/task", mcp.CallTool, `{"task":{"taskId":"1"}}`)
		m.start("a/forgotten", mcp.CallTool, `{"resultType":"task","taskId":"1"}`)
		watched := m.start("a/watched", mcp.Subscribe, `{"uri":"x:"}`)
		time.Sleep(10 * time.Minute)
		m.expect("a/call", "a/task", "a/forgotten", "a/watched")
		m.send(task, mcp.TaskResult, `{"taskId":"1"}`)
		m.send(watched, mcp.Unsubscribe, `{"uri":"x:"}`)
		time.Sleep(timeout + settled)
		m.expect("a/forgotten")
	})
}

func TestAtTheCapTheLongestUnusedServerOfTheLargestAgentMakesRoom(t *testing.T) {
	run(t, 4, func(m *machine) {
		for _, key := range []string{"b/1", "a/1", "a/2", "c/1", "d/1"} {
			m.start(key, mcp.CallTool, "{}")
			time.Sleep(time.Second)
		}
		m.expect("b/1", "a/2", "c/1", "d/1")
		if _, err := m.try("e/broken"); err == nil {
			m.Error("a broken server started")
		}
		m.start("e/1", mcp.CallTool, "{}")
		m.expect("a/2", "c/1", "d/1", "e/1")
	})
}

func TestABusyAgentLeavesRoomForOthersAndIsToldWhy(t *testing.T) {
	run(t, 4, func(m *machine) {
		for _, key := range []string{"a/1", "a/2", "a/3"} {
			m.start(key, mcp.CallTool, `{"seconds":600}`)
		}
		if _, err := m.try("a/4"); err == nil || !strings.Contains(err.Error(), "max_local_servers") {
			m.Errorf("past its share: %v", err)
		}
		m.start("b/1", mcp.CallTool, `{"seconds":9}`)
		m.start("c/1", mcp.CallTool, `{"seconds":11}`) // waits for that call
		if _, err := m.try("d/1"); err == nil {
			m.Error("a server with a call in flight made room")
		}
		m.expect("a/1", "a/2", "a/3", "c/1")
	})
}
