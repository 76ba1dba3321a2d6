// Package retry has the back-off formula and the timed wait that all retries share.
package retry

import (
	"context"
	"time"
)

// Backoff is a delay that starts at First and doubles with each failure, up to Max.
type Backoff struct{ First, Max time.Duration }

// Delay returns how long to wait after this many failures in a row. The first counts as 1.
func (b Backoff) Delay(failures int) time.Duration {
	doublings := max(failures-1, 0)
	if b.First > b.Max>>doublings {
		return b.Max
	}
	return b.First << doublings
}

// Sleep waits for d to pass and returns true, or returns false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	return Wait[struct{}](ctx, d, nil)
}

// Wait is like [Sleep], but also returns true as soon as it receives from wake.
func Wait[T any](ctx context.Context, d time.Duration, wake <-chan T) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
