package accounts_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

var (
	password = secret.New("correct horse caf\u00e9")
	wrong    = secret.New("incorrect horse")
	none     secret.Text
)

// world has two books on one store, as a command and a gateway have.
type world struct {
	*testing.T
	book, other *accounts.Directory
	vault       *vault.Vault
	store       hookedStore
	log         memory.AuditLog
	now         time.Time
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.store.Store = memory.NewStore()
	v, now := vault.New(&w.store, &memory.Keys{}), func() time.Time { return w.now }
	w.vault = v
	w.book, w.other = accounts.New(v, &w.log, now), accounts.New(v, &w.log, now)
	return w
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got %v, want %v", err, want)
	}
}

func (w *world) add(name string, role accounts.Role, password secret.Text) {
	w.Helper()
	_, err := w.book.AddUser(w.Context(), "root", name, role, password)
	w.is(err, nil)
}

func (w *world) token(t accounts.Token) secret.Text {
	w.Helper()
	_, value, err := w.book.CreateToken(w.Context(), t)
	w.is(err, nil)
	return value
}

func (w *world) signInAda() secret.Text {
	w.Helper()
	session, err := w.book.SignIn(w.Context(), "ada", password, "here")
	w.is(err, nil)
	return session
}

// holds checks who a token or a session stands for.
func (w *world) holds(credential secret.Text, want string) {
	w.Helper()
	identify := w.book.BySession
	if strings.HasPrefix(credential.Reveal(), "tgt_") {
		identify = w.book.ByToken
	}
	got := "nobody"
	if c, err := identify(w.Context(), credential); !errors.Is(err, accounts.ErrUnauthenticated) {
		got = fmt.Sprint(c.Name, c.Agent, " ", c.Role, c.Approves)
	}
	if got != want {
		w.Errorf("it stands for %s, want %s", got, want)
	}
}

func TestAChangeInAnotherProcessHoldsAtOnce(t *testing.T) {
	w := newWorld(t)
	w.add("root", accounts.Admin, none)
	w.add("ada", accounts.Admin, password)
	held := []secret.Text{w.signInAda(), w.token(accounts.Token{User: "ada"})}
	all := func(want string) {
		t.Helper()
		w.holds(held[0], want)
		w.holds(held[1], want)
	}
	all("ada admin []")
	w.is(w.other.SetRole(t.Context(), "root", "Ada", accounts.Member), nil)
	w.is(w.other.SetApprovers(t.Context(), "root", "nova", []string{"ADA"}), nil)
	all("ada member [nova]")
	w.is(w.other.RemoveUser(t.Context(), "root", "ada"), nil)
	all("nobody")
	w.add("ada", accounts.Admin, none)
	all("nobody")
}

func TestTwoAdministratorsCannotRemoveEachOther(t *testing.T) {
	w := newWorld(t)
	w.add("ada", accounts.Admin, none)
	w.add("bob", accounts.Admin, none)
	var removal, demotion error
	var both sync.WaitGroup
	both.Go(func() { removal = w.book.RemoveUser(t.Context(), "ada", "bob") })
	both.Go(func() { demotion = w.other.SetRole(t.Context(), "bob", "ada", accounts.Manager) })
	both.Wait()
	if (removal == nil) == (demotion == nil) {
		t.Errorf("exactly one must fail: %v, %v", removal, demotion)
	}
	w.is(errors.Join(removal, demotion), accounts.ErrLastAdmin)
}

func TestAnAgentsTokenHasNoRoleAndEndsWithIt(t *testing.T) {
	w := newWorld(t)
	w.add("nova", accounts.Member, none)
	w.is(w.book.SetApprovers(t.Context(), "root", "nova", []string{"nova"}), nil)
	agents, users := w.token(accounts.Token{Agent: "nova"}), w.token(accounts.Token{User: "nova"})
	w.holds(agents, "nova none []")
	w.is(w.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) }), nil)
	w.holds(agents, "nobody")
	w.holds(users, "nova member []")
}

func TestCredentialsLastExactlyTheirTime(t *testing.T) {
	w := newWorld(t)
	w.add("ada", accounts.Member, password)
	session, token := w.signInAda(), w.token(accounts.Token{User: "ada", Expires: w.now.Add(accounts.SessionLifetime)})
	_, err := w.book.ByToken(t.Context(), session)
	w.is(err, accounts.ErrUnauthenticated)
	w.now = w.now.Add(accounts.SessionLifetime - 1)
	w.holds(session, "ada member []")
	w.holds(token, "ada member []")
	w.now = w.now.Add(1)
	w.holds(session, "nobody")
	w.holds(token, "nobody")
}

func TestRevokingTakesAWholeIDOrTheTokenItself(t *testing.T) {
	w := newWorld(t)
	made, value, err := w.book.CreateToken(t.Context(), accounts.Token{Agent: "nova"})
	w.is(err, nil)
	for _, id := range []string{"", made.ID[:11], "tgt_", value.Reveal()[:20]} {
		if _, err := w.other.RevokeToken(t.Context(), "root", id); err == nil || strings.Contains(err.Error(), "tgt_") {
			t.Errorf("revoking %q: %v", id, err)
		}
	}
	w.holds(value, "nova none []")
	second, itself, err := w.book.CreateToken(t.Context(), accounts.Token{Agent: "nova"})
	w.is(err, nil)
	for given, want := range map[string]string{made.ID: made.ID, " " + itself.Reveal() + "\r\n": second.ID} {
		if id, err := w.other.RevokeToken(t.Context(), "root", given); err != nil || id != want {
			t.Errorf("revoked %q, want %q: %v", id, want, err)
		}
	}
	w.holds(value, "nobody")
	w.holds(itself, "nobody")
}

