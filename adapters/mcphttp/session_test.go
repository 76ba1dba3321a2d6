package mcphttp_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

func TestEveryRequestCarriesSessionVersionTokenAndExtraHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, withSession(func(v httpRequest) {
			if v.Method == http.MethodGet {
				v.respond(404, "text/plain", "Cannot GET")
				return
			}
			v.json(result)
		}), new(tokens).use).handshake()
		r.Listen()
		r.expect(toolCall, result)
		r.Close()
		const rest = "|Bearer t0|" + canary + "|i"
		wantEqual(t, seen(r, headers("Mcp-Session-Id", "MCP-Protocol-Version", "Authorization", "X-Key", "Idempotency-Key")),
			"initialize||"+rest, "notifications/initialized|s1|2025-06-18"+rest, "GET|s1|2025-06-18"+rest,
			"tools/call|s1|2025-06-18"+rest, "DELETE|s1|2025-06-18"+rest)
	})
}

func TestInitializedHoldsBackLaterCallsButNotTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := withSession(func(v httpRequest) { v.json(result) })
		r := newTestConn(t, func(v httpRequest) {
			if v.name() == mcp.Initialized {
				time.Sleep(3 * time.Second)
			}
			session(v)
		}).handshake()
		done := r.start(t.Context(), toolCall)
		r.Send(parse(t, `{"jsonrpc":"2.0","id":77,"result":{}}`))
		<-done
		wantEqual(t, seen(r, seconds, "77", mcp.CallTool), 0, 3)
	})
}

func TestSendsRunTogetherUpToABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, func(httpRequest) { time.Sleep(time.Second) })
		for range 65 {
			r.Send(parse(t, progress))
		}
		wantEqual(t, seen(r, seconds), append(make([]float64, 64), 1)...)
	})
}

func TestOnlyAnUnknownSessionCountsAsLost(t *testing.T) {
	for _, c := range []struct {
		name            string
		status          int
		body, challenge string
		lost            bool
	}{
		{"404", 404, failure("null", -32001, "Session not found"), "", true},
		{"bare 404", 404, "", "", true},
		{"400 of the TypeScript examples", 400, failure("1", -32000, "Bad Request: No valid session ID provided"), "", true},
		{"400 after a restart", 400, failure("null", -32000, "Bad Request: Server not initialized"), "", true},
		{"400 of the Python SDK", 400, failure(`"server-error"`, -32600, "Invalid or expired session ID"), "", true},
		{"401 in plain text", 401, "Unauthorized: Session not found", "", true},
		{"401 about the token", 401, "session expired", `Bearer error="invalid_token"`, false},
		{"400 about something else", 400, failure("null", -32000, "Bad Request"), "", false},
		{"400 about a tool's own session", 400, failure("1", -32602, "unknown session b7"), "", false},
		{"404 for the method", 404, failure("1", -32601, "Method not found"), "", false},
		{"400 about a checkout", 400, failure("1", -32000, "checkout session cs_1 has expired"), "", false},
		{"404 about a browser", 404, failure("1", -32000, "Browser session not found"), "", false},
		{"500", 500, "session not found", "", false},
	} {
		bubble(t, c.name, func(t *testing.T) {
			credentials := &tokens{verdict: errors.New("sign in again")}
			r := newTestConn(t, withSession(func(v httpRequest) {
				if v.name() == mcp.Ping {
					time.Sleep(time.Second)
					v.json(result)
					return
				}
				v.w.Header().Set("WWW-Authenticate", c.challenge)
				v.respond(c.status, "application/json", c.body)
			}), credentials.use).handshake()
			inFlight := r.start(t.Context(), strings.Replace(toolCall, mcp.CallTool, mcp.Ping, 1))
			synctest.Wait()
			for range 2 {
				if got := r.call(toolCall); errors.Is(got.err, mcp.ErrSessionLost) != c.lost {
					t.Fatalf("got %v, want lost = %v", got, c.lost)
				}
			}
			if got := <-inFlight; got.text != result {
				t.Errorf("the call in flight got %v", got)
			}
			if c.lost {
				r.Close()
				wantEqual(t, seen(r, httpRequest.name, mcp.CallTool, "DELETE"), mcp.CallTool)
				wantEqual(t, credentials.refusals)
			}
		})
	}
}

func Test04WithoutASessionLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := newTestConn(t, func(v httpRequest) { v.respond(404, "text/plain", "session not found") }).call(toolCall)
		if wantError(t, got, "HTTP 404"); errors.Is(got.err, mcp.ErrSessionLost) {
			t.Error(got.err)
		}
	})
}

func TestLegacyCancellationIsPostedBeforeTheStreamDropsAndTheSessionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dropped := make(chan time.Time, 1)
		session := withSession(func(v httpRequest) {
			v.stream(": working\n\n")
			v.hang()
			dropped <- time.Now()
		})
		r := newTestConn(t, func(v httpRequest) {
			if v.name() == mcp.Cancelled {
				time.Sleep(time.Second / 2)
			}
			session(v)
		}).handshake()
		ctx, cancel := context.WithCancelCause(t.Context())
		done, began := r.start(ctx, toolCall), time.Now()
		synctest.Wait()
		cause := &mcp.Cancellation{Reason: rawjson.String("bored")}
		cancel(cause)
		r.Close()
		if got := <-done; !errors.Is(got.err, cause) {
			t.Errorf("got %v", got)
		}
		wantEqual(t, seen(r, raw, mcp.Cancelled), `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1,"reason":"bored"}}`)
		wantEqual(t, append(seen(r, seconds, "DELETE"), (<-dropped).Sub(began).Seconds()), 0.5, 0.5)
	})
}

