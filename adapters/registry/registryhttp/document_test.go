package registryhttp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/registry/registryhttp"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestAFetchIsGuardedCappedAndQuotesNoPath(t *testing.T) {
	const limit = 1 << 10
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/full":
			_, _ = io.WriteString(w, strings.Repeat("a", limit))
		case "/over":
			_, _ = io.WriteString(w, strings.Repeat("a", limit+1))
		case "/utf16":
			_, _ = io.WriteString(w, "\xff\xfea\x00")
		case "/inward":
			http.Redirect(w, r, "https://inner.test/canary", http.StatusFound)
		case "/mcp":
			w.WriteHeader(http.StatusMethodNotAllowed)
		default:
			http.NotFound(w, r)
		}
	}))
	defer web.Close()
	// The private address is only data: nothing but the test's own server is dialled.
	guard := safehttp.New(safehttp.Options{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("10.1.2.3")}, nil
		},
		Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != web.Listener.Addr().String() {
				return nil, errors.New("dialled past the guard")
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	})
	fetcher := registryhttp.Fetcher{Client: func(url secret.Text) (*http.Client, error) {
		scope, err := address.NewScope(url.Reveal(), nil)
		return guard.Client(scope), err
	}}
	for location, want := range map[string]string{
		web.URL + "/full":           strings.Repeat("a", limit),
		web.URL + "/utf16":          "text a.",
		web.URL + "/over":           "larger than 1 KiB",
		web.URL + "/inward":         "private network",
		web.URL + "/mcp":            "toolgate connect",
		web.URL + "/canary":         "nothing is at that address",
		"https://inner.test/canary": "private network",
		"http://inner.test/canary":  "plain http",
	} {
		text, err := fetcher.Fetch(t.Context(), secret.New(location+"?canary"), limit)
		got := "text " + string(text) + "."
		if err != nil {
			got = commandline.Describe(err)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "canary") {
			t.Errorf("%s: got %.200s, want %.40s", location, got, want)
		}
	}
}
