package accounts_test

import (
	"context"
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
	"github.com/toolgate/toolgate/ports"
)

var (
	password = secret.New("correct horse caf\u00e9")
	wrong    = secret.New("incorrect horse")
	none     secret.Text
)

// fixture has two directories on one store, as a command and a gateway have.
type fixture struct {
	*testing.T
	directory, other *accounts.Directory
	vault            *vault.Vault
	store            hookedStore
	log              memory.AuditLog
	now              time.Time
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
	f.store.Store = memory.NewStore()
	v, now := vault.New(&f.store, &memory.Keys{}), func() time.Time { return f.now }
	f.vault = v
	f.directory, f.other = accounts.New(v, &f.log, now), accounts.New(v, &f.log, now)
	return f
}

func (f *fixture) wantErr(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got %v, want %v", err, want)
	}
}

func (f *fixture) add(name string, role accounts.Role, password secret.Text) {
	f.Helper()
	_, err := f.directory.AddUser(f.Context(), "root", name, role, password)
	f.wantErr(err, nil)
}

func (f *fixture) token(t accounts.Token) secret.Text {
	f.Helper()
	_, value, err := f.directory.CreateToken(f.Context(), t)
	f.wantErr(err, nil)
	return value
}

func (f *fixture) signInAda() secret.Text {
	f.Helper()
	session, err := f.directory.SignIn(f.Context(), "ada", password, "here")
	f.wantErr(err, nil)
	return session
}

// wantHolder checks who a token or a session stands for.
func (f *fixture) wantHolder(credential secret.Text, want string) {
	f.Helper()
	identify := f.directory.BySession
	if strings.HasPrefix(credential.Reveal(), "tgt_") {
		identify = f.directory.ByToken
	}
	got := "nobody"
	if c, err := identify(f.Context(), credential); !errors.Is(err, accounts.ErrUnauthenticated) {
		got = fmt.Sprint(c.Name, c.Agent, " ", c.Role, c.Approves)
	}
	if got != want {
		f.Errorf("it stands for %s, want %s", got, want)
	}
}

func TestAChangeInAnotherProcessHoldsAtOnce(t *testing.T) {
	f := newFixture(t)
	f.add("root", accounts.Admin, password)
	f.add("ada", accounts.Admin, password)
	held := []secret.Text{f.signInAda(), f.token(accounts.Token{User: "ada"})}
	all := func(want string) {
		t.Helper()
		f.wantHolder(held[0], want)
		f.wantHolder(held[1], want)
	}
	all("ada admin []")
	f.wantErr(f.other.SetRole(t.Context(), "root", "Ada", accounts.Member), nil)
	f.wantErr(f.other.SetApprovers(t.Context(), "root", "nova", []string{"ADA"}), nil)
	all("ada member [nova]")
	f.wantErr(f.other.RemoveUser(t.Context(), "root", "ada"), nil)
	all("nobody")
	f.add("ada", accounts.Admin, none)
	all("nobody")
}

func TestTwoAdministratorsCannotRemoveEachOther(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Admin, none)
	f.add("bob", accounts.Admin, none)
	var removal, demotion error
	var both sync.WaitGroup
	both.Go(func() { removal = f.directory.RemoveUser(t.Context(), "ada", "bob") })
	both.Go(func() { demotion = f.other.SetRole(t.Context(), "bob", "ada", accounts.Manager) })
	both.Wait()
	if (removal == nil) == (demotion == nil) {
		t.Errorf("exactly one must fail: %v, %v", removal, demotion)
	}
	f.wantErr(errors.Join(removal, demotion), accounts.ErrLastAdmin)
}

func TestAnAgentsTokenHasNoRoleAndEndsWithIt(t *testing.T) {
	f := newFixture(t)
	f.add("nova", accounts.Member, none)
	f.wantErr(f.directory.SetApprovers(t.Context(), "root", "nova", []string{"nova"}), nil)
	agents, users := f.token(accounts.Token{Agent: "nova"}), f.token(accounts.Token{User: "nova"})
	f.wantHolder(agents, "nova none []")
	f.wantErr(f.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) }), nil)
	f.wantHolder(agents, "nobody")
	f.wantHolder(users, "nova member []")
}

