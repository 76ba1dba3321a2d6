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

var errNoSSE = errors.New("it does not offer the HTTP+SSE transport at this URL")

// sseTransport is the state of HTTP+SSE. Every message from the server comes on one stream,
// whose first event names the URL to post to.
type sseTransport struct {
	opening chan struct{} // a lock that can be waited for with a context
	open    atomic.Pointer[sseStream]
	absent  atomic.Bool
}

type sseStream struct {
	endpoint *url.URL
	mux      *mcp.Mux
}

// chooseTransport returns the HTTP+SSE stream if that transport is to be used, and nil for Streamable HTTP.
func (c *connection) chooseTransport(ctx context.Context) (*sseStream, error) {
	if c.Transport != SSEOnly && (c.Transport != SSEFirst || c.httpSSE.absent.Load()) {
		return c.httpSSE.open.Load(), nil
	}
	httpSSE, err := c.openSSE(ctx)
	if c.Transport == SSEFirst && errors.Is(err, errNoSSE) {
		c.httpSSE.absent.Store(true)
		return nil, nil
	}
	return httpSSE, err
}

// openSSE returns the HTTP+SSE stream, opening it if necessary. The stream outlives ctx.
func (c *connection) openSSE(ctx context.Context) (*sseStream, error) {
	lock := slot{slots: c.httpSSE.opening}
	if err := lock.acquire(ctx); err != nil {
		return nil, err
	}
	defer lock.release()
	if httpSSE := c.httpSSE.open.Load(); httpSSE != nil {
		return httpSSE, nil
	}
	streamCtx, drop := context.WithCancel(c.ctx)
	defer context.AfterFunc(ctx, drop)()
	resp, err := c.getSSE(streamCtx) //nolint:bodyclose // closeStream closes it
	if err != nil {
		drop()
		return nil, err
	}
	stream := c.newEventStream(streamCtx, resp.Body)
	closeStream := func() {
		drop()
		stream.close()
		resp.Body.Close()
	}
	late := time.AfterFunc(endpointTimeout, drop)
	endpoint, err := c.readEndpoint(stream, resp.Request.URL)
	if late.Stop(); err != nil {
		closeStream()
		return nil, err
	}
	httpSSE := &sseStream{endpoint: endpoint, mux: mcp.NewMux(c.writeForMux, c.receive)}
	c.httpSSE.open.Store(httpSSE)
	c.goroutines.Go(func() {
		defer closeStream()
		c.readSSE(stream, httpSSE.mux)
	})
	return httpSSE, nil
}

func (c *connection) getSSE(ctx context.Context) (*http.Response, error) {
	resp, rejected, err := c.do(ctx, c.streamGet(nil, ""))
	switch {
	case err != nil:
		return nil, err
	case rejected != nil && rejected.beforeProtocol():
		return nil, rejected.err()
	case rejected != nil:
		return nil, fmt.Errorf("%s answered HTTP %d: %w", c.host, rejected.status, errNoSSE)
	case !hasType(resp, streamType):
		resp.Body.Close()
		return nil, fmt.Errorf("%s answered HTTP %d with no event stream: %w", c.host, resp.StatusCode, errNoSSE)
	}
	return resp, nil
}

func (c *connection) readEndpoint(stream *eventStream, base *url.URL) (*url.URL, error) {
	event, err := stream.Next()
	if err != nil || event.Type != "endpoint" {
		return nil, fmt.Errorf("%s named no endpoint: %w", c.host, errNoSSE)
	}
	endpoint, err := base.Parse(strings.TrimSpace(string(event.Data)))
	if err != nil || endpoint.User != nil || !sameOrigin(endpoint, c.url) {
		return nil, unreachable(fmt.Errorf("%s wants messages sent to another origin, which is refused: use the URL under which the server knows itself", c.host))
	}
	return endpoint, nil
}

func (c *connection) readSSE(stream *eventStream, mux *mcp.Mux) {
	for {
		data, tooLarge, err := stream.nextMessage()
		switch {
		case errors.Is(err, io.EOF):
			c.endSSE(mux, fmt.Errorf("%s ended its event stream", c.host))
			return
		case err != nil:
			c.endSSE(mux, fmt.Errorf("the event stream from %s broke off", c.host))
			return
		case tooLarge != nil:
			mux.Dispatch(jsonrpc.Message{}, tooLarge)
			continue
		}
		for m, err := range jsonrpc.ParseAll(data) {
			if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok && bad.Kind == jsonrpc.Response {
				bad.Reason, bad.Foreign = malformedError(bad).Error(), false // unlike on stdio, this cannot be a log line
			}
			if !mux.Dispatch(m, err) {
				c.Log.Debug().Str("host", c.host).Msg("the server sent something that answers no request")
			}
		}
	}
}

func (c *connection) endSSE(mux *mcp.Mux, cause error) {
	_ = c.markLost(cause) // that error is for later calls; those that are waiting may have run
	mux.Close(unreachable(cause))
}

// writeForMux sends only responses. Each call posts its own request and cancellation, because
// those need a context that a Mux does not pass on.
func (c *connection) writeForMux(m jsonrpc.Message) error {
	if m.Kind == jsonrpc.Response {
		c.Send(m)
	}
	return nil
}

func (c *connection) ssePost(httpSSE *sseStream, m jsonrpc.Message) *exchange {
	return &exchange{method: http.MethodPost, url: httpSSE.endpoint, header: c.header(acceptBoth, nil), body: m.Raw, inSession: true}
}

// callSSE posts the request and waits until its response arrives on the stream.
func (k *call) callSSE(httpSSE *sseStream) error {
	if k.version != "" {
		return fmt.Errorf("%s is reached by HTTP+SSE, which does not carry revision %s", k.host, mcp.ModernVersion)
	}
	var postFailure atomic.Pointer[error]
	done := make(chan struct{})
	httpSSE.mux.Call(k.ctx, k.request, func(response jsonrpc.Message, err error) {
		defer close(done)
		if failure := postFailure.Load(); failure != nil {
			response, err = jsonrpc.Message{}, *failure
		}
		k.finish(response, err)
		time.AfterFunc(drainTimeout, func() { k.abort(nil) }) // the response may arrive before the POST has ended
	})
	if !k.finished.Load() {
		if err := k.postSSE(httpSSE); err != nil && !k.finished.Load() {
			// Answering in the server's place frees the id for another try.
			postFailure.Store(&err)
			httpSSE.mux.Dispatch(jsonrpc.NewFailure(k.request.ID, err), nil)
		}
	}
	<-done
	return nil
}

func (k *call) postSSE(httpSSE *sseStream) error {
	k.sent.Store(k.request.Method != mcp.Initialize)
	x := k.ssePost(httpSSE, k.request)
	x.caller = k.caller
	resp, rejected, err := k.do(k.ctx, x)
	switch {
	case err != nil:
		return err
	case rejected != nil:
		return rejected.deliver(k.request, func(response jsonrpc.Message) { httpSSE.mux.Dispatch(response, nil) })
	}
	discard(resp)
	return nil
}
