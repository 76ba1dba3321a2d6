package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// maxHeader limits the head of a request to the proxy, in bytes.
const maxHeader = 64 << 10

// proxyAddress has no listener. The guard intercepts the connections to it.
var proxyAddress = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 254}), 3128)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// A proxy is an HTTP proxy to the allowed hosts, which goes through the corporate proxy.
type proxy struct {
	guard    *Guard
	env      []string
	upstream func(*url.URL) (*url.URL, error)
}

// newProxy returns nil unless there is a corporate proxy or the machine's C
// library is musl, whose DNS queries the guard cannot answer.
func newProxy(g *Guard) *proxy {
	values := map[string]string{}
	for _, entry := range g.Environ {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	get := func(name string) string { return cmp.Or(values[name], values[strings.ToUpper(name)]) }
	corporate := httpproxy.Config{
		HTTPProxy:  cmp.Or(get("http_proxy"), get("all_proxy")),
		HTTPSProxy: cmp.Or(get("https_proxy"), get("all_proxy")),
		NoProxy:    get("no_proxy"),
	}
	_, err := os.Stat("/lib/ld-musl-" + map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + ".so.1")
	if err != nil && corporate.HTTPProxy == "" && corporate.HTTPSProxy == "" {
		return nil
	}
	p := &proxy{guard: g, upstream: corporate.ProxyFunc()}
	set := func(name, value string) { p.env = append(p.env, name+"="+value, strings.ToUpper(name)+"="+value) }
	for _, name := range []string{"http_proxy", "https_proxy", "all_proxy"} {
		set(name, "http://"+proxyAddress.String())
	}
	set("no_proxy", "localhost,127.0.0.1,::1") // The proxy applies the program's own exceptions.
	return p
}

// serve answers one request.
func (p *proxy) serve(ctx context.Context, conn net.Conn) {
	limited := &io.LimitedReader{R: conn, N: maxHeader}
	input := bufio.NewReader(limited)
	request, err := http.ReadRequest(input)
	if err != nil {
		return
	}
	limited.N = math.MaxInt64
	fail := func(status int, message string) {
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s\n", status, http.StatusText(status), len(message)+1, message)
	}
	host, ok := hostName(request.URL.Hostname())
	if ip, err := netip.ParseAddr(request.URL.Hostname()); err == nil && ip.Zone() == "" {
		host, ok = ip.Unmap().String(), true
	}
	port, err := strconv.ParseUint(cmp.Or(request.URL.Port(), defaultPorts[request.URL.Scheme]), 10, 16)
	target := net.JoinHostPort(host, strconv.Itoa(int(port)))
	switch {
	case !ok || err != nil || port == 0 || request.Method == http.MethodTrace: // TRACE would echo the login of the corporate proxy.
		fail(http.StatusBadRequest, "Toolgate's proxy does not accept this request.")
	case !p.guard.Allows(host, int(port)):
		p.guard.Refused(target)
		fail(http.StatusForbidden, "Toolgate does not let this server reach "+target+".")
	case request.Method == http.MethodConnect:
		remote, err := p.tunnel(ctx, target)
		if err != nil {
			fail(http.StatusBadGateway, "Toolgate could not reach "+target+": "+err.Error())
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		relay(ctx, conn, input, remote)
	default:
		if err := p.forward(conn, request.WithContext(ctx)); err != nil {
			fail(http.StatusBadGateway, "Toolgate could not reach "+target+".")
		}
	}
}

// forward fails only before it has written anything.
func (p *proxy) forward(conn net.Conn, request *http.Request) error {
	transport := http.Transport{
		Proxy:                  func(r *http.Request) (*url.URL, error) { return p.upstream(r.URL) },
		DialContext:            func(ctx context.Context, _, address string) (net.Conn, error) { return p.dial(ctx, address) },
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeader,
	}
	defer transport.CloseIdleConnections() // This also cancels a dial that is under way.
	request.Header.Del("Proxy-Authorization")
	request.Header.Del("Proxy-Connection")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	response.Close = true
	_ = response.Write(conn)
	return nil
}

func (p *proxy) dial(ctx context.Context, address string) (net.Conn, error) {
	host, portText, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	return p.guard.dial(ctx, host, uint16(port))
}

// tunnel connects to the target, through the corporate proxy if that applies. Its errors hold no login.
func (p *proxy) tunnel(ctx context.Context, target string) (net.Conn, error) {
	via, err := p.upstream(&url.URL{Scheme: "https", Host: target})
	if err != nil || via != nil && defaultPorts[via.Scheme] == "" {
		return nil, errors.New("the proxy in the server's variables is not an HTTP proxy")
	} else if via == nil {
		return p.dial(ctx, target)
	}
	raw, err := p.dial(ctx, net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPorts[via.Scheme])))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if via.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: via.Hostname()})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if password, _ := via.User.Password(); via.User != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	_ = request.Write(conn) // If it fails, so does the read.
	// Reading byte by byte leaves in the connection what the target sends first.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(byteReader{conn}, maxHeader)), request) //nolint:bodyclose // The body is the tunnel.
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy in the server's variables answered with status %d", response.StatusCode)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

type byteReader struct{ io.Reader }

func (r byteReader) Read(b []byte) (int, error) { return r.Reader.Read(b[:min(1, len(b))]) }
