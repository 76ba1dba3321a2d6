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

const idleTimeout = time.Minute

// poolTest is a pool of fake processes. Each answers a request with the request's own params,
// after the seconds that those name.
type poolTest struct {
	*testing.T
	dial    ports.Dial
	mu      sync.Mutex
	running []string
	most    int
}

type fakeProcess struct {
	ports.Connection
	poolTest *poolTest
	name     string
}

func withPool(t *testing.T, slots int, test func(*poolTest)) {
	synctest.Test(t, func(t *testing.T) {
		pt := &poolTest{T: t}
		pool := upstream.NewPool(upstream.PoolLimits{Timeout: idleTimeout, Max: slots, PerAgent: upstream.AgentShare(slots)}, time.Now)
		pt.dial = pool.Dial(func(_ context.Context, r server.Record, _ func(jsonrpc.Message)) (ports.Connection, error) {
			pt.mu.Lock()
			defer pt.mu.Unlock()
			if r.Name == "broken" {
				return nil, errors.New("no such program")
			}
			pt.running = append(pt.running, r.Key())
			pt.most = max(pt.most, len(pt.running))
			return &fakeProcess{poolTest: pt, name: r.Key()}, nil
		})
		test(pt)
		time.Sleep(2 * time.Hour)
		if pt.expect(); pt.most > slots {
			t.Errorf("%d ran at once", pt.most)
		}
	})
}

func (p *fakeProcess) Call(_ context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	seconds, _ := request.Body.Get("seconds").Int()
	time.AfterFunc(time.Duration(seconds)*time.Second, func() { reply.Done(jsonrpc.NewResult(request.ID, request.Body), nil) })
}

func (p *fakeProcess) Close() {
	p.poolTest.mu.Lock()
	defer p.poolTest.mu.Unlock()
	p.poolTest.running = slices.DeleteFunc(p.poolTest.running, func(name string) bool { return name == p.name })
}

func (pt *poolTest) try(key string) (ports.Connection, error) {
	agent, name, _ := strings.Cut(key, "/")
	return pt.dial(pt.Context(), server.Record{ID: server.ID{Agent: agent, Name: name}, Command: new(server.Command)}, nil)
}

// start starts a server and sends it one request.
func (pt *poolTest) start(key, method, params string) ports.Connection {
	pt.Helper()
	conn, err := pt.try(key)
	if err != nil {
		pt.Fatal(err)
	}
	pt.send(conn, method, params)
	return conn
}

func (pt *poolTest) send(conn ports.Connection, method, params string) <-chan error {
	outcome := make(chan error, 1)
	request := jsonrpc.NewRequest(jsonrpc.NewID(), method, rawjson.Value(params).Object())
	conn.Call(pt.Context(), request, jsonrpc.Reply{Done: func(_ jsonrpc.Message, err error) { outcome <- err }})
	synctest.Wait()
	return outcome
}

func (pt *poolTest) expect(running ...string) {
	pt.Helper()
	synctest.Wait()
	pt.mu.Lock()
	defer pt.mu.Unlock()
	if diff := cmp.Diff(strings.Join(running, " "), strings.Join(pt.running, " ")); diff != "" {
		pt.Fatalf("running (-want +got):\n%s", diff)
	}
}

func TestAnIdleServerStopsDespitePingsAndListings(t *testing.T) {
	withPool(t, 4, func(pt *poolTest) {
		conn := pt.start("a/s", mcp.CallTool, "{}")
		time.Sleep(idleTimeout - time.Millisecond)
		pt.send(conn, mcp.Ping, "{}")
		pt.send(conn, mcp.ListTools, "{}")
		pt.expect("a/s")
		time.Sleep(margin)
		pt.expect()
		if ping, call := <-pt.send(conn, mcp.Ping, "{}"), <-pt.send(conn, mcp.CallTool, "{}"); ping != nil || !errors.Is(call, mcp.ErrSessionLost) {
			pt.Errorf("a ping got %v and a call %v", ping, call)
		}
	})
}

const margin = 2 * time.Millisecond

func TestACallATaskOrASubscriptionKeepsItsServer(t *testing.T) {
	withPool(t, 8, func(pt *poolTest) {
		pt.start("a/call", mcp.CallTool, `{"seconds":600}`)
		task := pt.start("a/task", mcp.CallTool, `{"task":{"taskId":"1"}}`)
		pt.start("a/forgotten", mcp.CallTool, `{"resultType":"task","taskId":"1"}`)
		watched := pt.start("a/watched", mcp.Subscribe, `{"uri":"x:"}`)
		time.Sleep(10 * time.Minute)
		pt.expect("a/call", "a/task", "a/forgotten", "a/watched")
		pt.send(task, mcp.TaskResult, `{"taskId":"1"}`)
		pt.send(watched, mcp.Unsubscribe, `{"uri":"x:"}`)
		time.Sleep(idleTimeout + margin)
		pt.expect("a/forgotten")
	})
}

func TestAFullPoolStopsTheLongestUnusedServerOfTheLargestAgent(t *testing.T) {
	withPool(t, 4, func(pt *poolTest) {
		for _, key := range []string{"b/1", "a/1", "a/2", "c/1", "d/1"} {
			pt.start(key, mcp.CallTool, "{}")
			time.Sleep(time.Second)
		}
		pt.expect("b/1", "a/2", "c/1", "d/1")
		if _, err := pt.try("e/broken"); err == nil {
			pt.Error("a broken server started")
		}
		pt.start("e/1", mcp.CallTool, "{}")
		pt.expect("a/2", "c/1", "d/1", "e/1")
	})
}

func TestABusyAgentLeavesRoomForOthersAndIsToldWhy(t *testing.T) {
	withPool(t, 4, func(pt *poolTest) {
		for _, key := range []string{"a/1", "a/2", "a/3"} {
			pt.start(key, mcp.CallTool, `{"seconds":600}`)
		}
		if _, err := pt.try("a/4"); err == nil || !strings.Contains(err.Error(), "max_local_servers") {
			pt.Errorf("past its share: %v", err)
		}
		pt.start("b/1", mcp.CallTool, `{"seconds":9}`)
		pt.start("c/1", mcp.CallTool, `{"seconds":11}`) // waits for that call
		if _, err := pt.try("d/1"); err == nil {
			pt.Error("a server with a call in flight made room")
		}
		pt.expect("a/1", "a/2", "a/3", "c/1")
	})
}
