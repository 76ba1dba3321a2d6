package accounts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// These limit the wrong passwords in one window. One stranger cannot lock a user
// out, since the limit for a name is far above that for one address.
const (
	throttleWindow = 15 * time.Minute
	perNameAndPeer = 5
	perPeer        = 30
	perName        = 100
)

// ErrThrottled refuses a password without looking at it.
var ErrThrottled = errors.New("too many wrong passwords")

// A source is what attempts are counted by. An empty field stands for any value.
type source struct{ name, peer string }

// A reset is the latest change of a user's password.
type reset struct {
	at   time.Time
	salt []byte
}

func readResets(tx vault.Tx) (map[string]reset, error) {
	resets := map[string]reset{}
	for _, name := range users.Keys(tx, "") {
		if a, _, _ := users.Get(tx, name); a.Password != nil { // A damaged user cannot sign in anyway.
			resets[name] = reset{a.PasswordSet, a.Password.Salt}
		}
	}
	return resets, nil
}

// An attempt is one try of a password.
type attempt struct {
	name, peer string
	reset      reset
	now        time.Time
}

type counter struct {
	attempts int
	until    time.Time
}

type throttle struct {
	mu       sync.Mutex
	counters map[source]*counter
	swept    time.Time
}

// sources returns the sources that an attempt counts against, with their limits. Attempts count
// against one password of a name, so a new password unlocks its user in every process. For one
// window, it also frees them from what others have tried at their address.
func (a attempt) sources() (exact source, limits map[source]int) {
	exact = source{a.name + " " + string(a.reset.salt), "from " + a.peer}
	limits = map[source]int{exact: perNameAndPeer, {name: exact.name}: perName}
	if a.now.Sub(a.reset.at) >= throttleWindow {
		limits[source{peer: exact.peer}] = perPeer
	}
	return exact, limits
}

func throttled(wait time.Duration) error {
	return fmt.Errorf("%w: try again in %d min", ErrThrottled, (wait+time.Minute-1)/time.Minute)
}

// admit counts an attempt as wrong until undo is called, so that guessing in parallel gains nothing.
func (t *throttle) admit(a attempt) (undo func(), err error) {
	exact, limits := a.sources()
	now := a.now

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counters == nil {
		t.counters = map[source]*counter{}
	}
	if now.Sub(t.swept) > throttleWindow {
		maps.DeleteFunc(t.counters, func(_ source, n *counter) bool { return !now.Before(n.until) })
		t.swept = now
	}
	var wait time.Duration
	for s, limit := range limits {
		if n := t.counters[s]; n != nil && n.attempts >= limit {
			wait = max(wait, n.until.Sub(now))
		}
	}
	if wait > 0 {
		return nil, throttled(wait)
	}
	var counted []*counter
	for s := range limits {
		if n := t.counters[s]; n == nil || !now.Before(n.until) {
			t.counters[s] = &counter{until: now.Add(throttleWindow)}
		}
		t.counters[s].attempts++
		counted = append(counted, t.counters[s])
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, n := range counted {
			n.attempts--
		}
		delete(t.counters, exact)
	}, nil
}

// wrongPasswords counts attempts under the key WINDOW/SOURCE. The windows of all
// replicas begin at the same moments, so those that are over sort first.
var wrongPasswords = vault.Declare[int]("wrong_passwords", vault.HomeOwned, vault.KeepCurrent)

// UseSharedStore prepares a new directory for a store that other gateways share. catchUp
// returns once this process has seen all that they have written.
func (d *Directory) UseSharedStore(catchUp func(context.Context) error) { d.catchUp = catchUp }

// admit counts an attempt as wrong until undo is called. The count in memory comes
// first, so that a stranger who is refused cannot keep the store busy.
func (d *Directory) admit(ctx context.Context, name, peer string) (undo func() error, err error) {
	if d.catchUp != nil { // Another replica may have just set a new password.
		if err := d.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	resets, err := d.resets(ctx)
	if err != nil {
		return nil, err
	}
	a := attempt{name, peer, resets[name], d.now()}
	undoHere, err := d.attempts.admit(a)
	if err != nil || d.catchUp == nil {
		return func() error { undoHere(); return nil }, err
	}
	undoAll, err := d.admitAmongReplicas(ctx, a)
	if err != nil && !errors.Is(err, ErrThrottled) {
		undoHere() // An outage is not a wrong password.
	}
	return func() error { undoHere(); return undoAll() }, err
}

func (d *Directory) admitAmongReplicas(ctx context.Context, a attempt) (undo func() error, err error) {
	pepper, err := d.vault.DeriveKey(ctx, "wrong passwords") // The names are hashed, since people type passwords into the name field.
	if err != nil {
		return nil, err
	}
	began := a.now.Truncate(throttleWindow)
	window := func(start time.Time) string { return fmt.Sprintf("%016x/", start.Unix()) }
	key := func(s source) string { return window(began) + digest(secret.New(string(pepper)+s.name+"\x00"+s.peer)) }
	exact, limits := a.sources()
	count := func(tx vault.Tx, by int) error {
		for s, limit := range limits {
			n, _, err := wrongPasswords.Get(tx, key(s))
			if err == nil && n+by > limit {
				err = throttled(began.Add(throttleWindow).Sub(a.now))
			}
			if err != nil {
				return err
			}
			if err := wrongPasswords.Put(tx, key(s), n+by); err != nil {
				return err
			}
		}
		return nil
	}
	err = d.vault.Update(ctx, func(tx vault.Tx) (err error) {
		for _, old := range wrongPasswords.Keys(tx, "") {
			if old < window(began.Add(-throttleWindow)) { // Another replica's clock may still be in the previous window.
				err = errors.Join(err, wrongPasswords.Delete(tx, old))
			}
		}
		return errors.Join(err, count(tx, 1))
	})
	return func() error {
		return d.vault.Update(ctx, func(tx vault.Tx) error { return errors.Join(count(tx, -1), wrongPasswords.Delete(tx, key(exact))) })
	}, err
}
