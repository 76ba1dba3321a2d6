package signin_test

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeauth"
	"github.com/toolgate/toolgate/ports"
)

func TestAnAddressWorksOnceAndAfterARestart(t *testing.T) {
	w := newHarness(t, quirks{})
	_, callback := w.consent(signin.Request{})
	state, _ := base64.RawURLEncoding.DecodeString(w.asked("/authorize", "state"))
	equal(w, "bytes of state", len(state), 32)
	w.connector = newConnector(w.connector.Vault, w.store, w.log)
	var (
		pasters   sync.WaitGroup
		successes atomic.Int32
	)
	for range 8 {
		pasters.Go(func() {
			if errOf(w.paste(callback)) == nil {
				successes.Add(1)
			}
		})
	}
	pasters.Wait()
	equal(w, "successes", successes.Load(), 1)
	equal(w, "token requests", len(w.Requests("/token")), 1)
	w.fails(errOf(w.paste(callback)), "used already")
	w.ok(w.bridge().call(t.Context(), "echo"))
}

func TestAWrongAddressIsRefusedAndLeavesTheSignInUsable(t *testing.T) {
	w := newHarness(t, quirks{})
	pending, callback := w.consent(signin.Request{})
	for _, change := range [][2]string{{"127.0.0.1:", "localhost:"}, {":18890", ":18891"}, {"/callback", "/callback/"}, {"http:", "https:"}} {
		w.fails(errOf(w.paste(strings.Replace(callback, change[0], change[1], 1))), "must start with "+redirect)
	}
	w.fails(errOf(w.paste(pending.Address)), "must start with")
	w.fails(errOf(w.paste(strings.Replace(callback, "state=", "state=x", 1))), "unknown")
	w.fails(errOf(w.paste(callback+"&code=x")), "more than one code")
	refuse := func(id server.ID) error { return errors.New("not " + id.Key()) }
	w.fails(errOf(w.connector.Complete(t.Context(), secret.New(callback), refuse)), "not nova/docs")
	w.ok(errOf(w.paste(callback)))
}

func TestASignInLastsTenMinutes(t *testing.T) {
	w := newHarness(t, quirks{})
	_, callback := w.consent(signin.Request{})
	w.pass(10 * time.Minute)
	w.ok(errOf(w.paste(callback)))
	pending, callback := w.consent(signin.Request{})
	w.pass(10*time.Minute + time.Second)
	w.fails(errOf(w.paste(callback)), "not completed in time")
	w.fails(errOf(w.connector.Await(t.Context(), pending.Ticket)), "not completed in time")
	equal(w, "failures audited", len(w.details(audit.ConnectFailed)), 1)
}

func TestOldSignInsAreDeleted(t *testing.T) {
	w := newHarness(t, quirks{})
	old, _ := w.consent(signin.Request{})
	w.pass(time.Hour)
	w.consent(signin.Request{})
	w.fails(errOf(w.connector.Await(t.Context(), old.Ticket)), "unknown")
}

func TestAnErrorFromAnotherIssuerIsNotShown(t *testing.T) {
	w := newHarness(t, quirks{Deny: true, Iss: "wrong"})
	_, err := w.connect(signin.Request{})
	w.fails(err, "another issuer")
	equal(w, "the text is shown", strings.Contains(err.Error(), "said no"), false)
}

func TestAwaitLearnsHowASignInEndedElsewhere(t *testing.T) {
	for _, deny := range []bool{false, true} {
		w := newHarness(t, quirks{Deny: deny})
		pending, callback := w.consent(signin.Request{})
		pasted := make(chan error)
		go func() { pasted <- errOf(w.paste(callback)) }()
		outcome, err := w.connector.Await(t.Context(), pending.Ticket)
		if there := <-pasted; deny {
			w.fails(err, there.Error())
			continue
		}
		w.ok(err)
		equal(w, "record", outcome.Record, w.stored())
	}
}

func TestGivingUpTheWaitLeavesTheSignInPending(t *testing.T) {
	w := newHarness(t, quirks{})
	pending, callback := w.consent(signin.Request{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(w, "cancelled", errors.Is(errOf(w.connector.Await(ctx, pending.Ticket)), context.Canceled), true)
	w.ok(errOf(w.paste(callback)))
}

func TestASignInDoesNotBringBackARemovedServer(t *testing.T) {
	w := newHarness(t, quirks{})
	w.connected(signin.Request{})
	_, callback := w.consent(signin.Request{})
	w.ok(w.connector.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Delete(tx, docs.Key()) }))
	w.fails(errOf(w.paste(callback)), "removed")
	equal(w, "stored", w.stored().Name, "")
}

