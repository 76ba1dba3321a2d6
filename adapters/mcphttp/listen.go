package mcphttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// quietLimit is when a silent stream is taken for one that died unnoticed.
	quietLimit = 10 * time.Minute
	// openGrace is how long calls wait for the server's stream to open, since
	// servers drop what they have no stream for. Some hold back its headers.
	openGrace = 500 * time.Millisecond
)

// Listen implements [ports.Connection].
func (c *connection) Listen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wantsStream = true
	c.startStream()
}

// startStream opens the server's own stream once that is both wanted and
// possible. The caller holds mu.
func (c *connection) startStream() {
	if !c.wantsStream || !c.initialized || c.streaming || c.ended != nil || c.old.open.Load() != nil {
		return
	}
	c.streaming = true
	earlier, release := c.holdCalls()
	c.goroutines.Go(func() {
		defer release()
		if await(c.ctx, earlier) == nil {
			defer time.AfterFunc(openGrace, release).Stop()
			c.keepStream(release)
		}
	})
}

func (c *connection) keepStream(tried func()) {
	stream := c.newEvents(c.ctx, nil)
	defer stream.close()
	// Until the stream opens, all tries count as one request, which earns one renewal.
	refusals := 0
	for fruitless := 0; c.endedBy() == nil; fruitless++ {
		began, x := time.Now(), c.streamGet(c.session.Load(), stream.LastID())
		x.listening, x.refusals = true, refusals
		heard, rejected, err := c.listenOnce(stream, x, tried)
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
		if heard || time.Since(began) >= maxBackoff {
			fruitless = 0
		}
		wait := stream.wait(fruitless)
		if !heard {
			wait = max(wait, backoff(fruitless)) // a short retry must not make us hammer a server that is down
		}
		if sleep(c.ctx, wait) != nil {
			return
		}
	}
}

// listenOnce reads one connection of the stream, and reports whether it brought an event.
func (c *connection) listenOnce(stream *events, x *exchange, tried func()) (heard bool, _ *rejection, _ error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	quiet := time.AfterFunc(quietLimit, cancel)
	defer quiet.Stop()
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
	stream.Resume(watched{resp.Body, quiet})
	return c.forward(stream) || stream.LastID() != before, nil, nil
}

// forward hands the server's own messages to the receiver until the stream
// ends, and reports whether it had any event.
func (c *connection) forward(stream *events) (heard bool) {
	for ; ; heard = true {
		data, tooLarge, err := stream.message()
		if err != nil {
			return heard
		}
		if tooLarge != nil {
			c.refuse(tooLarge)
			continue
		}
		for m, err := range jsonrpc.ParseAll(data) {
			if err != nil {
				c.refuse(err)
			} else if m.Kind != jsonrpc.Response {
				c.receive(m)
			}
		}
	}
}

// watched runs a timer only while it waits for the server, not for our client.
type watched struct {
	body  io.Reader
	quiet *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.quiet.Reset(quietLimit)
	defer w.quiet.Stop()
	return w.body.Read(p)
}
