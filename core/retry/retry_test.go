package retry_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/core/retry"
)

func TestDelayDoublesUpToTheMaximum(t *testing.T) {
	backoff := retry.Backoff{First: time.Second, Max: 30 * time.Second}
	for failures, seconds := range map[int]time.Duration{0: 1, 1: 1, 2: 2, 5: 16, 6: 30, 64: 30, math.MaxInt: 30} {
		if got := backoff.Delay(failures); got != seconds*time.Second {
			t.Errorf("after %d failures: %v, want %d s", failures, got, seconds)
		}
	}
}

func TestWaitEndsWithTheTimeTheSignalOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began := time.Now()
		check := func(got, want bool, elapsed time.Duration) {
			t.Helper()
			if got != want || time.Since(began) != elapsed {
				t.Errorf("got %v after %v, want %v after %v", got, time.Since(began), want, elapsed)
			}
		}
		check(retry.Sleep(ctx, time.Minute), true, time.Minute)
		check(retry.Wait(ctx, time.Minute, time.After(time.Second)), true, time.Minute+time.Second)
		check(retry.Sleep(ctx, 2*time.Hour), false, time.Hour)
		check(retry.Sleep(ctx, 0), false, time.Hour)
	})
}