func TestTheDeviceGrantPollsUntilThePersonDecides(t *testing.T) {
	for _, deny := range []bool{false, true} {
		t.Run(map[bool]string{false: "approved", true: "denied"}[deny], func(t *testing.T) {
			t.Parallel()
			w := newHarness(t, quirks{Deny: deny})
			outcome, err := w.begin(signin.Request{OAuth: settings{Device: true}, Redirect: func(string) (string, error) { return "", errors.New("needs no port") }})
			w.ok(err)
			pending := outcome.Pending
			equal(w, "the code is in the address", strings.HasSuffix(pending.Address, "="+pending.UserCode), true)
			// The person decides only once the first poll has been turned away.
			w.Change(func(o *quirks) { o.OnToken = sync.OnceFunc(func() { _, _ = fakeauth.Consent(pending.Address) }) })
			_, err = w.connector.Await(t.Context(), pending.Ticket)
			equal(w, "polls", len(w.Requests("/token")), 2)
			if deny {
				w.fails(err, "access_denied")
				return
			}
			w.ok(err)
			w.ExpireTokens()
			w.ok(w.bridge().call(t.Context(), "echo"))
		})
	}
}

// approvedDevice begins a sign-in by device code, to which the person has said yes.
func (w *harness) approvedDevice() (ticket string) {
	outcome, err := w.begin(with(settings{Device: true}))
	w.ok(err)
	_, _ = fakeauth.Consent(outcome.Pending.Address)
	return outcome.Pending.Ticket
}

func TestADevicesTokensOutliveTheWaiterThatAskedForThem(t *testing.T) {
	t.Parallel()
	w := newHarness(t, quirks{})
	ticket := w.approvedDevice()
	ctx, cancel := context.WithCancel(t.Context())
	w.Change(func(o *quirks) { o.OnToken = cancel })
	_, _ = w.connector.Await(ctx, ticket)
	w.ok(errOf(w.connector.Await(t.Context(), ticket)))
	w.ok(w.bridge().call(t.Context(), "echo"))
}

func TestTwoWaitersSpendADeviceCodeOnce(t *testing.T) {
	t.Parallel()
	w := newHarness(t, quirks{})
	ticket, other := w.approvedDevice(), make(chan error)
	go func() { other <- errOf(w.connector.Await(t.Context(), ticket)) }()
	w.ok(errors.Join(errOf(w.connector.Await(t.Context(), ticket)), <-other))
	equal(w, "polls", len(w.Requests("/token")), 1)
}

// onDemand signs in whenever a request needs it, as a standalone bridge does.
type onDemand struct {
	ports.Credentials
	w  *harness
	id server.ID
}

func (o onDemand) Rejected(ctx context.Context, r ports.TokenRejection) error {
	err := o.Credentials.Rejected(ctx, r)
	if needed, ok := errors.AsType[*signin.RequiredError](err); ok {
		_, err = o.w.connect(signin.Request{ID: o.id, Challenged: &needed.Challenge})
	}
	return err
}

func TestAStandaloneBridgeSignsInAndStepsUpInTheMiddleOfACall(t *testing.T) {
	w := newHarness(t, quirks{ChallengeScope: "read", ToolScopes: map[string]string{"write": "write"}})
	w.connector.Probe = nil
	dialled := server.Record{ID: server.ID{Name: "docs"}, Status: server.Connected, Remote: &server.Remote{URL: secret.New(w.URL())}}
	b := bridge{dialled, onDemand{w.connector.Credentials(dialled), w, dialled.ID}}
	w.ok(b.call(t.Context(), "write"))
	equal(w, "sign-ins", len(w.Requests("/authorize")), 2)
	equal(w, "scope", w.asked("/authorize", "scope"), "write read")

	w.EndGrants()
	w.Change(func(o *quirks) { o.Tenant = "/moved" })
	w.ok(b.call(t.Context(), "write"))
	equal(w, "sign-ins", len(w.Requests("/authorize")), 3)
	w.ok(w.connector.Vault.View(t.Context(), func(tx vault.Tx) error {
		equal(w, "agents' servers", vault.Servers.Keys(tx, ""), nil)
		return nil
	}))
}
