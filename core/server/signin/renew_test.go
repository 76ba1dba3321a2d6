package signin_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeauth"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

func (w *harness) outage(o *fakeauth.Outage) { w.Change(func(q *quirks) { q.Outage = o }) }

func TestATokenIsRenewedSixtySecondsEarlyWithoutMovingUpdated(t *testing.T) {
	w := newHarness(t, quirks{})
	b := w.connected(signin.Request{})
	w.pass(59*time.Minute - time.Second)
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "renewals with 61 s left", w.Refreshes(), 0)
	w.pass(time.Second)
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "renewals with 60 s left", w.Refreshes(), 1)
	equal(w, "updated", w.stored().Updated, b.dialled.Updated)
}

// revisionOnlyStore is a store that may only be asked for its revision.
type revisionOnlyStore struct {
	ports.Store
	sealed bool
}

func (s *revisionOnlyStore) View(ctx context.Context, read func(ports.Tx) error) error {
	if s.sealed {
		return errors.New("the store was opened")
	}
	return s.Store.View(ctx, read)
}

func TestAFreshTokenTakesNoLockStoreOrAllocation(t *testing.T) {
	w := newHarness(t, quirks{})
	store := &revisionOnlyStore{Store: w.store}
	w.connector.Vault, w.connector.Locks = vault.New(store, &memory.Keys{}), nil
	b := w.connected(signin.Request{})
	store.sealed = true
	equal(w, "allocations", testing.AllocsPerRun(100, func() {
		_, err := b.Token(t.Context())
		w.ok(err)
	}), 0)
}

func TestA401EarnsOneRenewalAndOneRetry(t *testing.T) {
	w := newHarness(t, quirks{Lifetime: -1})
	b := w.connected(signin.Request{})
	w.pass(1000 * time.Hour)
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "renewals of a token with no stated end", w.Refreshes(), 0)
	w.ExpireTokens()
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "renewals", w.Refreshes(), 1)

	w.Change(func(o *quirks) { o.Audience = "changed" })
	w.fails(b.call(t.Context(), "echo"), "refused a new token too")
	equal(w, "renewals", w.Refreshes(), 2)
	equal(w, "status", w.stored().Status, server.Connected)
}

func TestAGrantWithoutARefreshTokenLastsUntilTheServerRefusesIt(t *testing.T) {
	w := newHarness(t, quirks{Refresh: "access_type"})
	b := w.connected(signin.Request{})
	equal(w, "end", w.stored().Remote.OAuth.Grant.Expires, w.connector.Now().Add(time.Hour))
	w.pass(2 * time.Hour)
	w.ok(b.call(t.Context(), "echo"))
	w.ExpireTokens()
	w.fails(b.call(t.Context(), "echo"), "an administrator must reconnect")
	equal(w, "status", w.stored().Status, server.NeedsSignIn)
}

func TestADeadGrantIsAnnouncedOnceAndRecoversWithoutARestart(t *testing.T) {
	w := newHarness(t, quirks{})
	b := w.connected(signin.Request{})
	w.EndGrants()
	var callers sync.WaitGroup
	failures := make([]error, 8)
	for i := range failures {
		own := w.bridge()
		callers.Go(func() { failures[i] = own.call(t.Context(), "echo") })
	}
	callers.Wait()
	for _, err := range failures {
		w.fails(err, "an administrator must reconnect it with `toolgate connect docs --agent nova`")
	}
	equal(w, "status", w.stored().Status, server.NeedsSignIn)
	equal(w, "renewals", w.Refreshes(), 1)
	equal(w, "announcements", w.announced.Load(), 1)
	equal(w, "updated", w.stored().Updated, b.dialled.Updated)
	w.connected(signin.Request{})
	w.ok(b.call(t.Context(), "echo"))
}

func TestAToolThatLacksAScopeFailsAloneAndTheNextSignInAddsIt(t *testing.T) {
	w := newHarness(t, quirks{ChallengeScope: "read", ToolScopes: map[string]string{"write": "write"}})
	b := w.connected(signin.Request{})
	w.fails(b.call(t.Context(), "write"), `scope "write"`, "toolgate connect docs")
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "renewals", w.Refreshes(), 0)
	equal(w, "updated", w.stored().Updated, b.dialled.Updated)
	for range 2 {
		w.connected(signin.Request{})
		equal(w, "scope", w.asked("/authorize", "scope"), "read write")
	}
	w.ok(b.call(t.Context(), "write"))
	w.connected(with(settings{Scopes: []string{"read"}}))
	equal(w, "scope once it is named", w.asked("/authorize", "scope"), "read")
}

