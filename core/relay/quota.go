package relay

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// With this many requests or bytes unanswered, the client is not read further.
	maxPending      = 256
	maxPendingBytes = 2 * jsonrpc.MaxSize
	// stallTimeout ends that wait with a refusal, because the client's next message
	// may be a cancellation, or an answer that the server is waiting for.
	stallTimeout = 10 * time.Second
)

var errFull = fmt.Errorf("%d requests or %d MiB of them are still unanswered; try again later", maxPending, maxPendingBytes>>20)

// quota counts a client's requests from when they are read until their answers
// have been written. Only the goroutine that reads the client waits on it.
type quota struct {
	requests, bytes atomic.Int64
	released        chan struct{} // holds a value if there has been a release since the last wait
	stalled         bool          // the last wait timed out because of the server
}

func (q *quota) fits(size int64) bool {
	return q.requests.Load() < maxPending && q.bytes.Load()+size <= maxPendingBytes
}

func (q *quota) acquire(size int64) {
	q.requests.Add(1)
	q.bytes.Add(size)
}

func (q *quota) release(size int64) {
	q.bytes.Add(-size)
	q.requests.Add(-1)
	select {
	case q.released <- struct{}{}:
	default:
	}
}

// awaitEmpty waits until every answer has been written, or ctx ends.
func (q *quota) awaitEmpty(ctx context.Context) {
	for q.requests.Load() > 0 && ctx.Err() == nil {
		select {
		case <-q.released:
		case <-ctx.Done():
		}
	}
}

// awaitRoom waits until a request of this size fits into the quota. Once a wait
// has timed out, requests are refused at once until another has been answered.
func (r *relay) awaitRoom(ctx context.Context, size int64) error {
	for q := &r.quota; !q.fits(size); {
		if q.stalled && len(q.released) == 0 {
			return errFull
		}
		r.admit() // those that were read with it may have to be answered first
		select {
		case <-q.released:
			q.stalled = false
		case <-time.After(stallTimeout):
			// If an answer is being written, it is the client that is slow, and it only has to read.
			q.stalled = q.requests.Load() == int64(r.inflight.Len())
		case <-ctx.Done():
			return errStopped
		}
	}
	return nil
}
