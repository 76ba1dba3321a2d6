package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestParseHeaderTrimsAndSplitsAtTheFirstColon(t *testing.T) {
	for line, want := range map[string]string{
		"X-Key: a b": "X-Key=a b", " x-key :\ta:b \r\n": "x-key=a:b", "Mcpx:~": "Mcpx=~", "Accept-Language: de": "Accept-Language=de",
		"Authorization: Basic YTpi": "Authorization=Basic YTpi", "Cookie: a=b": "Cookie=a=b",
		"K:" + strings.Repeat("v", 16<<10-1): "K=" + strings.Repeat("v", 16<<10-1),
	} {
		if h, err := server.ParseHeader(line); err != nil || h.Name+"="+h.Value.Reveal() != want {
			t.Errorf("%.40q: got %s, %v", line, h.Name, err)
		}
	}
}

func TestParseHeaderRefusesWithoutQuoting(t *testing.T) {
	cases := map[string]string{
		"CANARY": "Name: value", "Bearer CANARY: x": "its name", ": CANARY": "its name", "CANARY:": "empty",
		"CANARY: a\r\nHost: b": "ASCII", "K: “CANARY”": "ASCII", "K: CANARY\x7f": "ASCII",
		"K:" + strings.Repeat("v", 16<<10): "16 KiB",
	}
	for name := range strings.FieldsSeq(`Host content-length Content-Type ACCEPT Connection Transfer-Encoding
		Last-Event-Id Mcp-CANARY proxy-CANARY Sec-CANARY Keep-Alive TE Trailer Upgrade Accept-Encoding`) {
		cases[name+": CANARY"] = "reserved"
	}
	for line, want := range cases {
		if _, err := server.ParseHeader(line); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%.40q: got %v, want an error with %q", line, err, want)
		}
	}
}

func TestCheckHeaders(t *testing.T) {
	var many []server.Header
	for i := range 17 {
		many = append(many, server.Header{Name: fmt.Sprint("CANARY", i), Value: secret.New("v")})
	}
	if err := server.CheckHeaders(many[:16]); err != nil {
		t.Error(err)
	}
	for want, headers := range map[string][]server.Header{
		"at most 16":          many,
		"headers 1 and 3":     {many[0], many[1], {Name: "canary0", Value: secret.New("w")}},
		"header 2 is invalid": {many[0], {Name: "Host", Value: secret.New("CANARY")}},
	} {
		if err := server.CheckHeaders(headers); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ToUpper(err.Error()), "CANARY") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
