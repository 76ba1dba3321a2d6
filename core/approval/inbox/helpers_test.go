package inbox_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

const (
	ttl = 5 * time.Minute
	// promptly is how soon a decision must reach a waiter.
	promptly = 200 * time.Millisecond
)

var (
	yes = approval.Decision{Approve: true, By: "ada"}
	no  = approval.Decision{By: "ada", Reason: "not on a Friday"}
)

// home is a store that several processes share. It counts transactions.
type home struct {
	*memory.Store
	t      *testing.T
	keys   memory.Keys
	log    memory.AuditLog
	limits approval.Limits
	person *inbox.Inbox
	opens  atomic.Int64

	mu      sync.Mutex
	notices []approval.Notice
}

// scenario runs a test with a new home, on a fake clock.
func scenario(t *testing.T, test func(*testing.T, *home)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := &home{Store: memory.NewStore(), t: t, limits: approval.Limits{TTL: ttl, MaxPending: 60}}
		h.person = h.process()
		test(t, h)
	})
}

func (h *home) View(ctx context.Context, read func(ports.Tx) error) error {
	h.opens.Add(1)
	return h.Store.View(ctx, read)
}

func (h *home) Update(ctx context.Context, write func(ports.Tx) error) error {
	h.opens.Add(1)
	return h.Store.Update(ctx, write)
}

func (h *home) Announce(notice approval.Notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notices = append(h.notices, notice)
}

func (h *home) process() *inbox.Inbox {
	return inbox.New(vault.New(h, &h.keys), &h.log, h, h.limits, time.Now)
}

func call(arguments string) approval.Call {
	return approval.Call{
		Server: server.ID{Agent: "nova", Name: "files"}, Tool: "write_file",
		Effect: policy.Modify, Rule: "ask effect modify", Arguments: rawjson.Value(arguments),
	}
}

// waiter is a call under way.
type waiter struct {
	t      *testing.T
	cancel context.CancelCauseFunc
	cards  chan approval.Card
	done   chan error
}

// start makes a call in a process of its own.
func (h *home) start(c approval.Call) *waiter { return h.startIn(h.process(), c) }

func (h *home) startIn(in *inbox.Inbox, c approval.Call) *waiter {
	ctx, cancel := context.WithCancelCause(h.t.Context())
	w := &waiter{t: h.t, cancel: cancel, cards: make(chan approval.Card, 10), done: make(chan error, 1)}
	go func() {
		_, err := in.Await(ctx, c, func(card approval.Card) { w.cards <- card })
		w.done <- err
	}()
	synctest.Wait()
	return w
}

// abandon opens a card that nobody waits on, as after a "pending" answer.
func (h *home) abandon(c approval.Call) string {
	h.t.Helper()
	w := h.start(c)
	defer synctest.Wait()
	defer w.cancel(nil)
	return w.card().ID
}

func (w *waiter) card() approval.Card {
	w.t.Helper()
	select {
	case card := <-w.cards:
		return card
	case err := <-w.done:
		w.t.Fatalf("the call did not wait, but ended with %v", err)
	case <-time.After(promptly):
		w.t.Fatal("the call has no new card")
	}
	return approval.Card{}
}

func (w *waiter) result() error {
	w.t.Helper()
	select {
	case err := <-w.done:
		return err
	case <-time.After(promptly):
		w.t.Fatal("the call is still waiting")
		return nil
	}
}

func (w *waiter) passes() { w.t.Helper(); must(w.t, w.result()) }

func (w *waiter) refused(words string) { w.t.Helper(); wantError(w.t, w.result(), words) }

func (h *home) decide(id string, d approval.Decision) {
	h.t.Helper()
	_, err := h.person.Decide(h.t.Context(), id, d)
	must(h.t, err)
}

func (h *home) cards() []approval.Card {
	h.t.Helper()
	cards, err := h.person.List(h.t.Context(), "")
	must(h.t, err)
	return cards
}

func (h *home) wantStates(want ...approval.State) {
	h.t.Helper()
	var got []approval.State
	for _, card := range h.cards() {
		got = append(got, card.State)
	}
	equal(h.t, want, got)
}

func (h *home) wantAudit(want ...string) {
	h.t.Helper()
	var got []string
	for _, r := range h.log.Records() {
		got = append(got, strings.TrimSpace(r.Verdict+" "+r.By))
	}
	equal(h.t, want, got)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one with %q", err, words)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}
