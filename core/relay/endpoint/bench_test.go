package endpoint

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/store/config"
)

// instantTarget answers every request at once with the request's own message.
type instantTarget struct{ target }

func (*instantTarget) Admit(requests ...gate.Request) { requests[0].Done(requests[0].Message) }

// BenchmarkPost measures what the endpoint adds to a call in a legacy session.
func BenchmarkPost(b *testing.B) {
	b.ReportAllocs()
	open := func(context.Context, upstream.Client) relay.Target { return new(instantTarget) }
	hub := New(Config{
		Endpoint: config.Endpoint{MaxSessions: 1}, NewSealer: keyfile.NewSealer, Now: time.Now,
		Open: func(context.Context, Route) (relay.Open, error) { return open, nil },
	}, nil)
	route, headers := Route{Caller: accounts.Caller{Agent: "nova"}}, http.Header{}
	post := func(body []byte) *Exchange {
		x := hub.NewExchange(route, true)
		defer x.Close()
		err := x.Post(b.Context(), body, headers)
		if answers, _ := x.Next(); err != nil || len(answers) != 1 {
			b.Fatal(len(answers), err)
		}
		return x
	}
	route.Session = post([]byte(request(0, mcp.Initialize, "{}"))).Session
	for call := []byte(request(1, mcp.CallTool, `{"name":"put","_meta":{"progressToken":1}}`)); b.Loop(); {
		post(call)
	}
}