func TestCredentialsLastExactlyTheirTime(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Member, password)
	session, token := f.signInAda(), f.token(accounts.Token{User: "ada", Expires: f.now.Add(accounts.SessionLifetime)})
	_, err := f.directory.ByToken(t.Context(), session)
	f.wantErr(err, accounts.ErrUnauthenticated)
	f.now = f.now.Add(accounts.SessionLifetime - 1)
	f.wantHolder(session, "ada member []")
	f.wantHolder(token, "ada member []")
	f.now = f.now.Add(1)
	f.wantHolder(session, "nobody")
	f.wantHolder(token, "nobody")
}

func TestRevokingTakesAWholeIDOrTheTokenItself(t *testing.T) {
	f := newFixture(t)
	made, value, err := f.directory.CreateToken(t.Context(), accounts.Token{Agent: "nova"})
	f.wantErr(err, nil)
	for _, id := range []string{"", made.ID[:11], "tgt_", value.Reveal()[:20]} {
		if _, err := f.other.RevokeToken(t.Context(), "root", id); err == nil || strings.Contains(err.Error(), "tgt_") {
			t.Errorf("revoking %q: %v", id, err)
		}
	}
	f.wantHolder(value, "nova none []")
	second, itself, err := f.directory.CreateToken(t.Context(), accounts.Token{Agent: "nova"})
	f.wantErr(err, nil)
	for given, want := range map[string]string{made.ID: made.ID, " " + itself.Reveal() + "\r\n": second.ID} {
		if id, err := f.other.RevokeToken(t.Context(), "root", given); err != nil || id != want {
			t.Errorf("revoked %q, want %q: %v", id, want, err)
		}
	}
	f.wantHolder(value, "nobody")
	f.wantHolder(itself, "nobody")
}

func TestANewPasswordEndsTheOtherSessions(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Member, password)
	mine, stolen := f.signInAda(), f.signInAda()
	caller, _ := f.directory.BySession(t.Context(), mine)
	f.wantErr(f.directory.ChangePassword(t.Context(), caller, wrong, wrong), accounts.ErrWrongPassword)
	f.wantErr(f.directory.ChangePassword(t.Context(), caller, password, wrong), nil)
	f.wantHolder(mine, "ada member []")
	f.wantHolder(stolen, "nobody")
	f.wantErr(f.other.SetPassword(t.Context(), "root", "ada", password), nil)
	f.wantHolder(mine, "nobody")
}

func TestSignInNormalizesWhatIsTypedAndRefusesAWrongPassword(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Member, password)
	f.add("robot", accounts.Member, none)
	_, err := f.directory.SignIn(t.Context(), "Ada ", secret.New("correct horse cafe\u0301 "), "here")
	f.wantErr(err, nil)
	for name, guess := range map[string]secret.Text{"ada": wrong, "robot": none, "hunter2hunter2": password, "": none} {
		_, err := f.directory.SignIn(t.Context(), name, guess, "here")
		f.wantErr(err, accounts.ErrWrongPassword)
	}
	if log := fmt.Sprint(f.log.Records()); strings.Contains(log, "hunter2") || !strings.Contains(log, "user_sign_in_refused") {
		t.Errorf("the audit log: %s", log)
	}
}

func TestGuessesInParallelAreThrottledWithoutLockingTheUserOut(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Member, password)
	var mu sync.Mutex
	var guessers sync.WaitGroup
	throttled := map[bool]int{}
	for range 12 {
		guessers.Go(func() {
			_, err := f.directory.SignIn(t.Context(), "ada", wrong, "there")
			mu.Lock()
			defer mu.Unlock()
			throttled[errors.Is(err, accounts.ErrThrottled)]++
		})
	}
	guessers.Wait()
	if diff := cmp.Diff(map[bool]int{false: 5, true: 7}, throttled); diff != "" {
		t.Errorf("throttled (-want +got):\n%s", diff)
	}
	f.signInAda()
	f.now = f.now.Add(15*time.Minute - 1)
	_, err := f.directory.SignIn(t.Context(), "ada", password, "there")
	f.wantErr(err, accounts.ErrThrottled)
	f.now = f.now.Add(1)
	_, err = f.directory.SignIn(t.Context(), "ada", password, "there")
	f.wantErr(err, nil)
}

func TestNewUsersAreChecked(t *testing.T) {
	f := newFixture(t)
	for _, tt := range []struct {
		name     string
		role     accounts.Role
		password int
		field    string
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
		_, err := f.directory.AddUser(t.Context(), "root", tt.name, tt.role, secret.New(strings.Repeat("\u00e9", tt.password)))
		if problem.FieldOf(err) != tt.field || (err == nil) != (tt.field == "") {
			t.Errorf("%+v: %v", tt, err)
		}
	}
}