func TestARenewalThatRejectsTheResourceNamesTheSetting(t *testing.T) {
	w := newHarness(t, quirks{RejectResource: "refresh"})
	b := w.connected(signin.Request{})
	w.pass(time.Hour)
	w.fails(b.call(t.Context(), "echo"), "invalid_target", "--resource omit")
	equal(w, "status", w.stored().Status, server.Connected)
}

func TestARenewalOutlivesItsCaller(t *testing.T) {
	w := newHarness(t, quirks{})
	b := w.connected(signin.Request{})
	ctx, cancel := context.WithCancel(t.Context())
	w.Change(func(o *quirks) {
		o.OnToken = func() {
			cancel()
			time.Sleep(50 * time.Millisecond) // time for a cancellation to cut the answer off
		}
	})
	w.pass(time.Hour)
	_, _ = b.Token(ctx)
	w.ok(w.bridge().call(t.Context(), "echo"))
	equal(w, "renewals", w.Refreshes(), 1)
}

func TestClosingWaitsForATokenThatIsOnItsWayAndSpendsNoOther(t *testing.T) {
	w := newHarness(t, quirks{})
	b, rotated := w.connected(signin.Request{}), make(chan struct{})
	w.Change(func(o *quirks) { o.OnToken = func() { close(rotated); time.Sleep(100 * time.Millisecond) } })
	w.pass(time.Hour)
	go func() { _, _ = b.Token(t.Context()) }()
	<-rotated
	w.connector.Close()
	equal(w, "the old tokens are stored", w.stored().Remote.OAuth.Grant.Same(b.dialled.Remote.OAuth.Grant), false)
	w.pass(time.Hour)
	w.fails(b.call(t.Context(), "echo"), "stopping")
	equal(w, "renewals", w.Refreshes(), 1)
}

func TestARotatedTokenSurvivesAStoreThatFails(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := newHarness(t, quirks{})
		b := w.connected(signin.Request{})
		w.Change(func(o *quirks) { o.OnToken = func() { w.store.Fail(errors.New("disk full")) } })
		w.pass(time.Hour)
		w.fails(b.call(t.Context(), "echo"), "disk full")
		w.store.Fail(nil)
		if old := w.connector; restart {
			old.Close()
			w.connector = newConnector(old.Vault, w.store, w.log)
			w.connector.Now = old.Now
		}
		w.ok(w.bridge().call(t.Context(), "echo"))
		equal(w, "renewals", w.Refreshes(), 1)
	}
}

func TestARenewalDoesNotOverwriteAReconnect(t *testing.T) {
	w := newHarness(t, quirks{})
	b := w.connected(signin.Request{})
	reconnected := w.stored()
	reconnected.Remote.Auth, reconnected.Remote.Token, reconnected.Remote.OAuth = server.AuthBearer, token, server.OAuth{}
	w.Change(func(o *quirks) { o.OnToken = func() { w.put(reconnected) } })
	w.pass(time.Hour)
	got, err := b.Token(t.Context())
	w.ok(err)
	equal(w, "token", got, token)
	equal(w, "record", w.stored(), reconnected)
}

