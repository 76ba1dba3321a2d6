package web_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/store/config"
)

// singleConnListener is a listener with one connection, in memory so that time can be fake.
type singleConnListener chan net.Conn

func (p singleConnListener) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p singleConnListener) Close() error { close(p); return nil }
func (singleConnListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// notifyingConn notes when the gateway hangs up.
type notifyingConn struct {
	net.Conn
	note context.CancelFunc
}

func (c notifyingConn) Close() error { c.note(); return c.Conn.Close() }

func TestASlowOrIdleClientIsDisconnected(t *testing.T) {
	const head = " HTTP/1.1\r\nHost: 127.0.0.1:18889\r\n"
	for name, c := range map[string]struct {
		sent  string
		reads bool
		after time.Duration
	}{
		"half of the headers": {"GET /healthz" + head, true, 10 * time.Second},
		"half of a body":      {"POST /rpc" + head + "Content-Length: 2\r\n\r\n{", true, 30 * time.Second},
		"an unread answer":    {"GET /large" + head + "\r\n", false, 30 * time.Second},
		"no next request":     {"GET /healthz" + head + "\r\n", true, 2 * time.Minute},
		"too many headers":    {"GET /healthz" + head + "X: " + strings.Repeat("x", 70<<10), true, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newHarness(t, config.Gateway{})
			s.Public(http.MethodGet, "/large", func(c echo.Context) error { return c.String(http.StatusOK, strings.Repeat("x", 1<<20)) })
			client, served := net.Pipe()
			hungUp, note := context.WithCancel(t.Context())
			listener := make(singleConnListener, 1)
			listener <- notifyingConn{served, note}
			go func() { _, _ = io.WriteString(client, c.sent) }()
			if c.reads {
				go func() { _, _ = io.Copy(io.Discard, client) }()
			}
			began := time.Now()
			_ = s.Serve(hungUp, listener)
			if took := time.Since(began); took < c.after || took > c.after+2*time.Second {
				t.Errorf("%s: hung up after %v, want %v", name, took, c.after)
			}
		})
	}
}