func TestNothingChangesUnlessItIsAudited(t *testing.T) {
	f := newFixture(t)
	full := errors.New("the disk is full")
	f.log.Fail(full)
	_, err := f.directory.AddUser(t.Context(), "root", "ada", accounts.Admin, none)
	f.wantErr(err, full)
	if users, _ := f.directory.Users(t.Context()); len(users) > 0 {
		t.Errorf("stored %v", users)
	}
}

func TestTheSetupCodeWorksOnceAndOnlyWithoutAnAdministrator(t *testing.T) {
	f := newFixture(t)
	replaced, _ := f.directory.NewSetupCode(t.Context())
	lapsed, _ := f.directory.NewSetupCode(t.Context())
	f.wantErr(f.directory.CheckSetupCode(t.Context(), replaced), accounts.ErrSetupCode)
	f.now = f.now.Add(accounts.SetupLifetime - 1)
	f.wantErr(f.directory.CheckSetupCode(t.Context(), lapsed), nil)
	f.now = f.now.Add(1)
	f.wantErr(f.directory.CheckSetupCode(t.Context(), lapsed), accounts.ErrSetupCode)

	code, _ := f.directory.NewSetupCode(t.Context())
	if _, err := f.directory.CreateFirstAdmin(t.Context(), code, "ada", none, "here"); problem.FieldOf(err) != "password" {
		t.Errorf("without a password: %v", err)
	}
	session, err := f.directory.CreateFirstAdmin(t.Context(), code, "ada", password, "here")
	f.wantErr(err, nil)
	f.wantHolder(session, "ada admin []")
	_, err = f.directory.CreateFirstAdmin(t.Context(), code, "eve", password, "here")
	f.wantErr(err, accounts.ErrSetupCode)
	if again, err := f.directory.NewSetupCode(t.Context()); err != nil || !again.IsZero() {
		t.Errorf("another code was offered: %v", err)
	}
}

// hookedStore calls a function after each read.
type hookedStore struct {
	ports.Store
	afterView func()
}

func (s *hookedStore) View(ctx context.Context, read func(ports.Tx) error) error {
	if s.afterView != nil {
		defer s.afterView()
	}
	return s.Store.View(ctx, read)
}

func TestMadeUpCredentialsDoNotOpenTheStore(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Member, none)
	f.wantHolder(f.token(accounts.Token{User: "ada"}), "ada member []")
	f.wantHolder(secret.New("a first session"), "nobody") // Each table is read once.
	f.store.afterView = func() { t.Error("the store was opened") }
	f.wantHolder(secret.New("tgt_made_up"), "nobody")
	f.wantHolder(secret.New("made_up"), "nobody")
}

func TestAPasswordChangeUnderWayDoesNotUndoAReset(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Member, wrong)
	f.store.afterView = func() {
		f.store.afterView = nil
		f.wantErr(f.other.SetPassword(t.Context(), "root", "ada", password), nil)
	}
	ada := accounts.Caller{User: accounts.User{Name: "ada"}}
	f.wantErr(f.directory.ChangePassword(t.Context(), ada, wrong, secret.New("the thief's choice")), accounts.ErrWrongPassword)
	f.signInAda()
}

func TestOthersMistakesDoNotKeepAUserFromChangingTheirPassword(t *testing.T) {
	f := newFixture(t)
	for i := range 30 {
		other := accounts.Caller{User: accounts.User{Name: fmt.Sprint("user", i/5)}}
		f.wantErr(f.directory.ChangePassword(t.Context(), other, wrong, password), accounts.ErrWrongPassword)
	}
	f.add("ada", accounts.Member, wrong)
	f.wantErr(f.directory.ChangePassword(t.Context(), accounts.Caller{User: accounts.User{Name: "ada"}}, wrong, password), nil)
}

