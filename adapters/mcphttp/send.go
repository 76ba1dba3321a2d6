package mcphttp

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// maxSends bounds the notifications and responses that are being posted. Send blocks beyond it.
	maxSends    = 64
	sendTimeout = time.Minute
)

// Send implements [ports.Connection].
func (c *connection) Send(m jsonrpc.Message) {
	turn := slot{slots: c.sendSlots}
	if turn.acquire(c.ctx) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.url == nil {
		turn.release()
		return
	}
	var earlier <-chan struct{}
	release := func() {}
	switch {
	case m.Method == mcp.Initialized:
		earlier, release = c.holdCalls()
		c.initialized = true
		c.startStream()
	case m.Kind == jsonrpc.Notification: // a response skips the barrier, since the server may be blocked until it arrives
		earlier = c.barrier
	}
	c.sends.Add(1)
	c.goroutines.Go(func() {
		defer c.sends.Done()
		defer turn.release()
		defer release()
		if awaitBarrier(c.ctx, earlier) == nil {
			c.deliver(m)
		}
	})
}

// deliver posts a notification or a response. Nobody waits for the outcome, so a failure is logged.
func (c *connection) deliver(m jsonrpc.Message) {
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	x := c.oneWayPost(m)
	x.timer = time.AfterFunc(sendTimeout, func() { cancel(context.DeadlineExceeded) })
	defer x.timer.Stop()
	resp, rejected, err := c.do(ctx, x)
	if rejected != nil {
		err = rejected.err()
	}
	if err == nil {
		discard(resp)
	} else if c.ctx.Err() == nil {
		c.Log.Warn().Err(err).Str("method", m.Method).Msg("a message did not reach the server")
	}
}

// oneWayPost prepares the POST of a notification or a response. Such a message need not name
// its era: it is legacy if there is a session, and otherwise has the version of the latest modern request.
func (c *connection) oneWayPost(m jsonrpc.Message) *exchange {
	if httpSSE := c.httpSSE.open.Load(); httpSSE != nil {
		return c.ssePost(httpSSE, m)
	}
	if m.Kind == jsonrpc.Notification && m.Method != mcp.Initialized {
		if version := mcp.VersionOf(m); version != "" {
			return c.modernPost(m, version)
		}
		if version := c.modernVersion.Load(); version != nil && c.session.Load() == nil {
			return c.modernPost(m, *version)
		}
	}
	return c.legacyPost(m)
}

// discard reads a short body such as "Accepted", so that its connection can be used again.
func discard(resp *http.Response) {
	defer resp.Body.Close()
	if resp.ContentLength != 0 {
		defer time.AfterFunc(drainTimeout, func() { resp.Body.Close() }).Stop()
		_, _ = io.CopyN(io.Discard, resp.Body, largeBody) // after a failure the connection is merely not reused
	}
}
