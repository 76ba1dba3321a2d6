package safehttp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestOnlyCheckedAddressesAreDialledAndADeadOneDoesNotBlock(t *testing.T) {
	n := newNetwork(t, echo)
	n.setAddresses("example.com", privateAddr+" "+deadAddr+" 127.0.0.1 "+publicAddr)
	client := n.client()
	expect(t, client, "POST", secretURL, "body: HTTP/2.0 [call|token|key|]")
	client.CloseIdleConnections()
	n.setAddresses("other.example.com", "127.0.0.1")
	expect(t, client, "POST", "https://other.example.com", "loopback")
	expect(t, client, "POST", "http://example.com/CANARY", "plain http")
	n.wantDials(publicAddr+":443", "["+deadAddr+"]:443")
}

func TestAPrivateExceptionOpensOneHostForOneScope(t *testing.T) {
	n := newNetwork(t, echo)
	n.setAddresses("example.com", privateAddr)
	n.setAddresses("other.example.com", privateAddr)
	factory := New(n.options)
	allowed := newClient(t, factory, secretURL, "example.com")
	expect(t, allowed, "GET", secretURL, "body:")
	expect(t, newClient(t, factory, secretURL, "example.com"), "GET", secretURL, "body:")
	expect(t, newClient(t, factory, secretURL), "GET", secretURL, "--allow-private example.com")
	expect(t, allowed, "GET", secretURL+"&to=https://other.example.com/", "private network")
	n.wantDials(privateAddr + ":443")
}

func TestRedirectsCarrySecretsOnlyWithinTheOrigin(t *testing.T) {
	client := newNetwork(t, echo).client()
	for _, c := range []struct{ method, to, want string }{
		{"POST", "/CANARY/", "[call|token|key|]"},
		{"GET", "https://other.example.com/", "[|||]"},
		{"GET", "https://example.com:8443/", "[|||]"},
		{"GET", "https://other.example.com/?to=https://example.com/", "[|||]"},
		{"POST", "https://other.example.com/CANARY", "use https://other.example.com with the same path"},
		{"POST", "http://example.com/CANARY/", `use https://example.com with a "/" added`},
		{"GET", "https://localhost/CANARY", "loopback"},
		{"GET", "/CANARY%zz", "invalid URL"},
		{"POST", strings.Repeat("/CANARY?to=", 4) + "/", "[call|token|key|]"},
		{"POST", strings.Repeat("/CANARY?to=", 5) + "/", "more than 5"},
	} {
		expect(t, client, c.method, secretURL+"&to="+url.QueryEscape(c.to), c.want)
	}
}

func TestErrorsHoldNoPathEvenIfThePeerEchoesIt(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\n\r\n", r.URL)
	}))
	defer web.Close()
	target := strings.Replace(web.URL, "127.0.0.1", "localhost", 1) + "/CANARY"
	client := newClient(t, New(Options{Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, web.Listener.Addr().String())
	}}), target)
	expect(t, client, "GET", target, "not valid HTTP")
	web.Close()
	expect(t, client, "GET", target, "refused")
}

// tunnelTo is a CONNECT proxy that wants me:CANARY and has one destination.
func tunnelTo(destination string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic bWU6Q0FOQVJZ" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", destination)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		near, buffered, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func(from *bufio.Reader) {
			defer far.Close()
			_, _ = io.Copy(far, from)
		}(buffered.Reader)
		_, _ = io.Copy(near, far)
	}
}

func TestAProxyIsUsedAndItsTargetsAreStillChecked(t *testing.T) {
	n := newNetwork(t, echo)
	proxy := httptest.NewServer(tunnelTo(n.web.Listener.Addr().String()))
	defer proxy.Close()
	proxyAddr := proxy.Listener.Addr().String()
	n.options.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != proxyAddr {
			return nil, fmt.Errorf("no route to %s", addr)
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	through := func(password string) *http.Client {
		n.options.Proxy = func(r *http.Request) (*url.URL, error) {
			if r.URL.Host == "other.example.com" { // as if it were in NO_PROXY
				return nil, nil
			}
			return &url.URL{Scheme: "http", Host: proxyAddr, User: url.UserPassword("me", password)}, nil
		}
		return n.client()
	}
	n.setAddresses("example.com", "")
	n.setAddresses("mixed.example.com", publicAddr+" "+privateAddr)
	client := through("CANARY")
	expect(t, client, "POST", secretURL, "body: HTTP/2.0 [call|token|key|]")
	expect(t, client, "POST", "https://mixed.example.com", "private network")
	expect(t, client, "POST", "https://"+privateAddr, "private network")
	expect(t, client, "POST", "https://"+proxyAddr, "loopback")
	expect(t, client, "POST", "https://other.example.com", "no route to "+publicAddr)
	expect(t, through("CANARY2"), "POST", secretURL, "wants a valid login")
}
