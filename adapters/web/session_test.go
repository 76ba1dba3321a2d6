package web_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestACookieChangesNothingWithoutItsOwnCSRFToken(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	ada, eve := cookieHeader(s.signIn(local, "ada", accounts.Admin)), cookieHeader(s.signIn(local, "eve", accounts.Member))
	right, others := s.want(200, "GET /form", "", ada).Body.String(), s.want(200, "GET /form", "", eve).Body.String()
	const json = "Content-Type: application/json"

	s.want(403, "POST /rpc", whoami, ada, json)
	s.want(403, "POST /rpc", whoami, ada, json, "X-CSRF-Token: "+others)
	s.want(415, "POST /rpc", whoami, ada, "Content-Type: text/plain", "X-CSRF-Token: "+right)
	s.want(401, "POST /rpc", whoami, ada, json, "Authorization: Bearer wrong")
	s.want(200, "POST /rpc", whoami, ada, json, "X-CSRF-Token: "+right, "Authorization: Basic cHJveHk6b3du")

	s.want(403, "POST /signout?csrf="+right, "", ada)
	s.want(200, "POST /signout", "csrf="+right, ada)
	if to := s.want(303, "GET /form?a=1", "", ada).Header().Get("Location"); to != "/signin?next=%2Fform%3Fa%3D1" {
		t.Errorf("sent to %s", to)
	}
}

func TestAPageThatChecksNothingIsStillNoMorePermissiveThanTheAPI(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	s.want(401, "POST /careless", "")
	s.want(403, "POST /careless", "", s.user("max", accounts.Manager))
	s.want(403, "POST /careless", "", cookieHeader(s.signIn(local, "bob", accounts.Admin)))
	s.want(200, "POST /careless", "", s.user("ada", accounts.Admin))
}

func TestWrongPasswordsAreThrottledByTheRealPeer(t *testing.T) {
	s := newHarness(t, config.Gateway{TrustedProxies: loopbackProxy})
	for i, status := range []int{401, 401, 401, 401, 401, 429} {
		s.want(status, "POST /signin", "name=ada&password=guess", "X-Forwarded-For: 2001:db8::"+strings.Repeat("1:", i%3)+"1")
	}
	s.want(401, "POST /signin", "name=ada&password=guess", "X-Forwarded-For: 2001:db8:1::1")
}

func TestTheRedirectAfterSignInStaysOnTheGateway(t *testing.T) {
	for _, next := range []string{"", "https://evil.test", "//evil.test", `/\evil.test`, "/\t/evil.test", "evil.test"} {
		if got := web.LocalPath(next); got != "/" {
			t.Errorf("%q leads to %q", next, got)
		}
	}
	if got := web.LocalPath("/approvals?id=1"); got != "/approvals?id=1" {
		t.Errorf("a page leads to %q", got)
	}
}

func TestAnAnonymousCallerReadsNothingOfTheStoresFailure(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	s.Public(http.MethodPost, "/telling", func(c echo.Context) error { // as a form shows its error
		return c.String(http.StatusOK, errors.Join(web.SignIn(c, "ada", secret.New(password)), web.SetUp(c, secret.New("code"), "ada", secret.New(password))).Error())
	})
	if page := s.send("POST /telling", "").Body.String(); !strings.Contains(page, "password is wrong") || !strings.Contains(page, "link is wrong") {
		t.Errorf("with a sound store: %s", page)
	}
	s.store.Fail(errors.New("/srv/toolgate.db is damaged"))
	if page := s.send("POST /telling", "").Body.String(); strings.Contains(page, "damaged") || strings.Count(page, "its log says why") != 2 {
		t.Errorf("with a damaged store: %s", page)
	}
	if !strings.Contains(s.log.String(), "damaged") {
		t.Errorf("the log lacks the cause: %s", s.log.String())
	}
}

func TestSigningInSaysThatTheDiskCannotBeWritten(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	s.signIn(local, "ada", accounts.Admin)
	s.disk = errors.New("write /srv/toolgate.db: no space left on device")
	s.store.Fail(s.disk)
	page := s.want(http.StatusServiceUnavailable, "POST /signin", "name=ada&password="+password).Body.String()
	if !strings.Contains(page, "cannot write to its disk") || strings.Contains(page, "/srv") || !strings.Contains(s.log.String(), "no space left") {
		t.Errorf("the answer is %q, and the log %s", page, s.log.String())
	}
}
