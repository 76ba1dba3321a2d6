package accounts

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"
)

// How many wrong passwords a window admits. One stranger cannot lock a user
// out, since the limit for a name is far above that for one address.
const (
	throttleWindow = 15 * time.Minute
	perNameAndPeer = 5
	perPeer        = 30
	perName        = 100
)

// ErrThrottled refuses a password without looking at it.
var ErrThrottled = errors.New("too many wrong passwords")

// A suspect's empty part stands for any.
type suspect struct{ name, peer string }

type tally struct {
	attempts int
	until    time.Time
}

type throttle struct {
	mu      sync.Mutex
	tallies map[suspect]*tally
	swept   time.Time
}

// suspects returns whom an attempt counts against, with their limits.
func suspects(name, peer string) (exact suspect, limits map[suspect]int) {
	peer = "from " + peer
	exact = suspect{name, peer}
	return exact, map[suspect]int{exact: perNameAndPeer, {peer: peer}: perPeer, {name: name}: perName}
}

func throttled(wait time.Duration) error {
	return fmt.Errorf("%w: try again in %d min", ErrThrottled, (wait+time.Minute-1)/time.Minute)
}

// admit counts an attempt as wrong until it is forgiven, so that guessing in parallel gains nothing.
func (t *throttle) admit(name, peer string, now time.Time) (forgive func(), err error) {
	exact, limits := suspects(name, peer)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tallies == nil {
		t.tallies = map[suspect]*tally{}
	}
	if now.Sub(t.swept) > throttleWindow {
		maps.DeleteFunc(t.tallies, func(_ suspect, n *tally) bool { return !now.Before(n.until) })
		t.swept = now
	}
	var wait time.Duration
	for s, limit := range limits {
		if n := t.tallies[s]; n != nil && n.attempts >= limit {
			wait = max(wait, n.until.Sub(now))
		}
	}
	if wait > 0 {
		return nil, throttled(wait)
	}
	var counted []*tally
	for s := range limits {
		if n := t.tallies[s]; n == nil || !now.Before(n.until) {
			t.tallies[s] = &tally{until: now.Add(throttleWindow)}
		}
		t.tallies[s].attempts++
		counted = append(counted, t.tallies[s])
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, n := range counted {
			n.attempts--
		}
		delete(t.tallies, exact)
	}, nil
}
