package main

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
)

const asToolgate = "TEST_AS_TOOLGATE"

// TestMain lets the test binary be the program, on a machine without DNS: a
// name leads nowhere but through a proxy, and loopback is never proxied.
func TestMain(m *testing.M) {
	if os.Getenv(asToolgate) == "" {
		os.Exit(m.Run())
	}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("there is no DNS")
	}}
	main()
}

// tunnelTo starts a proxy that wants a login, and takes every CONNECT to one server.
func tunnelTo(t *testing.T, target *httptest.Server, tunnels *atomic.Int32) (host string) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("ada:s3cret")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnels.Add(1)
		far, farErr := net.Dial("tcp", target.Listener.Addr().String())
		near, _, err := http.NewResponseController(w).Hijack()
		if err := errors.Join(farErr, err); err != nil {
			t.Error(err)
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			defer far.Close()
			_, _ = io.Copy(far, near)
		}()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

func TestTheEnvironmentsProxyAndCAServeMCPAndOAuth(t *testing.T) {
	const server, issuer = "https://mcp.example.com", "https://login.example.com" // in httptest's certificate
	routes := http.NewServeMux()
	routes.Handle("mcp.example.com/mcp", fakemcp.New(fakemcp.Options{Token: "t0ken"}))
	for route, answer := range map[string]string{
		"mcp.example.com/.well-known/oauth-protected-resource":     `{"resource":"` + server + `","authorization_servers":["` + issuer + `"]}`,
		"login.example.com/.well-known/oauth-authorization-server": `{"issuer":"` + issuer + `","token_endpoint":"` + issuer + `/token"}`,
		"login.example.com/token":                                  `{"access_token":"t0ken"}`,
	} {
		routes.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) })
	}
	site := httptest.NewTLSServer(routes)
	t.Cleanup(site.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	var tunnels atomic.Int32
	proxy := tunnelTo(t, site, &tunnels)
	proxied, trusting := "HTTPS_PROXY=http://ada:s3cret@"+proxy, "NODE_EXTRA_CA_CERTS="+ca

	for name, c := range map[string]struct {
		env       []string
		says      string
		tunnelled bool
	}{
		"proxy and CA":           {[]string{proxied, trusting}, "Connected docs", true},
		"in lower case":          {[]string{strings.ToLower(proxied), "SSL_CERT_FILE=" + ca}, "Connected docs", true},
		"no CA":                  {[]string{proxied}, "to trust a private CA", true},
		"a wrong login":          {[]string{"HTTPS_PROXY=http://bob:s3cret@" + proxy, trusting}, "wants a valid login", false},
		"the server is exempt":   {[]string{proxied, trusting, "NO_PROXY=.example.com"}, "the name mcp.example.com", false},
		"the provider is exempt": {[]string{proxied, trusting, "NO_PROXY=login.example.com"}, "the name login.example.com", true},
	} {
		tunnels.Store(0)
		cmd := exec.CommandContext(t.Context(), os.Args[0], "--home", t.TempDir(),
			"connect", "docs", server+"/mcp", "--auth", "client-credentials", "--client-id", "mine", "--client-secret-stdin")
		cmd.Env, cmd.Stdin = append([]string{asToolgate + "=1", "GORACE=atexit_sleep_ms=0", "SSL_CERT_DIR=" + filepath.Dir(ca) + "/none"}, c.env...), strings.NewReader("s3cret")
		output, err := cmd.CombinedOutput()
		if said := string(output); !strings.Contains(said, c.says) || strings.Contains(said, "s3cret") || tunnels.Load() > 0 != c.tunnelled {
			t.Errorf("%s: %v after %d tunnels:\n%s", name, err, tunnels.Load(), said)
		}
	}
}
