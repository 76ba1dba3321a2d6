package mcphttp_test

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/core/mcp"
)

const (
	modernCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"go","arguments":{"to":"Zürich"},` + modernMeta + `}}`
	modernList = `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{` + modernMeta + `}}`
	goodTool   = `{"name":"go", "inputSchema":{"properties":{"to":{"type":"string","x-mcp-header":"To"}}}}`
	badTool    = `{"name":"bad","inputSchema":{"properties":{"n":{"type":"number","x-mcp-header":"N"}}}}`
)

func listing(id, members string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"result":{` + members + `}}`
}

func TestAListingDefinesTheMirroredHeadersAndItsInvalidToolsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		r := newTestConn(t, func(v httpRequest) {
			if v.name() == mcp.ListTools {
				v.json(listing("1", `"tools":[`+badTool+`,`+goodTool+`],"ttlMs":0`))
				return
			}
			v.json(result)
		}, func(o *mcphttp.Options) { o.Log = zerolog.New(&log) })
		r.expect(modernList, listing("1", `"tools":[`+goodTool+`],"ttlMs":0`))
		r.expect(modernCall, result)
		r.Send(parse(t, progress))
		r.Close()
		wantEqual(t, seen(r, headers("MCP-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-To")),
			"tools/list|2026-07-28|tools/list||",
			"tools/call|2026-07-28|tools/call|go|=?base64?WsO8cmljaA==?=",
			"notifications/progress|2026-07-28|notifications/progress||")
		if !strings.Contains(log.String(), `"name":"bad"`) || !strings.Contains(log.String(), "needs the type") {
			t.Errorf("the log does not say why: %s", &log)
		}
	})
}

func TestAHeaderMismatchListsAgainAndRetriesOnce(t *testing.T) {
	mismatch := failure("1", mcp.CodeHeaderMismatch, "mismatch")
	for name, c := range map[string]struct{ needs, want string }{
		"mended": {"Mcp-Param-To", result}, "beyond mending": {"Mcp-Param-Other", mismatch},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newTestConn(t, func(v httpRequest) {
				switch id := string(v.message.ID); {
				case v.name() == mcp.ListTools && v.message.Body.Get("cursor") == nil:
					v.stream(event(listing(id, `"tools":[],"nextCursor":""`)))
				case v.name() == mcp.ListTools:
					v.json(listing(id, `"tools":[`+goodTool+`]`))
				case v.Header.Get(c.needs) == "":
					v.respond(400, jsonType, mismatch)
				default:
					v.json(result)
				}
			})
			r.expect(modernCall, c.want)
			wantEqual(t, seen(r, httpRequest.name), mcp.CallTool, mcp.ListTools, mcp.ListTools, mcp.CallTool)
			wantEqual(t, seen(r, func(v httpRequest) string { return mcp.VersionOf(v.message) }, mcp.ListTools), mcp.ModernVersion, mcp.ModernVersion)
		})
	}
}

func TestAModernCallIsCancelledByAbortingAndNeverResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aborted := make(chan struct{})
		r := newTestConn(t, func(v httpRequest) {
			v.stream("id: a\n\n")
			if v.name() == mcp.Discover {
				panic(http.ErrAbortHandler)
			}
			v.hang()
			close(aborted)
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, <-r.start(ctx, modernCall), "deadline")
		<-aborted
		wantError(t, r.call(discover), "broke")
		wantEqual(t, seen(r, httpRequest.name), mcp.CallTool, mcp.Discover)
	})
}