func TestAnOutageDeletesNothingAndIsWaitedOut(t *testing.T) {
	for name, c := range map[string]struct {
		outage fakeauth.Outage
		alerts int
	}{
		"503 page":           {outage: fakeauth.Outage{Status: 503, Body: "<html>down</html>"}},
		"403 page":           {outage: fakeauth.Outage{Status: 403, Body: "<html>not on the VPN</html>"}},
		"429":                {outage: fakeauth.Outage{Status: 429, RetryAfter: "20"}},
		"200 page":           {outage: fakeauth.Outage{Status: 200, Body: "<html>hotel wifi</html>"}},
		"500 with a verdict": {outage: fakeauth.Outage{Status: 500, Body: `{"error":"invalid_grant"}`}},
		"400 of no kind":     {fakeauth.Outage{Status: 400, Body: `{"error_code":"refresh_token_not_found"}`}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHarness(t, quirks{})
			b := w.connected(signin.Request{})
			w.outage(&c.outage)
			w.pass(59 * time.Minute)
			w.ok(b.call(t.Context(), "echo")) // the old token has a minute left
			w.pass(time.Minute)
			for range 300 {
				_, err := w.bridge().Token(t.Context())
				w.fails(err, "the sign-in is kept")
				equal(w, "a page is quoted", strings.Contains(err.Error(), "html"), false)
				w.pass(time.Second)
			}
			if n := w.Refreshes(); n < 10 || n > 20 {
				t.Errorf("%d tries in five minutes, want a backoff that never gives up", n)
			}
			equal(w, "alerts", len(w.details(audit.RenewalFailing)), c.alerts)
			equal(w, "listed as failing", w.stored().Summary().RenewalFailing, c.alerts > 0)
			equal(w, "announcements", w.announced.Load(), 0)
			w.outage(nil)
			w.pass(30 * time.Second)
			w.ok(b.call(t.Context(), "echo"))
		})
	}
}

func TestACallWhoseTokenStillWorksDoesNotWaitLongForAnothersRenewal(t *testing.T) {
	t.Parallel()
	w := newHarness(t, quirks{})
	b, slow := w.connected(signin.Request{}), w.bridge()
	holding, release, done := make(chan struct{}), make(chan struct{}), make(chan error)
	w.Change(func(o *quirks) { o.OnToken = func() { close(holding); <-release } })
	w.pass(59 * time.Minute)
	go func() { done <- slow.call(t.Context(), "echo") }()
	<-holding
	got, err := b.Token(t.Context())
	close(release)
	w.ok(errors.Join(err, <-done))
	equal(w, "token", got, b.dialled.Remote.OAuth.Grant.Access)
}

func TestASlowProviderDoesNotHoldUpACallWhoseTokenStillWorks(t *testing.T) {
	t.Parallel()
	w := newHarness(t, quirks{})
	b, release := w.connected(signin.Request{}), make(chan struct{})
	w.Change(func(o *quirks) { o.OnToken = func() { <-release } })
	w.pass(59 * time.Minute)
	got, err := b.Token(t.Context())
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_, later := b.Token(impatient) // would fail if it waited too
	close(release)
	w.ok(errors.Join(err, later))
	equal(w, "token", got, b.dialled.Remote.OAuth.Grant.Access)
	w.pass(time.Minute)
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "renewals", w.Refreshes(), 1)
}

// lateLocks is held by a peer for longer than a token has left.
type lateLocks struct {
	ports.Locks
	w *harness
}

func (l lateLocks) Lock(ctx context.Context, name string) (func(), error) {
	if _, bounded := ctx.Deadline(); !bounded {
		return l.Locks.Lock(ctx, name)
	}
	l.w.pass(time.Minute)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestACallWhoseTokenEndsWhileItWaitsGoesOnWaiting(t *testing.T) {
	t.Parallel()
	w := newHarness(t, quirks{})
	b := w.connected(signin.Request{})
	w.connector.Locks = lateLocks{w.store, w}
	w.pass(59 * time.Minute)
	got, err := b.Token(t.Context())
	w.ok(err)
	equal(w, "token", got, w.stored().Remote.OAuth.Grant.Access)
	equal(w, "renewals", w.Refreshes(), 1)
}

func TestAnotherProcessesTokenIsUsedOnceTheStoreHasBeenReadOrTimeHasPassed(t *testing.T) {
	w, keys := newHarness(t, quirks{}), &memory.Keys{}
	w.connector.Vault = vault.New(w.store, keys)
	b, other := w.connected(signin.Request{}), vault.New(w.store, keys)
	token := func() string {
		token, err := b.Token(t.Context())
		w.ok(err)
		return token.Reveal()
	}
	for name, notice := range map[string]func(){"read": func() { w.stored() }, "waited": func() { w.pass(5 * time.Millisecond) }} {
		record := w.stored()
		token()
		token()
		record.Remote.OAuth.Grant.Access = secret.New(name)
		w.ok(other.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, docs.Key(), record) }))
		notice()
		equal(w, "token", token(), name)
	}
}
