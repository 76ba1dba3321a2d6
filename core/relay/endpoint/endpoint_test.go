package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

func TestModernClientsThatUseTheSameIDsGetOnlyTheirOwnMessages(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.nova()
		first, second := r.modern(nova, mcp.CallTool, `"progressToken":7,`), r.modern(nova, mcp.CallTool, `"progressToken":7,`)
		listens, listensToo := r.modern(nova, mcp.Listen, ""), r.modern(nova, mcp.Listen, "")
		server := r.targets[0]
		for i, request := range server.requests[:2] {
			server.notify(mcp.Progress, fmt.Sprintf(`{"progressToken":%s,"progress":%d}`, mcp.Meta(request.Message).Get("progressToken"), i))
		}
		server.notify(mcp.ToolsChanged, fmt.Sprintf(`{"_meta":{%q:%s}}`, mcp.MetaSubscription, server.last().Message.ID))
		server.notify(mcp.LogMessage, `{"level":"info"}`) // nobody asked for logs
		r.post(nova, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1,"_meta":{"`+mcp.MetaVersion+`":"2026-07-28"}}}`).Close()
		answer(server.requests[1], `{"for":"second"}`)

		r.expectMessages(first, `"progressToken":7,"progress":0`)
		r.expectMessages(second, `"progressToken":7,"progress":1`, `"id":1,"result":{"for":"second"}`, "end")
		r.expectMessages(listens)
		r.expectMessages(listensToo, `subscriptionId":1}`)
		if first.Close(); server.requests[0].Context.Err() == nil || server.last().Context.Err() != nil {
			r.Error("closing a response must cancel its own request, and no other")
		}
		r.stop()
		r.expectMessages(listens, `"id":1,"result":{"_meta":{"io.modelcontextprotocol/subscriptionId":1}`, "end")
	})
}

func TestMirroredArgumentsAreCheckedOnceTheToolHasBeenListed(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.nova()
		r.modern(nova, mcp.ListTools, "")
		answer(r.targets[0].last(), `{"tools":[{"name":"ship","inputSchema":{"properties":{"to":{"type":"string","x-mcp-header":"To"}}}}]}`)
		call := request(1, mcp.CallTool, fmt.Sprintf(`{"name":"ship","arguments":{"to":"Zürich"},"_meta":{%q:"2026-07-28",%q:{}}}`, mcp.MetaVersion, mcp.MetaCapabilities))
		for sent, matches := range map[string]bool{"=?base64?WsO8cmljaA==?=": true, "=?base64?WsO8cmljaA?=": false, "Bern": false, "": false} {
			_, err := r.try(nova, call, http.Header{versionHeader: {"2026-07-28"}, "Mcp-Method": {mcp.CallTool}, "Mcp-Name": {"ship"}, "Mcp-Param-To": strings.Fields(sent)})
			if matches != (err == nil) {
				r.Errorf("Mcp-Param-To: %s gave %v", sent, err)
			}
		}
	})
}

func TestAServersRequestReachesAStreamAndItsAnswerReachesTheServer(t *testing.T) {
	run(t, func(r *testHub) {
		nova, other := r.session(r.nova()), r.session(r.nova())
		server, outcomes := r.targets[0], make(chan string, 1)
		ask := func(ctx context.Context) {
			server.Ask(ctx, jsonrpc.NewRequest(jsonrpc.ID("0"), mcp.ListRoots, nil), func(m jsonrpc.Message, err error) { outcomes <- fmt.Sprint(string(m.Raw), err) })
		}
		ask(r.Context()) // before any stream is open
		server.notify(mcp.ToolsChanged, "{}")
		server.notify(mcp.ToolsChanged, "{}")
		call := r.post(nova, request(1, mcp.CallTool, "{}"))
		response := string(jsonrpc.NewResult(r.expectMessages(call, mcp.ListRoots)[0].ID, nil).Raw)
		if _, err := r.try(other, response, nil); err == nil {
			r.Error("another session answered the server's request")
		}
		r.expectMessages(r.post(nova, response), "end")
		if got := <-outcomes; got != `{"jsonrpc":"2.0","id":0,"result":{}}<nil>` {
			r.Errorf("the server got %s", got)
		}

		stream := r.listen(nova)
		r.expectMessages(stream, mcp.ToolsChanged)
		server.notify(mcp.LogMessage, "{}")
		answer(server.last(), "{}")
		r.expectMessages(call, mcp.LogMessage, `"id":1`, "end")
		ctx, withdraw := context.WithCancel(r.Context())
		ask(ctx)
		id := r.expectMessages(stream, mcp.ListRoots)[0].ID
		withdraw()
		r.expectMessages(stream, `"requestId":`+string(id))
		r.listen(nova)
		r.expectMessages(stream, "end")
	})
}

