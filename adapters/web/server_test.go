package web_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/fixtures/peers"
)

func TestADrainFinishesRequests(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	release := make(chan struct{})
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
	answer, err := http.Get("http://" + listener.Addr().String() + "/slow")
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	stop()
	peers.Eventually(t, "the listener to close", func() bool {
		conn, err := net.Dial("tcp", listener.Addr().String())
		return err != nil || conn.Close() != nil
	})
	select {
	case err := <-served:
		t.Fatalf("it did not wait: %v", err)
	case release <- struct{}{}:
	}
	if text, err := io.ReadAll(answer.Body); err != nil || string(text) != "finished" || <-served != nil {
		t.Errorf("the request: %q, %v", text, err)
	}
}
