package mcphttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// endpointTimeout is how long an open stream may take to name its endpoint.
const endpointTimeout = 10 * time.Second

var errNoOldTransport = errors.New("it does not offer the HTTP+SSE transport at this URL")

// oldTransport is the state of HTTP+SSE, where every message from the server
// comes on one stream, whose first event says where to post.
type oldTransport struct {
	opening chan struct{} // a lock that can be given up on
	open    atomic.Pointer[oldStream]
	absent  atomic.Bool
}

type oldStream struct {
	endpoint *url.URL
	mux      *mcp.Mux
}

// chooseTransport returns nil for Streamable HTTP.
func (c *connection) chooseTransport(ctx context.Context) (*oldStream, error) {
	if c.Transport != SSEOnly && (c.Transport != SSEFirst || c.old.absent.Load()) {
		return c.old.open.Load(), nil
	}
	old, err := c.openOld(ctx)
	if c.Transport == SSEFirst && errors.Is(err, errNoOldTransport) {
		c.old.absent.Store(true)
		return nil, nil
	}
	return old, err
}

// openOld returns the open stream. One that it opens outlives ctx.
func (c *connection) openOld(ctx context.Context) (*oldStream, error) {
	lock := slot{slots: c.old.opening}
	if err := lock.take(ctx); err != nil {
		return nil, err
	}
	defer lock.release()
	if old := c.old.open.Load(); old != nil {
		return old, nil
	}
	streamCtx, drop := context.WithCancel(c.ctx)
	defer context.AfterFunc(ctx, drop)()
	resp, err := c.getOld(streamCtx) //nolint:bodyclose // hangUp closes it
	if err != nil {
		drop()
		return nil, err
	}
	stream := c.newEvents(streamCtx, resp.Body)
	hangUp := func() {
		drop()
		stream.close()
		resp.Body.Close()
	}
	late := time.AfterFunc(endpointTimeout, drop)
	endpoint, err := c.readEndpoint(stream, resp.Request.URL)
	if late.Stop(); err != nil {
		hangUp()
		return nil, err
	}
	old := &oldStream{endpoint: endpoint, mux: mcp.NewMux(c.writeForMux, c.receive)}
	c.old.open.Store(old)
	c.goroutines.Go(func() {
		defer hangUp()
		c.readOld(stream, old.mux)
	})
	return old, nil
}

func (c *connection) getOld(ctx context.Context) (*http.Response, error) {
	resp, rejected, err := c.do(ctx, c.streamGet(nil, ""))
	switch {
	case err != nil:
		return nil, err
	case rejected != nil && rejected.silentOnEra():
		return nil, rejected.err()
	case rejected != nil:
		return nil, fmt.Errorf("%s answered HTTP %d: %w", c.host, rejected.status, errNoOldTransport)
	case !hasType(resp, streamType):
		resp.Body.Close()
		return nil, fmt.Errorf("%s answered HTTP %d with no event stream: %w", c.host, resp.StatusCode, errNoOldTransport)
	}
	return resp, nil
}

func (c *connection) readEndpoint(stream *events, base *url.URL) (*url.URL, error) {
	event, err := stream.Next()
	if err != nil || event.Type != "endpoint" {
		return nil, fmt.Errorf("%s named no endpoint: %w", c.host, errNoOldTransport)
	}
	endpoint, err := base.Parse(strings.TrimSpace(string(event.Data)))
	if err != nil || endpoint.User != nil || !sameOrigin(endpoint, c.url) {
		return nil, unreachable(fmt.Errorf("%s wants messages sent to another origin, which is refused: use the URL under which the server knows itself", c.host))
	}
	return endpoint, nil
}

func (c *connection) readOld(stream *events, mux *mcp.Mux) {
	for {
		data, tooLarge, err := stream.message()
		switch {
		case errors.Is(err, io.EOF):
			c.endOld(mux, fmt.Errorf("%s ended its event stream", c.host))
			return
		case err != nil:
			c.endOld(mux, fmt.Errorf("the event stream from %s broke off", c.host))
			return
		case tooLarge != nil:
			mux.Dispatch(jsonrpc.Message{}, tooLarge)
			continue
		}
		for m, err := range jsonrpc.ParseAll(data) {
			if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok && bad.Kind == jsonrpc.Response {
				bad.Reason, bad.Foreign = unacceptable(bad).Error(), false // this stream has no log lines on it
			}
			if !mux.Dispatch(m, err) {
				c.Log.Debug().Str("host", c.host).Msg("the server sent something that answers no request")
			}
		}
	}
}

func (c *connection) endOld(mux *mcp.Mux, cause error) {
	_ = c.lose(cause) // that error is for calls to come; those that wait may have run
	mux.Close(unreachable(cause))
}

// writeForMux leaves requests and cancellations to their calls, whose POSTs
// need a context that a Mux does not pass on.
func (c *connection) writeForMux(m jsonrpc.Message) error {
	if m.Kind == jsonrpc.Response {
		c.Send(m)
	}
	return nil
}

func (c *connection) oldPost(old *oldStream, m jsonrpc.Message) *exchange {
	return &exchange{method: http.MethodPost, url: old.endpoint, header: c.header(acceptBoth, nil), body: m.Raw, inSession: true}
}

// callOld posts the request and waits until the stream has brought its response.
func (k *call) callOld(old *oldStream) error {
	if k.version != "" {
		return fmt.Errorf("%s is reached by HTTP+SSE, which does not carry revision %s", k.host, mcp.ModernVersion)
	}
	var postFailure atomic.Pointer[error]
	done := make(chan struct{})
	old.mux.Call(k.ctx, k.request, func(response jsonrpc.Message, err error) {
		defer close(done)
		if failure := postFailure.Load(); failure != nil {
			response, err = jsonrpc.Message{}, *failure
		}
		k.finish(response, err)
		time.AfterFunc(drainTimeout, func() { k.abort(nil) }) // the response may overtake the end of the POST
	})
	if !k.finished.Load() {
		if err := k.postOld(old); err != nil && !k.finished.Load() {
			// Answering in the server's place frees the id for another try.
			postFailure.Store(&err)
			old.mux.Dispatch(jsonrpc.NewFailure(k.request.ID, err), nil)
		}
	}
	<-done
	return nil
}

func (k *call) postOld(old *oldStream) error {
	k.sent.Store(k.request.Method != mcp.Initialize)
	x := k.oldPost(old, k.request)
	x.caller = k.caller
	resp, rejected, err := k.do(k.ctx, x)
	switch {
	case err != nil:
		return err
	case rejected != nil:
		return rejected.settle(k.request, func(response jsonrpc.Message) { old.mux.Dispatch(response, nil) })
	}
	discard(resp)
	return nil
}