func TestOnlyItsNotificationCancelsALegacyRequest(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.session(r.nova())
		r.post(nova, request(1, mcp.CallTool, "{}")).Close()
		dropped := r.targets[0].last()
		if <-dropped.Disconnected; dropped.Context.Err() != nil {
			r.Error("a dropped connection cancelled the request")
		}
		if _, err := r.try(nova, request(1, mcp.Ping, "{}"), nil); !errors.Is(err, mcp.ErrIDInUse) {
			r.Errorf("an id in use gave %v", err)
		}
		batch := r.post(nova, "["+request(2, mcp.CallTool, "{}")+","+request(3, mcp.CallTool, "{}")+"]")
		answer(r.targets[0].last(), "{}")
		if len(batch.Ready()) > 0 {
			r.Error("a batch's answer did not wait for the other")
		}
		r.post(nova, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`).Close()
		r.expectMessages(batch, `"id":3`, "end")
		if r.targets[0].requests[2].Context.Err() == nil {
			r.Error("the request was not cancelled")
		}
	})
}

func TestAnIdleSessionIsClosedAndItsIdOpensItAgain(t *testing.T) {
	run(t, func(r *testHub) {
		idle, listening := r.session(r.nova()), r.session(r.nova())
		r.listen(listening)
		if time.Sleep(idleTimeout - time.Second); r.targets[0].isClosed() {
			r.Fatal("closed too early")
		}
		if time.Sleep(2 * time.Second); !r.targets[0].isClosed() || r.targets[1].isClosed() {
			r.Fatal("want the idle session closed, and the one with a stream open")
		}
		r.post(idle, request(1, mcp.Ping, "{}"))
		if got := r.targets[2].requests[0].Message; got.Method != mcp.Initialize || string(got.Body.Value()) != initializeParams {
			r.Errorf("it was opened again with %s", got.Raw)
		}
	})
}

func TestAHandshakeTooLargeForAnIdLastsAsLongAsItsSession(t *testing.T) {
	for extra, want := range []error{nil, ErrNoSession} {
		run(t, func(r *testHub) {
			nova := r.nova()
			x := r.post(nova, request(0, mcp.Initialize, `{"x":"`+strings.Repeat("x", maxTicket-len(`{"x":""}`)+extra)+`"}`))
			x.Close()
			nova.Session = x.Session
			r.post(nova, request(1, mcp.Ping, "{}")).Close()
			time.Sleep(idleTimeout + time.Second)
			if _, err := r.try(nova, request(2, mcp.Ping, "{}"), nil); !errors.Is(err, want) {
				r.Errorf("got %v, want %v", err, want)
			}
		})
	}
}

func TestAnAgentsSessionsAreBoundedAndTheLongestUnusedMakesRoom(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.nova()
		var sessions []Route
		for range maxSessions + 1 {
			sessions = append(sessions, r.session(nova))
			time.Sleep(time.Second)
		}
		if !r.targets[0].isClosed() || r.targets[1].isClosed() {
			r.Fatal("want only the oldest session closed")
		}
		for _, s := range sessions[1:] {
			r.listen(s)
		}
		if _, err := r.try(nova, request(0, mcp.Initialize, initializeParams), nil); !errors.Is(err, ErrBusy) {
			r.Errorf("with every session in use: %v", err)
		}
		r.session(r.token(accounts.Token{Agent: "vega"}))
	})
}

func TestAnAgentsRequestsAreBounded(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.session(r.nova())
		for id := range maxRequests {
			r.post(nova, request(id, mcp.Ping, "{}"))
		}
		if _, err := r.try(nova, request(-1, mcp.Ping, "{}"), nil); !errors.Is(err, ErrBusy) {
			r.Errorf("one too many: %v", err)
		}
		r.post(nova, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":5}}`)
		r.post(nova, request(-1, mcp.Ping, "{}"))
	})
}

