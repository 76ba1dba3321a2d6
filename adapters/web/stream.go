package web

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/retry"
)

const (
	pollInterval = 250 * time.Millisecond
	// keepAlive is well within the minute after which proxies close a silent stream.
	keepAlive = 15 * time.Second
)

// Stream answers with server-sent events: one at once, and another whenever
// read returns a different text. It ends with the first error of read, when the browser
// leaves, or when the gateway drains.
func Stream(c echo.Context, read func() (string, error)) error {
	ctx, cancel := context.WithCancel(c.Request().Context())
	defer cancel()
	defer context.AfterFunc(requestOf(c).server.draining, cancel)()

	w := c.Response()
	var last string
	var wrote time.Time
	for {
		text, err := read()
		if err != nil {
			return err
		}
		var out string
		switch {
		case !w.Committed || text != last:
			w.Header().Set("Content-Type", "text/event-stream")
			out = "data: " + strings.NewReplacer("\r\n", "\ndata: ", "\r", "\ndata: ", "\n", "\ndata: ").Replace(text)
		case time.Since(wrote) >= keepAlive:
			out = ": keep-alive"
		}
		if out != "" {
			if _, err := fmt.Fprint(w, out, "\n\n"); err != nil {
				return err
			}
			if err := http.NewResponseController(w.Writer).Flush(); err != nil {
				return err
			}
			last, wrote = text, time.Now()
		}
		if !retry.Sleep(ctx, pollInterval) {
			return nil
		}
	}
}
