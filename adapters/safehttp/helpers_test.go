package safehttp

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/server/address"
)

// The test certificate covers example.com and the names under it. Like the
// addresses, they are only data: every dial ends at the test's own server.
const (
	secretURL   = "https://example.com/CANARY?key=CANARY"
	publicAddr  = "93.184.216.34"
	deadAddr    = "2606:4700::1"
	privateAddr = "10.1.2.3"
)

// fakeNetwork resolves names from a table, and connects every dial to its one HTTPS server.
type fakeNetwork struct {
	t       *testing.T
	web     *httptest.Server
	options Options

	mu      sync.Mutex
	names   map[string]string // The values are addresses, separated by spaces.
	dialled []string
}

func newNetwork(t *testing.T, handler http.HandlerFunc) *fakeNetwork {
	t.Setenv("SSL_CERT_FILE", "")
	t.Setenv("NODE_EXTRA_CA_CERTS", "")
	n := &fakeNetwork{t: t, web: httptest.NewUnstartedServer(handler), names: map[string]string{"example.com": publicAddr, "other.example.com": publicAddr}}
	n.web.EnableHTTP2, n.web.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	n.web.StartTLS()
	t.Cleanup(n.web.Close)
	n.options = Options{
		CAFile: writePEM(t, n.pem()), Resolve: n.resolve, Dial: n.dial,
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	return n
}

func (n *fakeNetwork) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.web.Certificate().Raw}))
}

func writePEM(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (n *fakeNetwork) setAddresses(host, addrs string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.names[host] = addrs
}

func (n *fakeNetwork) resolve(_ context.Context, host string) (addrs []netip.Addr, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for addr := range strings.FieldsSeq(n.names[host]) {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	if addrs == nil {
		return nil, errors.New("no such host")
	}
	return addrs, nil
}

func (n *fakeNetwork) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	n.mu.Lock()
	n.dialled = append(n.dialled, addr)
	n.mu.Unlock()
	if strings.Contains(addr, deadAddr) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return new(net.Dialer).DialContext(ctx, network, n.web.Listener.Addr().String())
}

func (n *fakeNetwork) wantDials(want ...string) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.Sort(n.dialled); !slices.Equal(n.dialled, want) {
		n.t.Errorf("dialled %v, want %v", n.dialled, want)
	}
}

func newClient(t *testing.T, f *Factory, serverURL string, allow ...string) *http.Client {
	t.Helper()
	scope, err := address.NewScope(serverURL, allow)
	if err != nil {
		t.Fatal(err)
	}
	client := f.Client(scope)
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func (n *fakeNetwork) client() *http.Client {
	return newClient(n.t, New(n.options), secretURL)
}

// expect makes a request with credentials, and looks for want in "body: ..." or "error: ...".
func expect(t *testing.T, client *http.Client, method, target, want string) {
	t.Helper()
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("call")
	}
	req, err := http.NewRequestWithContext(t.Context(), method, target, body)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", "token")
	req.Header.Set("X-Key", "key")
	var got string
	if resp, err := client.Do(req); err != nil {
		got = "error: " + commandline.Describe(address.RedactError(err))
	} else {
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		got = "body: " + string(text)
	}
	if !strings.Contains(got, want) || strings.Contains(got, "CANARY") {
		t.Errorf("%s %s: got %q, want %q", method, target, got, want)
	}
}

// echo redirects as the query says, or else tells what it received.
func echo(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s [%s|%s|%s|%s]", r.Proto, body, r.Header.Get("Authorization"), r.Header.Get("X-Key"), r.Referer())
}
