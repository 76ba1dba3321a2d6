package safehttp

import (
	"context"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBatch is the most that waits to be written. A write that would exceed it blocks.
	maxBatch = 16 << 10
	// closeTimeout is how long a closing connection waits for the peer to take what is left.
	closeTimeout = 250 * time.Millisecond
)

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// batching makes dial return connections that join small writes for as long as enabled is set.
func batching(dial dialFunc, enabled *atomic.Bool) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &batchingConn{Conn: conn, enabled: enabled}, nil
	}
}

// batchingConn sends small writes in the background, as soon as the goroutines that are ready to run
// have added theirs. Over HTTP/2, net/http writes each request's headers and its body separately,
// and each write is a system call, a packet and a wake-up of the server.
//
// It is not for HTTP/1.1, where a request is one write, and net/http must know whether that failed.
type batchingConn struct {
	net.Conn
	enabled *atomic.Bool

	mu      sync.Mutex // is held while writing to Conn
	pending []byte
	err     error // is permanent, since the stream has a gap after it
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || !c.enabled.Load() || len(c.pending)+len(p) > maxBatch {
		if c.flush(); c.err != nil {
			return 0, c.err
		}
		return c.Conn.Write(p)
	}
	if len(c.pending) == 0 {
		go c.flushSoon()
	}
	c.pending = append(c.pending, p...)
	return len(p), nil
}

func (c *batchingConn) flushSoon() {
	runtime.Gosched()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
}

// flush closes the connection if it fails, so that those who wait for an answer hear of it.
func (c *batchingConn) flush() {
	if len(c.pending) == 0 {
		return
	}
	if _, c.err = c.Conn.Write(c.pending); c.err != nil {
		c.Conn.Close()
	}
	c.pending = c.pending[:0]
}

// Close first sends what is pending.
func (c *batchingConn) Close() error {
	_ = c.SetWriteDeadline(time.Now().Add(closeTimeout)) // This also ends a write that is blocked.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	c.err = net.ErrClosed
	return c.Conn.Close()
}
