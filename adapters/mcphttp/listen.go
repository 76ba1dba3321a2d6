package mcphttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/sse"
	"github.com/toolgate/toolgate/core/retry"
)

const (
	// streamIdleTimeout is how long a stream may be silent before it is assumed to be dead.
	streamIdleTimeout = 10 * time.Minute
	// openGrace is how long calls wait for the server's stream to open, since servers drop
	// notifications that they have no stream for. The wait is bounded because some servers do
	// not send the stream's headers until its first event.
	openGrace = 500 * time.Millisecond
)

// Listen implements [ports.Connection].
func (c *connection) Listen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wantsStream = true
	c.startStream()
}

// startStream opens the stream for the server's own messages, once it is wanted and the
// session is initialized. The caller holds c.mu.
func (c *connection) startStream() {
	if !c.wantsStream || !c.initialized || c.streaming || c.ended != nil || c.httpSSE.open.Load() != nil {
		return
	}
	c.streaming = true
	earlier, release := c.holdCalls()
	c.goroutines.Go(func() {
		defer release()
		if awaitBarrier(c.ctx, earlier) == nil {
			defer time.AfterFunc(openGrace, release).Stop()
			c.keepStream(release)
		}
	})
}

// keepStream reads the server's stream, and reopens it whenever it ends. It calls tried after each attempt to open it.
func (c *connection) keepStream(tried func()) {
	stream := c.newEventStream(c.ctx, nil)
	defer stream.close()
	// Until the stream opens, all attempts count as one request, so that they cause at most
	// one token refresh.
	refusals := 0
	for failures := 0; c.endedBy() == nil; failures++ {
		began, x := time.Now(), c.streamGet(c.session.Load(), stream.LastID())
		x.listening, x.refusals = true, refusals
		gotEvent, rejected, err := c.listenOnce(stream, x, tried)
		if refusals = x.refusals; err == nil && rejected == nil {
			refusals = 0
		}
		switch {
		case rejected != nil && rejected.offersNoStream():
			return
		case rejected != nil && rejected.status == http.StatusBadRequest && stream.LastID() != "":
			stream.Forget() // the server no longer has that event
		case rejected != nil:
			err = rejected.err()
		}
		c.Log.Debug().Err(err).Str("host", c.host).Msg("the server's stream ended")
		if gotEvent || time.Since(began) >= reconnectBackoff.Max {
			failures = 0
		}
		wait := stream.retryDelay(failures)
		if !gotEvent {
			wait = max(wait, reconnectBackoff.Delay(failures+1)) // a short retry must not make us hammer a server that is down
		}
		if !retry.Sleep(c.ctx, wait) {
			return
		}
	}
}

// listenOnce reads one connection of the stream, and reports whether it brought an event.
func (c *connection) listenOnce(stream *eventStream, x *exchange, tried func()) (gotEvent bool, _ *rejection, _ error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	idle := time.AfterFunc(streamIdleTimeout, cancel)
	defer idle.Stop()
	before := stream.LastID()
	resp, rejected, err := c.do(ctx, x)
	tried()
	if err != nil || rejected != nil {
		return false, rejected, err
	}
	defer resp.Body.Close()
	if !hasType(resp, streamType) {
		return false, nil, fmt.Errorf("%s answered HTTP %d with no event stream", c.host, resp.StatusCode)
	}
	stream.Resume(idleReader{resp.Body, idle})
	return c.forward(stream) || stream.LastID() != before, nil, nil
}

// forward hands the server's own messages to the receiver until the stream
// ends, and reports whether it had any event.
func (c *connection) forward(stream *eventStream) (gotEvent bool) {
	for ; ; gotEvent = true {
		data, tooLarge, err := stream.nextMessage()
		if err != nil {
			return gotEvent
		}
		if tooLarge != nil {
			c.handleMalformed(tooLarge)
			continue
		}
		for m, err := range jsonrpc.ParseAll(data) {
			if err != nil {
				c.handleMalformed(err)
			} else if m.Kind != jsonrpc.Response {
				c.receive(m)
			}
		}
	}
}

// idleReader runs a timer only while it waits for the server, so that a slow client does not
// make the stream time out.
type idleReader struct {
	body io.Reader
	idle *time.Timer
}

func (w idleReader) Read(p []byte) (int, error) {
	w.idle.Reset(streamIdleTimeout)
	defer w.idle.Stop()
	return w.body.Read(p)
}

// reconnectBackoff spaces the attempts to reopen an event stream.
var reconnectBackoff = retry.Backoff{First: time.Second, Max: 30 * time.Second}

// eventStream reads server-sent events within the connection's bounds on memory.
type eventStream struct {
	*sse.Reader
	memory  slot
	sniffer jsonrpc.Sniffer
}

func (c *connection) newEventStream(ctx context.Context, body io.Reader) *eventStream {
	e := &eventStream{memory: slot{slots: c.largeSlots}}
	e.Reader = sse.NewReader(body, sse.Limits{
		Max: maxBody, Large: largeBody,
		Reserve: func() error { return e.memory.acquire(ctx) },
		Overflow: func(part []byte) {
			e.memory.release() // the data is no longer kept, and the event may never end
			e.sniffer.Feed(part)
		},
	})
	return e
}

// nextMessage returns the data of the next message event. If that was too large, it returns
// what could be read of it instead. The previous message must have been delivered, since its
// slot is released.
func (e *eventStream) nextMessage() (data []byte, tooLarge *jsonrpc.Malformed, err error) {
	for {
		e.memory.release()
		e.sniffer = jsonrpc.Sniffer{}
		event, err := e.Next()
		switch {
		case err != nil:
			e.memory.release()
			return nil, nil, err
		case event.Type != "message":
		case event.TooLarge:
			return nil, e.sniffer.TooLarge(), nil
		default:
			return event.Data, nil, nil
		}
	}
}

func (e *eventStream) close() {
	e.memory.release()
	e.Release()
}

// retryDelay returns how long to wait before reconnecting, after this many attempts that
// brought no event. The server's retry field takes precedence.
func (e *eventStream) retryDelay(failures int) time.Duration {
	if wait, asked := e.Retry(); asked {
		return min(wait, reconnectBackoff.Max)
	}
	return reconnectBackoff.Delay(failures + 1)
}
