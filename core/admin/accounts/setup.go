package accounts

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// SetupLifetime is how long the first administrator's code is good for.
const SetupLifetime = 24 * time.Hour

// setupCodes holds when each code expires, under its digest.
var setupCodes = vault.Declare[time.Time]("setup_codes", vault.HomeOwned, vault.KeepCurrent)

// ErrSetupCode refuses a code for the first administrator.
var ErrSetupCode = errors.New("this link is wrong, used or expired: sign in or, if there is no administrator yet, restart `toolgate serve` for a new one")

// HasAdmin reports whether there is an administrator.
func (b *Directory) HasAdmin(ctx context.Context) (has bool, err error) {
	err = b.vault.View(ctx, func(tx vault.Tx) error {
		has, err = hasAdmin(tx, "")
		return err
	})
	return has, err
}

// NewSetupCode returns a code that makes the first administrator, in place of any
// earlier one but another replica's, or no code if there is an administrator.
func (b *Directory) NewSetupCode(ctx context.Context) (code secret.Text, err error) {
	err = b.vault.Update(ctx, func(tx vault.Tx) error {
		if has, err := hasAdmin(tx, ""); has || err != nil {
			return err
		}
		code = mint("")
		return errors.Join(
			deleteWhere(tx, setupCodes, func(expires time.Time) bool { return b.catchUp == nil || lapsed(expires, b.now()) }),
			setupCodes.Put(tx, digest(code), b.now().Add(SetupLifetime)),
		)
	})
	return code, err
}

// CheckSetupCode returns nil if [Directory.CreateFirstAdmin] would take the code.
func (b *Directory) CheckSetupCode(ctx context.Context, code secret.Text) error {
	return b.vault.View(ctx, func(tx vault.Tx) error { return b.checkSetup(tx, code) })
}

func (b *Directory) checkSetup(tx vault.Tx, code secret.Text) error {
	expires, found, err := setupCodes.Get(tx, digest(code))
	if err != nil {
		return err
	}
	has, err := hasAdmin(tx, "")
	if err == nil && (has || !found || lapsed(expires, b.now())) {
		err = ErrSetupCode
	}
	return err
}

// CreateFirstAdmin makes the first administrator and returns their session. A refused
// name or password does not use the code up.
func (b *Directory) CreateFirstAdmin(ctx context.Context, code secret.Text, name string, password secret.Text, peer string) (session secret.Text, err error) {
	if err := b.CheckSetupCode(ctx, code); err != nil {
		return session, err
	}
	a, err := b.newAccount(ctx, name, Admin, secret.Text{})
	if err != nil {
		return session, err
	}
	a.SignIn = ByPassword
	if a.Password, err = b.hash(ctx, password); err != nil {
		return session, err
	}
	err = b.vault.Update(ctx, func(tx vault.Tx) error {
		if err := b.checkSetup(tx, code); err != nil {
			return err
		}
		if err := errors.Join(insert(tx, a), deleteWhere(tx, setupCodes, func(time.Time) bool { return true })); err != nil {
			return err
		}
		if err := b.audit.Append(added(a.Name, a)); err != nil {
			return err
		}
		session, err = b.openSession(tx, a, peer)
		return err
	})
	return session, err
}
