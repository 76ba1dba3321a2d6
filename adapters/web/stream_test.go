package web_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/config"
)

func TestAStreamIsKeptAliveAndEndsWithItsUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newHarness(t, config.Gateway{})
		s.Page(http.MethodGet, "/live", admin.SignedIn, func(c echo.Context) error {
			return web.Stream(c, func() (string, error) {
				user, err := web.Call(c, admin.Whoami, admin.None{})
				return user.Role.String() + "\revent: forged", err
			})
		})
		token := s.user("ada", accounts.Member)
		time.AfterFunc(20*time.Second, func() { _ = s.users.SetRole(t.Context(), "root", "ada", accounts.Manager) })
		time.AfterFunc(25*time.Second, func() { _ = s.users.RemoveUser(t.Context(), "root", "ada") })
		const want = "data: member\ndata: event: forged\n\n: keep-alive\n\ndata: manager\ndata: event: forged\n\n"
		if got := s.want(200, "GET /live", "", token).Body.String(); got != want {
			t.Errorf("got %q", got)
		}
	})
}

func TestADrainEndsStreamsAndFinishesRequests(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	release := make(chan struct{})
	s.Public(http.MethodGet, "/live", func(c echo.Context) error { return web.Stream(c, func() (string, error) { return "x", nil }) })
	s.Public(http.MethodGet, "/slow", func(c echo.Context) error {
		c.Response().Flush()
		<-release
		return c.String(http.StatusOK, "finished")
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	var bodies []io.Reader
	for _, path := range []string{"/live", "/slow"} {
		answer, err := http.Get("http://" + listener.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		bodies = append(bodies, answer.Body)
	}
	stop()
	if text, err := io.ReadAll(bodies[0]); err != nil || string(text) != "data: x\n\n" {
		t.Errorf("the stream: %q, %v", text, err)
	}
	select {
	case err := <-served:
		t.Fatalf("it did not wait: %v", err)
	case release <- struct{}{}:
	}
	if text, err := io.ReadAll(bodies[1]); err != nil || string(text) != "finished" || <-served != nil {
		t.Errorf("the request: %q, %v", text, err)
	}
}
