package accounts

import (
	"context"
	"errors"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// ErrResent refuses a form that has been acted on before.
var ErrResent = problem.New(problem.Conflict, "this form was sent before, so nothing was done a second time")

// sentForms has a row for each form that was acted on, under the key CREDENTIAL/FORM, which are both digests.
var sentForms = vault.Declare[bool]("sent_forms", vault.HomeOwned, vault.Discard)

// ClaimForm records that a caller's form is about to be acted on, and returns [ErrResent]
// if any gateway of the home has recorded that before. Form is all that was sent.
// The record lasts as long as the session or token, without which the form is refused anyway.
func (d *Directory) ClaimForm(ctx context.Context, c Caller, form secret.Text) error {
	return d.vault.Update(ctx, func(tx vault.Tx) error {
		if err := checkUnclaimed(tx, c, form); err != nil {
			return err
		}
		return sentForms.Put(tx, formKey(c, form), true)
	})
}

// CheckForm returns [ErrResent] if [Directory.ClaimForm] would, and records nothing.
func (d *Directory) CheckForm(ctx context.Context, c Caller, form secret.Text) error {
	return d.vault.View(ctx, func(tx vault.Tx) error { return checkUnclaimed(tx, c, form) })
}

func formKey(c Caller, form secret.Text) string { return c.credential + "/" + digest(form) }

func checkUnclaimed(tx vault.Tx, c Caller, form secret.Text) error {
	if sentForms.Has(tx, formKey(c, form)) {
		return ErrResent
	}
	return nil
}

// forgetForms deletes the records of the sessions and tokens that are gone.
func forgetForms(tx vault.Tx) (err error) {
	for _, key := range sentForms.Keys(tx, "") {
		if credential, _, _ := strings.Cut(key, "/"); !sessions.Has(tx, credential) && !tokens.Has(tx, credential) {
			err = errors.Join(err, sentForms.Delete(tx, key))
		}
	}
	return err
}
