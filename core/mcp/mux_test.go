package mcp_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// testMux is a Mux whose server is the test.
type testMux struct {
	*mcp.Mux
	written, received chan jsonrpc.Message
}

type muxOutcome struct {
	answer jsonrpc.Message
	err    error
}

func newTestMux(unread int) testMux {
	r := testMux{written: make(chan jsonrpc.Message, unread), received: make(chan jsonrpc.Message, 1)}
	r.Mux = mcp.NewMux(func(m jsonrpc.Message) error { r.written <- m; return nil }, func(m jsonrpc.Message) { r.received <- m })
	return r
}

func (r testMux) call(ctx context.Context, id, method string) <-chan muxOutcome {
	outcome := make(chan muxOutcome, 1)
	r.Call(ctx, jsonrpc.NewRequest(jsonrpc.ID(id), method, nil), func(m jsonrpc.Message, err error) { outcome <- muxOutcome{m, err} })
	return outcome
}

func (r testMux) serverSends(members string) bool {
	return r.Dispatch(jsonrpc.Parse([]byte(`{"jsonrpc":"2.0",` + members + `}`)))
}

func TestMuxAnswersWithTheIDAsTheRequestSpelledIt(t *testing.T) {
	for sent, echoed := range map[string]string{`"\u0061"`: `"a"`, `1.0`: `1`, `-0`: `0`, `9007199254740993`: `9007199254740992`, `1e999`: `1e999`} {
		r := newTestMux(1)
		outcome := r.call(t.Context(), sent, mcp.Ping)
		if r.serverSends(`"id":"2","result":{}`) || !r.serverSends(`"id":`+echoed+`,"result":{}`) {
			t.Fatalf("%s was not matched by %s alone", sent, echoed)
		}
		if got := string((<-outcome).answer.Raw); !strings.Contains(got, `"id":`+sent) {
			t.Errorf("%s was answered with %s", sent, got)
		}
	}
}

func TestMuxKeepsApartIDsThatRoundAlike(t *testing.T) {
	r := newTestMux(2)
	first, second := r.call(t.Context(), "9007199254740993", "first"), r.call(t.Context(), "9007199254740992", "second")
	for range 2 {
		m := <-r.written
		r.serverSends(`"id":` + strings.Replace(string(m.ID), "740993", "740992", 1) + `,"result":{"for":"` + m.Method + `"}`)
	}
	want := []string{`{"jsonrpc":"2.0","id":9007199254740993,"result":{"for":"first"}}`, `{"jsonrpc":"2.0","id":9007199254740992,"result":{"for":"second"}}`}
	if diff := cmp.Diff(want, []string{string((<-first).answer.Raw), string((<-second).answer.Raw)}); diff != "" {
		t.Error(diff)
	}
}

func TestMuxCancelsEvenIfTheServerIsNotReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestMux(1)
		ctx, cancel := context.WithCancelCause(t.Context())
		outcome, cause := r.call(ctx, "1", mcp.CallTool), &mcp.Cancellation{Reason: rawjson.String("bored")}
		cancel(cause)
		if got := <-outcome; !errors.Is(got.err, cause) {
			t.Errorf("got %v", got.err)
		}
		<-r.written
		if got := string((<-r.written).Body.Value()); got != `{"requestId":1,"reason":"bored"}` {
			t.Errorf("the server was told %s", got)
		}
		if !r.serverSends(`"id":1,"result":{}`) || r.serverSends(`"id":1,"result":{}`) {
			t.Error("exactly one late answer is expected")
		}
	})
}

func TestMuxNeverCancelsAHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestMux(2)
		ctx, cancel := context.WithCancel(t.Context())
		outcome := r.call(ctx, "1", mcp.Initialize)
		cancel()
		synctest.Wait()
		if got := <-outcome; !errors.Is(got.err, context.Canceled) || len(r.written) != 1 {
			t.Errorf("got %v after %d messages", got.err, len(r.written))
		}
	})
}

func TestMuxFailsOnlyTheRequestWhoseAnswerIsMalformed(t *testing.T) {
	r := newTestMux(2)
	first, second := r.call(t.Context(), "1", mcp.Ping), r.call(t.Context(), "2", mcp.Ping)
	r.serverSends(`"id":2,"method":"ping"`) // the server's ids are its own
	r.Dispatch(jsonrpc.Parse([]byte(`{"id":2,"result":"a log line"}`)))
	r.serverSends(`"result":{"a":1,"a":2},"id":1`)
	if got := <-first; got.err == nil || !strings.Contains(got.err.Error(), "duplicate key") || len(second) != 0 || len(r.received) != 1 {
		t.Errorf("got %v, %d other outcomes and %d requests", got.err, len(second), len(r.received))
	}
}

func TestMuxRefusesMalformedRequestsInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestMux(0)
		for range 1000 {
			r.serverSends(`"id":5,"method":"m","params":1`)
		}
		for range 64 {
			if m := <-r.written; m.Code() != jsonrpc.CodeInvalidRequest || string(m.ID) != "5" {
				t.Fatalf("the server was told %s", m.Raw)
			}
		} // the bubble fails if more writes are blocked
	})
}

func TestMuxReportsALostSessionOnlyForUnsentRequests(t *testing.T) {
	r, cause := newTestMux(1), errors.New("it died")
	waiting := r.call(t.Context(), "1", mcp.CallTool)
	r.Close(cause)
	if err := (<-waiting).err; !errors.Is(err, cause) || errors.Is(err, mcp.ErrSessionLost) {
		t.Errorf("the waiting request got %v", err)
	}
	if err := (<-r.call(t.Context(), "2", mcp.CallTool)).err; !errors.Is(err, cause) || !errors.Is(err, mcp.ErrSessionLost) {
		t.Errorf("the later request got %v", err)
	}
}

func TestMuxGivesOneOutcomeWhenAnswerCancellationAndCloseRace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outcomes [2000]atomic.Int32
		var x *mcp.Mux
		x = mcp.NewMux(func(m jsonrpc.Message) error {
			if m.Kind == jsonrpc.Request {
				go x.Dispatch(jsonrpc.NewResult(m.ID, nil), nil)
			}
			if strings.HasSuffix(string(m.ID), "7") {
				return errors.New("broken")
			}
			return nil
		}, nil)
		var calls sync.WaitGroup
		for i := range outcomes {
			ctx, cancel := context.WithCancel(t.Context())
			calls.Go(func() {
				go cancel()
				x.Call(ctx, jsonrpc.NewRequest(jsonrpc.ID(strconv.Itoa(i)), mcp.Ping, nil), func(jsonrpc.Message, error) { outcomes[i].Add(1) })
				if i == len(outcomes)*3/4 {
					x.Close(errors.New("closed"))
				}
			})
		}
		calls.Wait()
		synctest.Wait()
		for i := range outcomes {
			if n := outcomes[i].Load(); n != 1 {
				t.Errorf("request %d had %d outcomes", i, n)
			}
		}
	})
}

func TestMuxMatchesAnIDOfAnotherTypeUnlessARequestHasExactlyThatID(t *testing.T) {
	r := newTestMux(4)
	number, text := r.call(t.Context(), `1`, mcp.Ping), r.call(t.Context(), `"1"`, mcp.Ping)
	quoted, unquoted := r.call(t.Context(), `2`, mcp.Ping), r.call(t.Context(), `"3"`, mcp.Ping)
	for i, id := range []string{`"1"`, `1`, `"2"`, `3`} {
		if !r.serverSends(`"id":` + id + `,"result":{"n":` + strconv.Itoa(i) + `}`) {
			t.Fatalf("%s was not matched", id)
		}
	}
	var got []string
	for _, outcome := range []<-chan muxOutcome{text, number, quoted, unquoted} {
		answer := (<-outcome).answer
		got = append(got, string(answer.ID)+" "+string(answer.Body.Get("n")))
	}
	if diff := cmp.Diff([]string{`"1" 0`, `1 1`, `2 2`, `"3" 3`}, got); diff != "" {
		t.Error(diff)
	}
}

func TestMuxGivesAParseErrorToTheOnlyRequestThatIsNotASubscription(t *testing.T) {
	r := newTestMux(2)
	listen, call := r.call(t.Context(), "1", mcp.Listen), r.call(t.Context(), "2", mcp.CallTool)
	r.serverSends(`"id":null,"error":{"code":-32700,"message":"parse error"}`)
	if len(listen) != 0 || len(call) != 1 {
		t.Errorf("the subscription has %d answers and the call %d", len(listen), len(call))
	}
}

func TestAClientThatUsesOurIDsGetsItsOwnAnswers(t *testing.T) {
	var sent []jsonrpc.Message
	mux := mcp.NewMux(func(m jsonrpc.Message) error { sent = append(sent, m); return nil }, nil)
	own := jsonrpc.NewID()
	number, err := strconv.ParseInt(string(own), 10, 32)
	if err != nil {
		t.Fatal(err)
	}
	next := jsonrpc.ID(rawjson.Int(number + 1)) // This is the id that would replace a repeated one.
	var got, want []string
	for i, id := range []jsonrpc.ID{own, next, own} {
		params := rawjson.Object{}.With("n", rawjson.Int(int64(i)))
		want = append(want, string(id)+string(params.Value()))
		mux.Call(t.Context(), jsonrpc.NewRequest(id, mcp.Ping, params), func(m jsonrpc.Message, _ error) {
			got = append(got, string(m.ID)+string(m.Body.Value()))
		})
	}
	for _, request := range sent {
		mux.Dispatch(jsonrpc.NewResult(request.ID, request.Body), nil)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