func TestANewPasswordEndsTheOtherSessions(t *testing.T) {
	w := newWorld(t)
	w.add("ada", accounts.Member, password)
	mine, stolen := w.signInAda(), w.signInAda()
	caller, _ := w.book.BySession(t.Context(), mine)
	w.is(w.book.ChangePassword(t.Context(), caller, wrong, wrong), accounts.ErrWrongPassword)
	w.is(w.book.ChangePassword(t.Context(), caller, password, wrong), nil)
	w.holds(mine, "ada member []")
	w.holds(stolen, "nobody")
	w.is(w.other.SetPassword(t.Context(), "root", "ada", password), nil)
	w.holds(mine, "nobody")
}

func TestSigningInForgivesAKeyboardButNotAGuess(t *testing.T) {
	w := newWorld(t)
	w.add("ada", accounts.Member, password)
	w.add("robot", accounts.Member, none)
	_, err := w.book.SignIn(t.Context(), "Ada ", secret.New("correct horse cafe\u0301 "), "here")
	w.is(err, nil)
	for name, guess := range map[string]secret.Text{"ada": wrong, "robot": none, "hunter2hunter2": password, "": none} {
		_, err := w.book.SignIn(t.Context(), name, guess, "here")
		w.is(err, accounts.ErrWrongPassword)
	}
	if log := fmt.Sprint(w.log.Records()); strings.Contains(log, "hunter2") || !strings.Contains(log, "user_sign_in_refused") {
		t.Errorf("the audit log: %s", log)
	}
}

func TestGuessesInParallelAreThrottledWithoutLockingTheUserOut(t *testing.T) {
	w := newWorld(t)
	w.add("ada", accounts.Member, password)
	var mu sync.Mutex
	var guessers sync.WaitGroup
	throttled := map[bool]int{}
	for range 12 {
		guessers.Go(func() {
			_, err := w.book.SignIn(t.Context(), "ada", wrong, "there")
			mu.Lock()
			defer mu.Unlock()
			throttled[errors.Is(err, accounts.ErrThrottled)]++
		})
	}
	guessers.Wait()
	if diff := cmp.Diff(map[bool]int{false: 5, true: 7}, throttled); diff != "" {
		t.Errorf("throttled (-want +got):\n%s", diff)
	}
	w.signInAda()
	w.now = w.now.Add(15*time.Minute - 1)
	_, err := w.book.SignIn(t.Context(), "ada", password, "there")
	w.is(err, accounts.ErrThrottled)
	w.now = w.now.Add(1)
	_, err = w.book.SignIn(t.Context(), "ada", password, "there")
	w.is(err, nil)
}

func TestNewUsersAreChecked(t *testing.T) {
	w := newWorld(t)
	for _, tt := range []struct {
		name     string
		role     accounts.Role
		password int
		blamed   string
	}{
		{"ada@example.com", accounts.Admin, accounts.MinPassword, ""},
		{strings.Repeat("b", 128), accounts.Member, accounts.MaxPassword, ""},
		{"ADA@example.com", accounts.Member, 0, "name"},
		{strings.Repeat("b", 129), accounts.Member, 0, "name"},
		{"\u0430da", accounts.Member, 0, "name"},
		{"cy", 0, 0, "role"},
		{"cy", accounts.Member, accounts.MinPassword - 1, "password"},
		{"cy", accounts.Member, accounts.MaxPassword + 1, "password"},
	} {
		_, err := w.book.AddUser(t.Context(), "root", tt.name, tt.role, secret.New(strings.Repeat("\u00e9", tt.password)))
		if problem.FieldOf(err) != tt.blamed || (err == nil) != (tt.blamed == "") {
			t.Errorf("%+v: %v", tt, err)
		}
	}
}

func TestNothingChangesUnlessItIsAudited(t *testing.T) {
	w := newWorld(t)
	full := errors.New("the disk is full")
	w.log.Fail(full)
	_, err := w.book.AddUser(t.Context(), "root", "ada", accounts.Admin, none)
	w.is(err, full)
	if users, _ := w.book.Users(t.Context()); len(users) > 0 {
		t.Errorf("stored %v", users)
	}
}

func TestTheSetupCodeWorksOnceAndOnlyWithoutAnAdministrator(t *testing.T) {
	w := newWorld(t)
	replaced, _ := w.book.NewSetupCode(t.Context())
	lapsed, _ := w.book.NewSetupCode(t.Context())
	w.is(w.book.CheckSetupCode(t.Context(), replaced), accounts.ErrSetupCode)
	w.now = w.now.Add(accounts.SetupLifetime - 1)
	w.is(w.book.CheckSetupCode(t.Context(), lapsed), nil)
	w.now = w.now.Add(1)
	w.is(w.book.CheckSetupCode(t.Context(), lapsed), accounts.ErrSetupCode)

	code, _ := w.book.NewSetupCode(t.Context())
	if _, err := w.book.CreateFirstAdmin(t.Context(), code, "ada", none, "here"); problem.FieldOf(err) != "password" {
		t.Errorf("without a password: %v", err)
	}
	session, err := w.book.CreateFirstAdmin(t.Context(), code, "ada", password, "here")
	w.is(err, nil)
	w.holds(session, "ada admin []")
	_, err = w.book.CreateFirstAdmin(t.Context(), code, "eve", password, "here")
	w.is(err, accounts.ErrSetupCode)
	if again, err := w.book.NewSetupCode(t.Context()); err != nil || !again.IsZero() {
		t.Errorf("another code was offered: %v", err)
	}
}
