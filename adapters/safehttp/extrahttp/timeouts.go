package extrahttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// timed sends a request within the timeouts.
func (t *transport) timed(req *http.Request) (*http.Response, error) {
	if t.HeadersTimeout == 0 && t.BodyTimeout == 0 {
		return t.next.RoundTrip(req)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	w := &watch{ctx: ctx, cancel: cancel, host: req.URL.Host, limit: t.BodyTimeout}
	stop := w.start(t.HeadersTimeout, "--headers-timeout")
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	stop()
	if err != nil {
		defer cancel(nil)
		return nil, w.explain(err)
	}
	w.body, resp.Body = resp.Body, w
	return resp, nil
}

// watch runs a timer only while it waits for the server, not for whoever reads.
type watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	host   string
	limit  time.Duration
	body   io.ReadCloser
}

func (w *watch) start(limit time.Duration, flag string) (stop func() bool) {
	if limit == 0 {
		return func() bool { return false }
	}
	return time.AfterFunc(limit, func() {
		w.cancel(fmt.Errorf("%s was silent for %v, the %s; the request may have run", w.host, limit, flag))
	}).Stop
}

func (w *watch) explain(err error) error {
	if err != nil && w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return err
}

func (w *watch) Read(p []byte) (int, error) {
	defer w.start(w.limit, "--body-timeout")()
	n, err := w.body.Read(p)
	return n, w.explain(err)
}

func (w *watch) Close() error {
	defer w.cancel(nil)
	return w.body.Close()
}
