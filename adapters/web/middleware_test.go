package web_test

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/config"
)

const public = "https://tools.example.com"

var loopbackProxy = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}

func TestPublicURLAloneMakesTheGatewayWorkBehindAProxy(t *testing.T) {
	s := newHarness(t, config.Gateway{PublicURL: public})
	answer := s.want(200, "GET http://tools.example.com/origin", "")
	if answer.Body.String() != public || answer.Header().Get("X-Accel-Buffering") != "no" || answer.Header().Get("Strict-Transport-Security") == "" {
		t.Errorf("origin %s, headers %v", answer.Body, answer.Header())
	}
	cookie := s.signIn("http://tools.example.com", "ada", accounts.Admin)
	if !strings.HasPrefix(cookie.Name, "__Host-") || !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("cookie %+v", cookie)
	}
	s.want(401, "POST /rpc", whoami, "X-Forwarded-For: 127.0.0.1", "Origin: "+public)
	s.want(401, "GET /metrics", "")
}

func TestOnlyTheGatewaysOwnHostsAreAnswered(t *testing.T) {
	s := newHarness(t, config.Gateway{Listen: "gate:80", PublicURL: public, AllowedOrigins: []string{"http://nas:18889"}})
	for host, want := range map[string]string{
		"localhost:9": "http://localhost:9", "[::1]:9": "http://[::1]:9", "192.168.1.5:9": "http://192.168.1.5:9",
		"NAS:18889": "http://nas:18889", "tools.example.com:443": public, "gate:80": "http://gate",
		"nas:18890": "", "tools.example.com:8443": "", "tools.example.com.evil.test": "", "127.0.0.1.evil.test": "",
	} {
		answer := s.send("GET http://"+host+"/origin", "")
		if want == "" && answer.Code != http.StatusForbidden || want != "" && answer.Body.String() != want {
			t.Errorf("%s: %d %s, want %q", host, answer.Code, answer.Body, want)
		}
	}
	s.want(200, "GET http://balancer/healthz", "")
}

func TestAnotherSiteCannotAskForAChange(t *testing.T) {
	s := newHarness(t, config.Gateway{PublicURL: public})
	token := s.user("ada", accounts.Admin)
	for header, status := range map[string]int{
		"Origin: " + local: 200, "Origin: " + public: 200, "Sec-Fetch-Site: same-origin": 200,
		"Origin: https://evil.test": 403, "Origin: null": 403, "Origin: http://127.0.0.1:3000": 403, "Origin: http://tools.example.com": 403,
		"Sec-Fetch-Site: cross-site": 403, "Sec-Fetch-Site: same-site": 403,
	} {
		s.want(status, "POST /rpc", whoami, token, header)
	}
	s.want(403, "POST /signin", "name=a&password=b", "Origin: https://evil.test", "Sec-Fetch-Mode: navigate")
	s.want(200, "GET /origin", "", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate")
}

func TestForwardedHeadersCountOnlyFromATrustedProxy(t *testing.T) {
	for _, tt := range []struct {
		trusted      []netip.Prefix
		origin, peer string
	}{{nil, local, "127.0.0.1"}, {loopbackProxy, public, "203.0.113.9"}} {
		s := newHarness(t, config.Gateway{PublicURL: public, TrustedProxies: tt.trusted})
		answer := s.send("GET /origin", "", "X-Forwarded-Host: tools.example.com", "X-Forwarded-Proto: https", "X-Forwarded-For: 198.51.100.1, 203.0.113.9")
		if answer.Body.String() != tt.origin || !strings.Contains(s.log.String(), `"peer":"`+tt.peer+`"`) {
			t.Errorf("trusting %v: origin %s, log %s", tt.trusted, answer.Body, s.log.String())
		}
	}
}

func TestAProxyMayForwardAnAddressWithItsPort(t *testing.T) {
	for hop, peer := range map[string]string{"203.0.113.9:4711": "203.0.113.9", "[2001:db8::1]:4711": "2001:db8::/64", "unknown": "127.0.0.1"} {
		s := newHarness(t, config.Gateway{TrustedProxies: loopbackProxy})
		if s.send("GET /origin", "", "X-Forwarded-For: "+hop); !strings.Contains(s.log.String(), `"peer":"`+peer+`"`) {
			t.Errorf("%s: %s", hop, s.log.String())
		}
	}
}

func TestTheAPISaysWhichMethodItTakes(t *testing.T) {
	if allow := newHarness(t, config.Gateway{}).want(405, "GET /rpc", "").Header().Get("Allow"); allow != http.MethodPost {
		t.Errorf("it allows %q", allow)
	}
}

func TestBodiesAreLimited(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	token := s.user("ada", accounts.Member)
	s.want(200, "POST /rpc", whoami+strings.Repeat(" ", web.MaxBody-len(whoami)), token)
	s.want(413, "POST /rpc", whoami+strings.Repeat(" ", web.MaxBody-len(whoami)+1), token)
	s.want(401, "POST /signin", strings.Repeat("x", 16<<10))
	s.want(413, "POST /signin", strings.Repeat("x", 16<<10+1))
}

func TestAnonymousRequestsCannotUseUpAUsersRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newHarness(t, config.Gateway{})
		token := s.user("ada", accounts.Member)
		for range 500 {
			s.want(401, "POST /rpc", whoami)
		}
		s.want(429, "POST /rpc", whoami)
		batch := "[" + strings.Repeat(whoami+",", 249) + whoami + "]"
		for _, refused := range []int{0, 2} { // each member of a batch counts, and so does the batch
			if got := strings.Count(s.want(200, "POST /rpc", batch, token).Body.String(), "too many"); got != refused {
				t.Errorf("%d were refused, want %d", got, refused)
			}
		}
		time.Sleep(time.Second)
		s.want(401, "POST /rpc", whoami)
	})
}

func TestAnonymousCallersAndLogsLearnNothingFromAFailure(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	s.Public(http.MethodGet, "/panic", func(echo.Context) error { panic("hush") })
	answers := s.want(500, "GET /panic", "").Body.String()
	missing := s.want(404, "GET /keyinpath?code=keyinquery", "")
	if !strings.HasPrefix(missing.Header().Get("Content-Security-Policy"), "default-src 'none'") || strings.Contains(s.log.String(), "keyin") {
		t.Errorf("headers %v, log %s", missing.Header(), s.log.String())
	}
	s.want(200, "GET /readyz", "")
	s.store.Fail(errors.New("hush"))
	answers += s.want(503, "GET /readyz", "").Body.String() + s.want(500, "POST /rpc", whoami, "Authorization: Bearer x").Body.String()
	if s.want(200, "GET /healthz", ""); strings.Contains(answers, "hush") {
		t.Errorf("told a stranger: %s", answers)
	}
}
