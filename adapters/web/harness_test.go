package web_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/store/auditlog"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/fixtures/peers"
)

const (
	local    = "http://127.0.0.1:18889"
	password = "correct horse battery"
	whoami   = `{"jsonrpc":"2.0","id":1,"method":"account.whoami"}`
)

// harness is a server with the least pages that use what it offers to pages.
type harness struct {
	*web.Server
	t     *testing.T
	store *memory.Store
	users *accounts.Directory
	log   peers.Output
	// disk is why nothing can be written.
	disk error
}

func newHarness(t *testing.T, settings config.Gateway) *harness {
	s := &harness{t: t, store: memory.NewStore()}
	v := vault.New(s.store, &memory.Keys{})
	trail := auditlog.New(t.TempDir()+"/audit.jsonl", func() ([]byte, error) { return make([]byte, 32), nil }, auditlog.Options{})
	t.Cleanup(func() { _ = trail.Close() })
	s.users = accounts.New(v, &memory.AuditLog{}, time.Now)
	s.Server = web.New(web.Options{
		NewSealer: keyfile.NewSealer,
		Settings:  settings, Accounts: s.users, API: admin.New(admin.Dependencies{Accounts: s.users, Audit: trail, Now: time.Now}), Log: zerolog.New(&s.log),
		Writable: func() error { return s.disk },
		Ready:    func(ctx context.Context) error { return v.View(ctx, func(vault.Tx) error { return nil }) },
	})
	s.Public(http.MethodGet, "/origin", func(c echo.Context) error { return c.String(http.StatusOK, web.Origin(c)) })
	s.Public(http.MethodPost, web.SignInPath, func(c echo.Context) error {
		return web.SignIn(c, c.FormValue("name"), secret.New(c.FormValue("password")))
	})
	s.Page(http.MethodGet, "/form", admin.SignedIn, func(c echo.Context) error { return c.String(http.StatusOK, web.CSRF(c)) })
	s.Page(http.MethodPost, "/signout", admin.SignedIn, web.SignOut)
	s.Public(http.MethodPost, "/careless", func(c echo.Context) error {
		_, err := web.Call(c, admin.UserList, admin.None{})
		return err
	})
	return s
}

// user makes one, and returns the header with their token.
func (s *harness) user(name string, role accounts.Role) string {
	s.t.Helper()
	_, err := s.users.AddUser(s.t.Context(), "root", name, role, secret.Text{})
	_, token, tokenErr := s.users.CreateToken(s.t.Context(), accounts.Token{User: name})
	if err != nil || tokenErr != nil {
		s.t.Fatal(err, tokenErr)
	}
	return "Authorization: Bearer " + token.Reveal()
}

func (s *harness) signIn(origin, name string, role accounts.Role) *http.Cookie {
	s.t.Helper()
	if _, err := s.users.AddUser(s.t.Context(), "root", name, role, secret.New(password)); err != nil {
		s.t.Fatal(err)
	}
	cookie, err := http.ParseSetCookie(s.want(200, "POST "+origin+"/signin", "name="+name+"&password="+password).Header().Get("Set-Cookie"))
	if err != nil {
		s.t.Fatal(err)
	}
	return cookie
}

func cookieHeader(c *http.Cookie) string { return "Cookie: " + c.Name + "=" + c.Value }

// send makes a request from a loopback peer, without a network.
func (s *harness) send(line, body string, headers ...string) *httptest.ResponseRecorder {
	method, url, _ := strings.Cut(line, " ")
	if url[0] == '/' {
		url = local + url
	}
	r := httptest.NewRequest(method, url, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:50000"
	r.Header.Set("Content-Type", echo.MIMEApplicationForm)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, r)
	return answer
}

func (s *harness) want(status int, line, body string, headers ...string) *httptest.ResponseRecorder {
	s.t.Helper()
	answer := s.send(line, body, headers...)
	if answer.Code != status {
		s.t.Errorf("%s %q: %d %.200s, want %d", line, headers, answer.Code, answer.Body, status)
	}
	return answer
}
