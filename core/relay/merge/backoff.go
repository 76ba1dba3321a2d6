package merge

import "time"

const firstPause, lastPause = time.Second, 5 * time.Minute

// backoff repeats something at growing intervals. The view's mutex guards it.
type backoff struct {
	busy  bool // an attempt is under way or planned
	pause time.Duration
	timer *time.Timer
}

func (b *backoff) plan(v *Merger, attempt func()) {
	b.busy, b.pause = true, min(max(firstPause, 2*b.pause), lastPause)
	b.timer = time.AfterFunc(b.pause, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		b.busy = false
		v.spawn(attempt)
	})
}

func (b *backoff) reset() {
	if b.timer != nil {
		b.timer.Stop()
	}
	*b = backoff{}
}
