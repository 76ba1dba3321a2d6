package address_test

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/server/address"
)

// checkError checks that err holds want and no secret, or is nil if want is empty.
func checkError(t *testing.T, subject string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(commandline.Describe(err), want) || strings.Contains(commandline.Describe(err), "CANARY")) {
		t.Errorf("%s: got %v, want %q", subject, err, want)
	}
}

func scope(t *testing.T, serverURL string, allow ...string) address.Scope {
	t.Helper()
	s, err := address.NewScope(serverURL, allow)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func parse(t *testing.T, text string) *url.URL {
	t.Helper()
	u, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestServerURLs(t *testing.T) {
	for want, origins := range map[string]string{
		"":                "https://mcp.test HTTPS://Mcp.Test.:8443 https://my_host https://8.8.8.8 http://localhost:1 http://app.localhost http://127.9.9.9 http://[::1]:65535",
		"plain http":      "http://mcp.test http://8.8.8.8 http://localhost.mcp.test",
		"not a valid URL": "mcp.test ftp://mcp.test https:// https://mcp.test/%zz https://mcp.test:CANARY",
		"user name":       "https://me:CANARY@mcp.test",
		"port":            "https://mcp.test:0 https://mcp.test:65536",
		"usual spelling":  "https://127.1 https://2130706433 https://0x7f000001 https://0177.0.0.1 https://127.0.0.1. https://１２７.0.0.1 https://[fe80::1%25eth0]",
		"--allow-private": "https://10.0.0.1 https://[fd12::1] https://[::ffff:192.168.0.1]",
		"never":           "https://169.254.0.1",
		"use localhost":   "http://0.0.0.0:8000",
	} {
		for origin := range strings.FieldsSeq(origins) {
			_, err := address.NewScope(origin+"/CANARY?CANARY", nil)
			checkError(t, origin, err, want)
		}
	}
}

func TestAddressClassesAtTheirEdges(t *testing.T) {
	strict, open := scope(t, "https://mcp.test"), scope(t, "https://mcp.test", "mcp.test", "0.0.0.0/0", "::/0")
	for _, c := range []struct{ addrs, strict, open string }{
		{"9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808", "", ""},
		{"10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 172.16.0.0 172.31.255.255 192.168.0.1 198.18.0.0 198.19.255.255 fd12::1 ::ffff:10.0.0.1", "--allow-private mcp.test", ""},
		{"127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1", "loopback", "loopback"},
		{"169.254.0.0 169.254.255.255 fe80::1 ::ffff:169.254.1.1 224.0.0.1 255.255.255.255 0.0.0.1 100.100.100.200 fd00:ec2::254 64:ff9b::7f00:1 2002:7f00:1:: ::7f00:1", "never", "never"},
	} {
		for addr := range strings.FieldsSeq(c.addrs) {
			checkError(t, addr, strict.CheckAddr("mcp.test", netip.MustParseAddr(addr)), c.strict)
			checkError(t, addr+" with exceptions", open.CheckAddr("mcp.test", netip.MustParseAddr(addr)), c.open)
		}
	}
}

func TestAnExceptionCoversOnlyWhatItNames(t *testing.T) {
	s := scope(t, "https://mcp.test", " MCP.test. ", "10.1.0.9/16", "[fd12::1]")
	for pair, want := range map[string]string{
		"mcp.test 10.9.9.9": "", "sso.test 10.1.255.255": "", "sso.test fd12::1": "",
		"sso.test 10.2.0.0": "private", "sso.test fd12::2": "private", "a.mcp.test 10.9.9.9": "private",
	} {
		host, addr, _ := strings.Cut(pair, " ")
		checkError(t, pair, s.CheckAddr(host, netip.MustParseAddr(addr)), want)
	}
	for _, exception := range []string{"", "https://mcp.test/CANARY", "mcp.test:443", "*.test", "10.0.0.0/33", "10.0.0", "169.254.0.0/16"} {
		_, err := address.NewScope("https://mcp.test", []string{exception})
		checkError(t, exception, err, "private exception 1 is invalid")
	}
}

func TestOnlyALoopbackServerMayPointAtLoopback(t *testing.T) {
	for _, target := range []string{"http://localhost:2", "https://LOCALHOST.", "http://127.0.0.1", "https://[::ffff:127.0.0.1]"} {
		checkError(t, target, scope(t, "http://localhost:1").CheckURL(parse(t, target)), "")
		checkError(t, target, scope(t, "https://mcp.test", "localhost", "127.0.0.0/8").CheckURL(parse(t, target)), "loopback")
	}
	checkError(t, "http", scope(t, "http://localhost:1").CheckURL(parse(t, "http://mcp.test")), "plain http")
}

func TestRedirects(t *testing.T) {
	from := parse(t, "https://mcp.test/CANARY?CANARY")
	for _, c := range []struct {
		method          string
		status, earlier int
		to, want        string
	}{
		{"POST", 307, 0, "https://MCP.test:443/CANARY/", ""},
		{"POST", 308, 4, "https://mcp.test/b", ""},
		{"POST", 308, 5, "https://mcp.test/b", "more than 5"},
		{"POST", 301, 0, "https://mcp.test/CANARY/", `use https://mcp.test with a "/" added`},
		{"POST", 307, 0, "http://mcp.test:8000/CANARY/", `plain http, which is refused: use https://mcp.test with a "/" added`},
		{"POST", 307, 0, "https://mcp.test:8443/CANARY", "use https://mcp.test:8443 with the same path"},
		{"DELETE", 307, 0, "https://new.test/v2/CANARY", "use https://new.test with the path in"},
		{"GET", 302, 0, "https://new.test/", ""},
		{"GET", 302, 0, "https://10.0.0.1/CANARY", "private"},
		{"GET", 302, 0, "file:///CANARY", "refused"},
	} {
		hop := address.Redirect{Method: c.method, Status: c.status, Earlier: c.earlier, From: from, To: parse(t, c.to)}
		checkError(t, c.to, scope(t, from.String()).CheckRedirect(hop), c.want)
	}
}

func TestRedactErrorKeepsTheHostAndTheCause(t *testing.T) {
	failure := &url.Error{Op: "Post", URL: "https://mcp.test/CANARY?CANARY", Err: io.EOF}
	for want, err := range map[string]error{
		"mcp.test: EOF":           failure,
		"discover: mcp.test: EOF": fmt.Errorf("discover: %w", failure),
		"a.test: mcp.test: EOF":   &url.Error{Op: "Get", URL: "https://a.test/CANARY", Err: failure},
		"EOF":                     &url.Error{Op: "Post", URL: "/CANARY/", Err: io.EOF},
	} {
		if got := address.RedactError(address.RedactError(err)); got.Error() != want || !errors.Is(got, io.EOF) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	checkError(t, "nil", address.RedactError(nil), "")
	checkError(t, "parse", address.RedactError(&url.Error{Op: "parse", URL: "CANARY", Err: errors.New("CANARY")}), "not a valid URL")
}
