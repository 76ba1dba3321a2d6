package accounts_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestAFormIsRememberedAsLongAsItsSession(t *testing.T) {
	f, ctx, form := newFixture(t), t.Context(), secret.New("once=1")
	f.add("ada", accounts.Admin, password)
	signIn := func() accounts.Caller {
		session, err := f.directory.SignIn(ctx, "ada", password, "")
		f.wantErr(err, nil)
		caller, err := f.directory.BySession(ctx, session)
		f.wantErr(err, nil)
		return caller
	}
	first := signIn()
	f.wantErr(f.directory.CheckForm(ctx, first, form), nil)
	f.wantErr(f.directory.ClaimForm(ctx, first, form), nil)
	signIn()
	f.wantErr(f.other.ClaimForm(ctx, first, form), accounts.ErrResent)

	f.now = f.now.Add(accounts.SessionLifetime)
	signIn()
	f.wantErr(f.other.CheckForm(ctx, first, form), nil)
}