func TestWhatAnAgentLeavesUnreadIsBounded(t *testing.T) {
	run(t, func(r *testHub) {
		nova, large := r.session(r.nova()), `{"x":"`+strings.Repeat("x", 1<<20)+`"}`
		upload := r.hub.NewExchange(nova, true)
		r.check(upload.Reserve(maxBytes))
		if err := upload.Reserve(1); !errors.Is(err, ErrBusy) {
			r.Errorf("one byte too many: %v", err)
		}
		for _, want := range []string{"its answer was dropped", `"result"`} {
			x := r.post(nova, request(1, mcp.CallTool, "{}"))
			answer(r.targets[0].last(), large)
			r.expectMessages(x, want, "end")
			upload.Close()
		}

		stream, update := r.listen(nova), notification(mcp.ResourceUpdated, large)
		for range maxUnread >> 20 {
			r.targets[0].Client.Notify(update)
		}
		if messages, last := stream.Next(); len(messages) != maxUnread>>20 || last {
			r.Errorf("at the limit, got %d messages and the end: %v", len(messages), last)
		}
		for range maxUnread>>20 + 1 {
			r.targets[0].Client.Notify(update)
		}
		r.expectMessages(stream, "end")
	})
}

func TestASessionEndsWithinASecondOfItsTokenAndNoOtherDoes(t *testing.T) {
	for name, end := range map[string]func(*testHub, string){
		"revoked": func(r *testHub, id string) {
			_, err := r.directory.RevokeToken(r.Context(), "root", id)
			r.check(err)
		},
		"expired": func(*testHub, string) { time.Sleep(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *testHub) {
				token := r.token(accounts.Token{Agent: "nova", Expires: time.Now().Add(time.Minute)})
				list, err := r.directory.Tokens(r.Context())
				r.check(err)
				stream, call, kept := r.listen(r.session(token)), r.modern(token, mcp.CallTool, ""), r.listen(r.session(r.nova()))
				end(r, list[0].ID)
				time.Sleep(time.Second / 2)
				r.expectMessages(stream, "end")
				r.expectMessages(call, "revoked or has expired", "end")
				r.expectMessages(kept)
				if r.targets[1].last().Context.Err() == nil {
					r.Error("the call was not cancelled")
				}
			})
		})
	}
}

func TestStoppingAnswersEvenACallThatNeverEnds(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.session(r.nova())
		call := r.post(nova, request(1, mcp.CallTool, "{}"))
		r.stop()
		synctest.Wait()
		if _, err := r.try(nova, request(2, mcp.Ping, "{}"), nil); !errors.Is(err, ErrStopping) {
			r.Errorf("a new request: %v", err)
		}
		time.Sleep(drainTimeout - time.Second)
		r.expectMessages(call)
		time.Sleep(2 * time.Second)
		r.expectMessages(call, "may have run", "end")
	})
}

func TestASessionThatCannotBeOpenedAgainFailsItsRequestAndIsTriedAfresh(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.session(r.nova())
		time.Sleep(idleTimeout + time.Second)
		r.down = true
		if _, err := r.try(nova, request(1, mcp.Ping, "{}"), nil); err == nil || !strings.Contains(err.Error(), "down") {
			r.Errorf("got %v", err)
		}
		r.down = false
		x := r.post(nova, request(1, mcp.Ping, "{}"))
		answer(r.targets[2].last(), "{}")
		r.expectMessages(x, `"result"`, "end")
	})
}

func TestAtMost32SmallMessagesWaitForAStream(t *testing.T) {
	run(t, func(r *testHub) {
		nova := r.session(r.nova())
		padding := 64<<10 - len(notification(mcp.ToolsChanged, `{"n":"00"}`).Raw)
		notify := func(n, padding int) {
			r.targets[0].notify(mcp.ToolsChanged, fmt.Sprintf(`{"n":"%02d%s"}`, n, strings.Repeat("x", padding)))
		}
		notify(99, padding+1)
		var want []string
		for n := range 33 {
			notify(n, padding)
			want = append(want, fmt.Sprintf(`"n":"%02d`, n))
		}
		r.expectMessages(r.listen(nova), slices.Delete(want, 32, 33)...)
	})
}