func TestAServerThatHangsDelaysNeitherCancellationNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, func(v httpRequest) {
			if v.name() == mcp.Initialize || v.name() == mcp.Initialized {
				withSession(nil)(v)
				return
			}
			v.hang()
		}).handshake()
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, <-r.start(ctx, toolCall), "deadline")
		waiting := r.start(t.Context(), toolCall)
		r.Send(parse(t, progress))
		r.Close()
		if got := <-waiting; got.err == nil || errors.Is(got.err, mcp.ErrSessionLost) {
			t.Errorf("a call that may have run got %v", got)
		}
		if got := r.call(toolCall); !errors.Is(got.err, mcp.ErrSessionLost) {
			t.Errorf("a call after Close got %v", got)
		}
		if took := time.Since(began); took > 5*time.Second {
			t.Errorf("took %v", took)
		}
	})
}

// slowTokens takes a moment over each token, as a refresh would.
type slowTokens struct{ tokens }

func (c *slowTokens) Token(ctx context.Context) (secret.Text, error) {
	time.Sleep(time.Second / 2)
	return c.tokens.Token(ctx)
}

func TestACallCancelledWhileItWaitsForATokenIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestConn(t, withSession(func(v httpRequest) { v.json(result) }), func(o *mcphttp.Options) { o.Credentials = new(slowTokens) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/4)
		defer cancel()
		wantError(t, <-r.start(ctx, toolCall), "deadline")
		wantEqual(t, seen(r, httpRequest.name, mcp.CallTool))
	})
}

func TestRefusedTokens(t *testing.T) {
	signIn := errors.New("sign in again")
	for _, c := range []struct {
		name, accepts, challenge string
		status                   int
		verdict                  error
		refusals                 []string
		wantErr                  string
	}{
		{name: "renewed", status: 401, accepts: "t1", challenge: "Bearer", refusals: []string{"t0 401 [Bearer] 0"}},
		{name: "more scope", status: 403, accepts: "t1", challenge: "Bearer", refusals: []string{"t0 403 [Bearer] 0"}},
		{name: "403 without a challenge", status: 403, accepts: "t1", wantErr: "HTTP 403"},
		{name: "given up", status: 401, accepts: "t1", verdict: signIn, refusals: []string{"t0 401 [] 0"}, wantErr: "sign in again"},
		{name: "fourth token", status: 401, accepts: "t3", refusals: []string{"t0 401 [] 0", "t1 401 [] 1", "t2 401 [] 2"}},
		{name: "fifth token", status: 401, accepts: "t4", refusals: []string{"t0 401 [] 0", "t1 401 [] 1", "t2 401 [] 2", "t3 401 [] 3"}, wantErr: "HTTP 401"},
	} {
		bubble(t, c.name, func(t *testing.T) {
			credentials := &tokens{verdict: c.verdict}
			got := newTestConn(t, func(v httpRequest) {
				if v.Header.Get("Authorization") == "Bearer "+c.accepts {
					v.json(result)
					return
				}
				if c.challenge != "" {
					v.w.Header().Set("WWW-Authenticate", c.challenge)
				}
				v.w.WriteHeader(c.status)
			}, credentials.use).call(toolCall)
			wantEqual(t, credentials.refusals, c.refusals...)
			if c.wantErr == "" {
				wantEqual(t, []string{got.text}, result)
				return
			}
			wantError(t, got, c.wantErr)
			if !errors.Is(got.err, mcp.ErrUnreachable) || c.verdict != nil && !errors.Is(got.err, c.verdict) {
				t.Errorf("%v has lost a cause", got.err)
			}
		})
	}
}

// slowPerson takes five minutes to sign in.
type slowPerson struct{ signedIn atomic.Bool }

func (p *slowPerson) Token(context.Context) (token secret.Text, _ error) {
	if p.signedIn.Load() {
		token = secret.New("token")
	}
	return token, nil
}

func (p *slowPerson) Rejected(ctx context.Context, _ ports.TokenRejection) error {
	time.Sleep(5 * time.Minute)
	p.signedIn.Store(true)
	return ctx.Err()
}

func TestANotificationDoesNotTimeOutDuringASignIn(t *testing.T) {
	bubble(t, "initialized", func(t *testing.T) {
		r := newTestConn(t, func(v httpRequest) {
			switch {
			case v.name() == "initialize":
				v.json(welcome)
			case v.Header.Get("Authorization") == "":
				v.respond(http.StatusUnauthorized, "text/plain", "")
			default:
				v.json(result)
			}
		}, func(o *mcphttp.Options) { o.Credentials = new(slowPerson) }).handshake()
		r.expect(toolCall, result)
		wantEqual(t, seen(r, seconds, "notifications/initialized"), 0, 300)
	})
}

func TestUnauthorizedWithoutCredentialsHasConnectingAsItsRemedy(t *testing.T) {
	bubble(t, "401", func(t *testing.T) {
		got := newTestConn(t, func(v httpRequest) { v.respond(http.StatusUnauthorized, "text/plain", "no") }).call(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)
		remedies := problem.Remedies(got.err)
		if problem.CodeOf(got.err) != problem.SignInNeeded || len(remedies) != 1 || remedies[0].Action != problem.ConnectServer {
			t.Errorf("got %v with the remedies %v", got.err, remedies)
		}
	})
}
