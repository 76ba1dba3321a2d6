package signin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

const pendingLifetime = 10 * time.Minute

var (
	errUnknown = errors.New("this sign-in is unknown here or has expired: run `toolgate connect` again, in the same home")
	errExpired = errors.New("the sign-in was not completed in time: run `toolgate connect` again")
	errUsed    = errors.New("this sign-in's answer has been used already: `toolgate list` shows how it went")
)

// Pending is a sign-in that waits for a person.
type Pending struct {
	// Ticket names it to [Connector.Await]. It cannot complete the sign-in.
	Ticket string
	// Address is for the person to open. It holds the resource, which is often the server's URL.
	Address string
	// Either the browser comes back to Redirect, or UserCode is typed at the address.
	Redirect, UserCode string
	Expires            time.Time
}

// pendings are kept under their ticket, since keys are stored in the clear.
var pendings = vault.Declare[pending]("pending_sign_ins", vault.OwnerInValue(func(p pending) vault.Owner {
	return vault.Owner{Agent: p.ID.Agent, Server: p.ID.Name}
}), vault.KeepCurrent)

// pending outlives its use, without the secrets, to tell those who wait how it ended.
type pending struct {
	ID      server.ID     `json:"id"`
	Expires time.Time     `json:"expires"`
	SignIn  *sealedSignIn `json:"sign_in,omitzero"` // nil once used
	Ended   bool          `json:"ended,omitzero"`
	Failure string        `json:"failure,omitzero"`
	Remarks Notes         `json:"remarks,omitzero"`
}

type sealedSignIn struct {
	Draft   draft                       `json:"draft"`
	Terms   oauth.GrantParams           `json:"terms"`
	Attempt *oauth.AuthorizationRequest `json:"attempt,omitzero"`
	Device  *oauth.DeviceAuthorization  `json:"device,omitzero"`
}

func ticketOf(state secret.Text) string {
	sum := sha256.Sum256([]byte(state.Reveal()))
	return hex.EncodeToString(sum[:])
}

func (k *Connector) hold(ctx context.Context, shown Pending, s *sealedSignIn) (Result, error) {
	err := k.Vault.Update(ctx, func(tx vault.Tx) error {
		if err := k.sweep(tx, server.ID{}); err != nil {
			return err
		}
		return pendings.Put(tx, shown.Ticket, pending{ID: s.Draft.Record.ID, Expires: shown.Expires, SignIn: s})
	})
	if err != nil {
		return Result{}, err
	}
	return Result{Pending: &shown}, nil
}

// sweep deletes the sign-ins that are past their time, and all of one server.
func (k *Connector) sweep(tx vault.Tx, of server.ID) error {
	return dropPending(tx, func(p pending) bool { return p.ID == of || k.Now().After(p.Expires.Add(completionTime)) })
}

// Forget ends the pending sign-ins of a server, or of a whole agent if id.Name is empty.
func Forget(tx vault.Tx, id server.ID) error {
	return dropPending(tx, func(p pending) bool { return p.ID.Agent == id.Agent && (id.Name == "" || p.ID.Name == id.Name) })
}

func dropPending(tx vault.Tx, doomed func(pending) bool) error {
	for _, ticket := range pendings.Keys(tx, "") {
		if p, _, damaged := pendings.Get(tx, ticket); damaged != nil || doomed(p) {
			if err := pendings.Delete(tx, ticket); err != nil {
				return err
			}
		}
	}
	return nil
}

// Complete finishes the sign-in that a callback address answers, whether a
// browser brought it or a person pasted it. If accept is set, it is told whose
// sign-in that is and may refuse. Until it has agreed nothing is spoilt, and
// from then on the address is used up.
func (k *Connector) Complete(ctx context.Context, address secret.Text, accept func(server.ID) error) (Result, error) {
	callback, err := oauth.ParseCallback(address)
	if err != nil {
		return Result{}, err
	}
	var p pending
	ticket := ticketOf(callback.State)
	err = k.Vault.View(ctx, func(tx vault.Tx) error {
		p, err = k.unanswered(tx, ticket)
		return err
	})
	if err == nil {
		err = p.SignIn.Attempt.CheckRedirect(callback)
	}
	if err == nil && accept != nil {
		err = accept(p.ID)
	}
	if err == nil {
		err = k.Vault.Update(ctx, func(tx vault.Tx) error { return k.useUp(tx, ticket) })
	}
	if err != nil {
		return Result{}, err
	}
	outcome, err := k.answer(ctx, p.SignIn, callback)
	return outcome, k.end(ctx, ticket, p.SignIn, err)
}

// unanswered returns a sign-in that still waits for its browser.
func (k *Connector) unanswered(tx vault.Tx, ticket string) (pending, error) {
	p, err := pendingOf(tx, ticket)
	switch {
	case err != nil:
		return p, err
	case p.SignIn != nil && p.SignIn.Attempt == nil:
		return p, errUnknown
	case k.Now().After(p.Expires):
		return p, errExpired
	case p.SignIn == nil:
		return p, errUsed
	}
	return p, nil
}

func (k *Connector) useUp(tx vault.Tx, ticket string) error {
	p, err := k.unanswered(tx, ticket)
	if err != nil {
		return err
	}
	p.SignIn = nil
	return pendings.Put(tx, ticket, p)
}

func (k *Connector) answer(ctx context.Context, s *sealedSignIn, callback oauth.Callback) (Result, error) {
	proof, err := s.Attempt.Redeem(callback, s.Draft.Record.Remote.ScrubbedTexts())
	if err != nil {
		return Result{}, step("ask for consent", err)
	}
	if err := k.Vault.View(ctx, s.Draft.checkCurrent); err != nil {
		return Result{}, err
	}
	return k.redeem(ctx, &s.Draft, s.Terms, proof)
}

// end leaves word of how a sign-in went, and returns its failure.
func (k *Connector) end(ctx context.Context, ticket string, s *sealedSignIn, failure error) error {
	err := k.Vault.Update(context.WithoutCancel(ctx), func(tx vault.Tx) error {
		p, found, err := pendings.Get(tx, ticket)
		if err != nil || !found || p.Ended {
			return err
		}
		p.SignIn, p.Ended, p.Remarks = nil, true, s.Draft.Notes
		if failure != nil {
			p.Failure = failure.Error()
		}
		return pendings.Put(tx, ticket, p)
	})
	return errors.Join(k.noteFailure(s.Draft.Record, failure), err)
}
