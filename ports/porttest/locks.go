package porttest

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/ports"
)

// Locks tests the promises of [ports.Locks].
func Locks(t *testing.T, open func(*testing.T) ports.Locks) {
	t.Run("a name has one holder at a time", func(t *testing.T) {
		locks := open(t)
		var (
			holders atomic.Int32
			group   sync.WaitGroup
		)
		for range 20 {
			group.Go(func() {
				unlock, err := locks.Lock(t.Context(), "a")
				if err != nil {
					t.Error(err)
					return
				}
				defer unlock()
				defer holders.Add(-1)
				if holders.Add(1) > 1 {
					t.Error("two holders")
				}
				runtime.Gosched()
			})
		}
		group.Wait()
	})
	t.Run("any names are independent", func(t *testing.T) {
		locks := open(t)
		for _, name := range []string{"a/b", "a_b", "A/b", "../a", "", strings.Repeat("long", 200)} {
			unlock, err := locks.Lock(t.Context(), name)
			must(t, err)
			t.Cleanup(unlock)
		}
	})
	t.Run("a leader holds the lock for the length of its work", func(t *testing.T) {
		locks, outcome := open(t), errors.New("done")
		err := locks.Lead(t.Context(), "a", func(ctx context.Context) error {
			brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			err := locks.Lead(brief, "a", func(context.Context) error { return errors.New("two leaders") })
			if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
				t.Errorf("the second got %v, and the first's context %v", err, ctx.Err())
			}
			return outcome
		})
		if !errors.Is(err, outcome) {
			t.Errorf("got %v, want the work's error", err)
		}
		unlock, err := locks.Lock(t.Context(), "a")
		must(t, err)
		unlock()
	})
	t.Run("a leader's work ends with the caller's context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := open(t).Lead(ctx, "a", func(ctx context.Context) error {
			cancel()
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a waiter that gives up holds nothing", func(t *testing.T) {
		locks := open(t)
		unlock, err := locks.Lock(t.Context(), "a")
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if _, err := locks.Lock(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v while the lock was held", err)
		}
		unlock()
		unlock, err = locks.Lock(t.Context(), "a")
		must(t, err)
		unlock()
	})
}