func TestOtherCredentialsCostKnownAgentsAtMostOneRead(t *testing.T) {
	f := newFixture(t)
	f.add("ada", accounts.Member, password)
	fleet := []secret.Text{f.token(accounts.Token{Agent: "nova"}), f.token(accounts.Token{Agent: "rex"})}
	readings := func() (count int) {
		f.store.afterView = func() { count++ }
		defer func() { f.store.afterView = nil }()
		for _, token := range fleet {
			_, err := f.directory.ByToken(t.Context(), token)
			f.wantErr(err, nil)
		}
		return count
	}
	readings()
	f.signInAda()
	if got := readings(); got != 0 {
		t.Errorf("a sign-in cost %d readings", got)
	}
	f.token(accounts.Token{Agent: "vega"})
	if got := readings(); got != 1 {
		t.Errorf("a new token cost %d readings", got)
	}
}

func TestALabelHas200BytesAtMost(t *testing.T) {
	f := newFixture(t)
	for size, field := range map[int]bool{200: false, 201: true} {
		_, _, err := f.directory.CreateToken(t.Context(), accounts.Token{Agent: "nova", Label: strings.Repeat("x", size)})
		if (problem.FieldOf(err) == "label") != field {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestTheLastAdministratorWhoCanSignInStays(t *testing.T) {
	const provider = "https://id.test"
	for other, tt := range map[string]struct {
		issuer   string
		groups   []string // at each of her sign-ins
		password secret.Text
		want     error
	}{
		"has only tokens":               {want: accounts.ErrLastAdmin},
		"has a password":                {password: password},
		"uses the provider":             {issuer: provider, groups: []string{"ops"}},
		"uses a former provider":        {issuer: "https://new.test", groups: []string{"ops"}, want: accounts.ErrLastAdmin},
		"uses a provider, but none is":  {groups: []string{"ops"}, want: accounts.ErrLastAdmin},
		"is refused by the provider":    {issuer: provider, groups: []string{"ops", "gone"}, want: accounts.ErrLastAdmin},
		"is taken back by the provider": {issuer: provider, groups: []string{"ops", "gone", "ops"}},
	} {
		t.Run("the other "+other, func(t *testing.T) {
			f := newFixture(t)
			f.directory.Issuer = tt.issuer
			f.add("root", accounts.Admin, password)
			for _, group := range tt.groups {
				_, _ = f.signInSSO("groups", `"groups":"`+group+`"`) // Some are refused.
			}
			if tt.groups == nil {
				f.add("ada", accounts.Admin, tt.password)
			}
			f.wantErr(f.directory.SetRole(t.Context(), "root", "root", accounts.Manager), tt.want)
			f.wantErr(f.directory.SetRole(t.Context(), "root", "root", accounts.Admin), nil)
			f.wantErr(f.directory.RemoveUser(t.Context(), "root", "root"), tt.want)
		})
	}
}

func TestANewPasswordUnlocksItsUserInEveryProcessAndNobodyElse(t *testing.T) {
	f := newFixture(t)
	replicas, next := twoReplicas(&f.now), secret.New("another few words")
	for _, pair := range [][2]*accounts.Directory{{f.directory, f.other}, replicas} {
		gateway, elsewhere := pair[0], pair[1]
		try := func(name string, password secret.Text, want error) {
			t.Helper()
			_, err := gateway.SignIn(t.Context(), name, password, "office")
			f.wantErr(err, want)
		}
		_, err := gateway.AddUser(t.Context(), "root", "ada", accounts.Member, password)
		f.wantErr(err, nil)
		for i := range 30 { // This reaches the limits of both her name and her address.
			try([]string{"ada", "b", "c", "d", "e", "f"}[i/5], wrong, accounts.ErrWrongPassword)
		}
		try("ada", password, accounts.ErrThrottled)

		f.wantErr(elsewhere.SetPassword(t.Context(), "root", "ada", next), nil)
		try("ada", next, nil)
		try("bob", wrong, accounts.ErrThrottled)
		for range 5 {
			try("ada", password, accounts.ErrWrongPassword)
		}
		try("ada", next, accounts.ErrThrottled)
	}
}

func TestATokenIsListedAsExpiredOnceItStopsWorking(t *testing.T) {
	f := newFixture(t)
	token := f.token(accounts.Token{Agent: "nova", Expires: f.now.Add(2 * time.Hour)})
	for _, holder := range []string{"nova none []", "nobody"} {
		f.now = f.now.Add(time.Hour)
		f.wantHolder(token, holder)
		if list, err := f.directory.Tokens(t.Context()); err != nil || list[0].Expired != (holder == "nobody") {
			t.Errorf("it stands for %s, and is listed as %+v, %v", holder, list, err)
		}
	}
}
