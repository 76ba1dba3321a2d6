package accounts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

var tokens = vault.Declare[Token]("tokens", vault.OwnerInValue(Token.rowOwner), vault.FromBackup).Holding(vault.TokenRows)

const (
	// tokenPrefix lets a scanner, or a person, tell what has leaked.
	tokenPrefix  = "tgt_"
	idLength     = 12
	maxLabelSize = 200
)

// Token describes an API token, which is either a user's or an agent's. It holds no secret.
type Token struct {
	ID      string      `json:"id"`
	User    string      `json:"user,omitzero"`
	Agent   string      `json:"agent,omitzero"`
	Lane    policy.Lane `json:"lane,omitzero"`
	Label   string      `json:"label,omitzero"`
	By      string      `json:"by"`
	Created time.Time   `json:"created"`
	// Expires is zero for a token that lasts until it is revoked. For a
	// provider's user it is at most [SSOTokenLifetime] after their last sign-in, and moves with the next.
	Expires time.Time `json:"expires,omitzero"`
	// Expired is set only in a listing.
	Expired bool `json:"expired,omitzero"`
}

func (t Token) rowOwner() vault.Owner { return vault.Owner{User: t.User, Agent: t.Agent} }

// CreateToken fills in t's ID and time, and returns the token itself, which nothing can show again.
func (d *Directory) CreateToken(ctx context.Context, t Token) (Token, secret.Text, error) {
	value := newCredential(tokenPrefix)
	t.ID, t.User, t.Label, t.Created = digest(value)[:idLength], canonical(t.User), strings.TrimSpace(t.Label), d.now()
	err := d.change(ctx, t.record(audit.TokenCreated, t.By), func(tx vault.Tx) error {
		var owner account
		switch {
		case (t.User == "") == (t.Agent == ""):
			return problem.InField("user", errors.New("a token is for either a user or an agent: name one of them"))
		case t.User != "" && t.Lane != policy.Normal:
			return problem.InField("lane", errors.New("only an agent's token has a lane"))
		case len(t.Label) > maxLabelSize:
			return problem.InField("label", fmt.Errorf("a label has at most %d bytes", maxLabelSize))
		case t.User != "":
			var err error
			if owner, err = find(tx, t.User); err != nil {
				return problem.InField("user", err)
			}
		}
		stored := t
		if t.Expires = owner.expiryOf(t); owner.SignIn == BySSO && expired(t.Expires, t.Created) {
			return problem.InField("user", fmt.Errorf("the token would not work until %s signs in through the provider again: have them do that first", t.User))
		}
		return tokens.Put(tx, digest(value), stored)
	})
	if err != nil {
		return Token{}, secret.Text{}, err
	}
	return t, value, nil
}

// Tokens lists the tokens that have not been revoked, oldest first.
func (d *Directory) Tokens(ctx context.Context) (list []Token, err error) {
	err = d.vault.View(ctx, func(tx vault.Tx) error {
		list, err = tokens.List(tx, "")
		for i, t := range list {
			owner, _, _ := users.Get(tx, t.User) // An agent's token has no user.
			list[i].Expires = owner.expiryOf(t)
			list[i].Expired = expired(list[i].Expires, d.now())
		}
		return err
	})
	slices.SortStableFunc(list, func(a, b Token) int { return a.Created.Compare(b.Created) })
	return list, err
}

// RevokeToken ends a token, given by its ID or whole, and returns its ID.
func (d *Directory) RevokeToken(ctx context.Context, by, given string) (id string, err error) {
	if id = canonical(given); strings.HasPrefix(id, tokenPrefix) {
		id = digest(secret.New(strings.TrimSpace(given)))[:idLength]
	}
	return id, d.vault.Update(ctx, func(tx vault.Tx) error {
		keys := tokens.Keys(tx, id)
		if len(id) != idLength || len(keys) == 0 { // The error leaves out the id, which may be part of a token.
			return problem.InField("id", problem.New(problem.NotFound, "no token has that id or value").With(problem.Do("list the ids", problem.ListTokens, "")))
		}
		t, _, _ := tokens.Get(tx, keys[0]) // A damaged token must be revocable too.
		t.ID = id
		if err := tokens.Delete(tx, keys[0]); err != nil {
			return err
		}
		return d.audit.Append(t.record(audit.TokenRevoked, by))
	})
}

func (t Token) record(event audit.Event, by string) audit.Record {
	detail := strings.TrimSpace(t.ID + " " + t.User)
	if t.Lane != policy.Normal {
		detail += " in the lane " + t.Lane.String()
	}
	return audit.Record{Event: event, By: by, Agent: t.Agent, Detail: detail}
}
