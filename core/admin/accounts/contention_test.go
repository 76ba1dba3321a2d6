package accounts_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// hookedStore lets something happen just after a read.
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
	w := newWorld(t)
	w.add("ada", accounts.Member, none)
	w.holds(w.token(accounts.Token{User: "ada"}), "ada member []")
	w.holds(secret.New("a first session"), "nobody") // each table is read once
	w.store.afterView = func() { t.Error("the store was opened") }
	w.holds(secret.New("tgt_made_up"), "nobody")
	w.holds(secret.New("made_up"), "nobody")
}

func TestAPasswordChangeUnderWayDoesNotUndoAReset(t *testing.T) {
	w := newWorld(t)
	w.add("ada", accounts.Member, wrong)
	w.store.afterView = func() {
		w.store.afterView = nil
		w.is(w.other.SetPassword(t.Context(), "root", "ada", password), nil)
	}
	ada := accounts.Caller{User: accounts.User{Name: "ada"}}
	w.is(w.book.ChangePassword(t.Context(), ada, wrong, secret.New("the thief's choice")), accounts.ErrWrongPassword)
	w.signInAda()
}

func TestOthersMistakesDoNotKeepAUserFromChangingTheirPassword(t *testing.T) {
	w := newWorld(t)
	for i := range 30 {
		other := accounts.Caller{User: accounts.User{Name: fmt.Sprint("user", i/5)}}
		w.is(w.book.ChangePassword(t.Context(), other, wrong, password), accounts.ErrWrongPassword)
	}
	w.add("ada", accounts.Member, wrong)
	w.is(w.book.ChangePassword(t.Context(), accounts.Caller{User: accounts.User{Name: "ada"}}, wrong, password), nil)
}

func TestOthersCredentialsCostAFleetAtMostOneReading(t *testing.T) {
	w := newWorld(t)
	w.add("ada", accounts.Member, password)
	fleet := []secret.Text{w.token(accounts.Token{Agent: "nova"}), w.token(accounts.Token{Agent: "rex"})}
	readings := func() (count int) {
		w.store.afterView = func() { count++ }
		defer func() { w.store.afterView = nil }()
		for _, token := range fleet {
			_, err := w.book.ByToken(t.Context(), token)
			w.is(err, nil)
		}
		return count
	}
	readings()
	w.signInAda()
	if got := readings(); got != 0 {
		t.Errorf("a sign-in cost %d readings", got)
	}
	w.token(accounts.Token{Agent: "vega"})
	if got := readings(); got != 1 {
		t.Errorf("a new token cost %d readings", got)
	}
}
