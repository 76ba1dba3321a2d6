package admin

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/accounts"
	"github.com/toolgate/toolgate/core/field"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
)

// Tokens lists the API tokens, oldest first.
type Tokens struct {
	Tokens []accounts.Token `json:"tokens"`
}

func (c call) listTokens(ctx context.Context, _ None) (Tokens, error) {
	tokens, err := c.Accounts.Tokens(ctx)
	return Tokens{tokens}, err
}

// NewToken is for either a user or an agent.
type NewToken struct {
	User  string `json:"user"`
	Agent string `json:"agent_id"`
	// Lane is "explore" for an agent that may only read through this token.
	Lane  string `json:"lane"`
	Label string `json:"label"`
	// Expires is a span such as "720h". Without one the token lasts until it is revoked.
	Expires string `json:"expires"`
}

func (p NewToken) subject() (server.ID, error) { return agentOrAll(p.Agent) }

// CreatedToken is the one answer that holds the token itself.
type CreatedToken struct {
	accounts.Token
	Secret string `json:"token"`
}

func (c call) createToken(ctx context.Context, p NewToken) (CreatedToken, error) {
	wanted := accounts.Token{User: p.User, Agent: p.Agent, Label: p.Label, By: c.caller.Name}
	lifetime, err := span("expires", p.Expires)
	if err != nil {
		return CreatedToken{}, err
	}
	if wanted.Lane, err = policy.ParseLane(p.Lane); err != nil {
		return CreatedToken{}, field.Blame("lane", err)
	}
	if lifetime > 0 {
		wanted.Expires = c.Now().Add(lifetime)
	}
	if p.Agent != "" {
		if _, err := c.agent(p.Agent); err != nil {
			return CreatedToken{}, err
		}
	}
	token, value, err := c.Accounts.CreateToken(ctx, wanted)
	return CreatedToken{token, value.Reveal()}, err
}

// OfID names a token, a card, a standing approval or a request.
type OfID struct {
	ID string `json:"id"`
}

func (c call) revokeToken(ctx context.Context, p OfID) (None, error) {
	return None{}, c.Accounts.RevokeToken(ctx, c.caller.Name, p.ID)
}

// span reads a parameter such as "90m" or "30d", and gives zero for an empty one.
func span(parameter, text string) (time.Duration, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	length, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16) // more would overflow
		length = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || length <= 0 {
		return 0, field.Blame(parameter, errors.New("write a span such as 30m, 1h or 30d"))
	}
	return length, nil
}
