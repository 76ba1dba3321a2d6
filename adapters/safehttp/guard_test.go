package safehttp_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/core/server/address"
)

// The names and addresses are data: every dial goes to the test's own server.
func TestPlainHTTPIsAcceptedForTheTypedOriginAlone(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	factory := safehttp.New(safehttp.Options{
		Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			if host == "link.test" {
				return []netip.Addr{netip.MustParseAddr("169.254.7.7")}, nil
			}
			return []netip.Addr{netip.MustParseAddr("10.0.0.7")}, nil
		},
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		},
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	})
	for _, c := range []struct{ typed, fetched, want string }{
		{"http://typed.test", "http://typed.test/mcp", "<nil>"},
		{"http://10.0.0.7:8080", "http://10.0.0.7:8080/mcp?to=/mcp/", "<nil>"},
		{"http://typed.test", "http://typed.test:81/", "plain http"},
		{"http://typed.test", "http://typed.test/?to=http://other.test/", "plain http"},
		{"http://typed.test", "https://other.test/", "private network"},
		{"http://link.test", "http://link.test/", "never allowed"},
		{"http://169.254.7.7", "http://169.254.7.7/", "never allowed"},
	} {
		typed, _ := url.Parse(c.typed)
		client, err := factory.PlainClient(typed, address.TypedHostException(typed))
		if err == nil {
			var resp *http.Response
			if resp, err = client.Get(c.fetched); err == nil {
				resp.Body.Close()
			}
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", c.fetched, err, c.want)
		}
	}
}
