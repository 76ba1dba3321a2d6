package sandbox_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// dataFile is a data file with its lock, which logs what happens to it.
type dataFile struct {
	ports.Locks
	t                   *testing.T
	held                chan struct{}
	beginErr, commitErr error

	mu  sync.Mutex
	log []string
}

func (f *dataFile) note(event string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log = append(f.log, event)
}

// expect checks all that has happened since it was last called.
func (f *dataFile) expect(want string) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got := strings.Join(f.log, "; "); got != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
	f.log = nil
}

func (f *dataFile) Lock(ctx context.Context, _ string) (func(), error) {
	select {
	case f.held <- struct{}{}:
		return func() { <-f.held }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type filePort struct{ *dataFile }

func (filePort) Lock() string { return "file" }

func (f filePort) Begin() (func() error, error) {
	return func() error { f.note("commit"); return f.commitErr }, f.beginErr
}

// dataSession is a connection to a server that answers when the test says so.
type dataSession struct {
	ports.Connection
	file    *dataFile
	mux     *mcp.Mux
	answers chan string
}

type muxConnection struct {
	ports.Connection
	mux *mcp.Mux
}

func (c muxConnection) Call(ctx context.Context, m jsonrpc.Message, reply jsonrpc.Reply) {
	c.mux.Call(ctx, m, reply.Done)
}

func (c muxConnection) Close() { c.mux.Close(errors.New("stopped")) }

func (f *dataFile) connect() *dataSession {
	mux := mcp.NewMux(func(m jsonrpc.Message) error { f.note(m.Method + " " + string(m.ID)); return nil }, nil)
	return &dataSession{sandbox.SerializeCalls(muxConnection{mux: mux}, filePort{f}, f), f, mux, make(chan string, 16)}
}

func (s *dataSession) call(ctx context.Context, method, id string) {
	s.Call(ctx, jsonrpc.NewRequest(jsonrpc.ID(id), method, nil), jsonrpc.Reply{Done: func(_ jsonrpc.Message, err error) {
		switch {
		case errors.Is(err, mcp.ErrSessionLost):
			s.answers <- id + " not sent"
		case err != nil:
			s.answers <- id + " " + err.Error()
		default:
			s.answers <- id + " ok"
		}
	}})
}

func (s *dataSession) respond(id string) { s.mux.Dispatch(jsonrpc.NewResult(jsonrpc.ID(id), nil), nil) }

// answered checks the answers since it was last called, in any order.
func (s *dataSession) answered(want ...string) {
	s.file.t.Helper()
	synctest.Wait()
	var got []string
	for len(s.answers) > 0 {
		got = append(got, <-s.answers)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.file.t.Errorf("got the answers %q, want %q", got, want)
	}
}

func withDataFile(t *testing.T, test func(*testing.T, *dataFile)) {
	synctest.Test(t, func(t *testing.T) { test(t, &dataFile{t: t, held: make(chan struct{}, 1)}) })
}

func TestRequestsForDataRunOneAtATimeInOrder(t *testing.T) {
	withDataFile(t, func(t *testing.T, f *dataFile) {
		a, b := f.connect(), f.connect()
		a.call(t.Context(), mcp.CallTool, "1")
		a.call(t.Context(), mcp.ReadResource, "2")
		f.expect("tools/call 1")
		b.call(t.Context(), mcp.CallTool, "3")
		a.call(t.Context(), "ping", "4")
		f.expect("ping 4")
		a.respond("1")
		f.expect("commit; tools/call 3")
		b.respond("3")
		f.expect("commit; resources/read 2")
		a.respond("2")
		a.answered("1 ok", "2 ok")
		b.answered("3 ok")
	})
}

func TestACancelledCallKeepsTheLockUntilTheServerAnswers(t *testing.T) {
	withDataFile(t, func(t *testing.T, f *dataFile) {
		s := f.connect()
		ctx, cancel := context.WithCancel(t.Context())
		s.call(ctx, mcp.CallTool, "1")
		s.call(ctx, mcp.CallTool, "2")
		s.call(t.Context(), mcp.CallTool, "3")
		f.expect("tools/call 1")
		cancel()
		s.answered("1 context canceled", "2 context canceled")
		f.expect("")
		s.respond("1")
		f.expect("commit; tools/call 3")
		time.Sleep(time.Hour)
		s.respond("3")
		s.answered("3 ok")
	})
}

func TestAServerThatNeverFinishesACancelledCallIsStopped(t *testing.T) {
	withDataFile(t, func(t *testing.T, f *dataFile) {
		a, b := f.connect(), f.connect()
		ctx, cancel := context.WithCancel(t.Context())
		a.call(ctx, mcp.CallTool, "1")
		f.expect("tools/call 1")
		b.call(t.Context(), mcp.CallTool, "2")
		cancel()
		time.Sleep(10*time.Second - time.Nanosecond)
		f.expect("")
		time.Sleep(time.Nanosecond)
		f.expect("tools/call 2")
		b.respond("2")
		a.call(t.Context(), mcp.CallTool, "3")
		a.answered("1 context canceled", "3 not sent")
	})
}

func TestClosingAnswersEveryRequestAndFreesTheFile(t *testing.T) {
	withDataFile(t, func(t *testing.T, f *dataFile) {
		a, b := f.connect(), f.connect()
		a.call(t.Context(), mcp.CallTool, "1")
		a.call(t.Context(), mcp.CallTool, "2")
		f.expect("tools/call 1")
		b.call(t.Context(), mcp.CallTool, "3")
		synctest.Wait()
		b.Close()
		b.answered("3 not sent")
		a.Close()
		a.answered("1 stopped", "2 not sent")
		if f.expect(""); len(f.held) > 0 {
			t.Error("the lock is still held")
		}
	})
}

func TestACallFailsIfItsDataCannotBeReadOrSaved(t *testing.T) {
	withDataFile(t, func(t *testing.T, f *dataFile) {
		s := f.connect()
		f.beginErr, f.commitErr = errors.New("unreadable"), errors.New("disk full")
		s.call(t.Context(), mcp.CallTool, "1")
		s.answered("1 the call was not made, since the server's data cannot be read: unreadable")
		f.beginErr = nil
		s.call(t.Context(), mcp.CallTool, "2")
		f.expect("tools/call 2")
		s.respond("2")
		s.answered("2 what the call changed was not saved: disk full")
	})
}
