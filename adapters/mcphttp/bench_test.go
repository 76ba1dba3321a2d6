package mcphttp_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// BenchmarkCall compares a call through the guarded client with a bare POST
// that parses nothing. Both figures include the server's share.
func BenchmarkCall(b *testing.B) {
	for _, c := range []struct{ name, contentType, body string }{
		{"json", jsonType, result},
		{"stream", streamType, event(result)},
		{"json10MiB", jsonType, resultOf(10 << 20)},
		{"stream10MiB", streamType, event(resultOf(10 << 20))},
	} {
		body := []byte(c.body)
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", c.contentType)
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			_, _ = w.Write(body)
		}))
		b.Run(c.name+"/bare", func(b *testing.B) { benchmarkBare(b, web) })
		b.Run(c.name+"/mcphttp", func(b *testing.B) { benchmarkConnection(b, web.URL) })
		web.Close()
	}
}

func benchmarkBare(b *testing.B, web *httptest.Server) {
	request := []byte(toolCall)
	b.ReportAllocs()
	for b.Loop() {
		resp, err := web.Client().Post(web.URL, jsonType, bytes.NewReader(request))
		if err != nil {
			b.Fatal(err)
		}
		if _, err := io.ReadFull(resp.Body, make([]byte, resp.ContentLength)); err != nil {
			b.Fatal(err)
		}
		resp.Body.Close()
	}
}

func benchmarkConnection(b *testing.B, url string) {
	c := dialLoopback(b, url, nil)
	request, done := parse(b, toolCall), make(chan error, 1)
	reply := jsonrpc.Reply{Done: func(_ jsonrpc.Message, err error) { done <- err }}
	b.ReportAllocs()
	for b.Loop() {
		c.Call(b.Context(), request, reply)
		if err := <-done; err != nil {
			b.Fatal(err)
		}
	}
}
