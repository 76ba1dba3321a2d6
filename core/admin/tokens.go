package admin

import (
	"context"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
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
	lifetime, err := ParseSpan("expires", p.Expires)
	if err != nil {
		return CreatedToken{}, err
	}
	if wanted.Lane, err = policy.ParseLane(p.Lane); err != nil {
		return CreatedToken{}, problem.InField("lane", err)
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

func (c call) revokeToken(ctx context.Context, p OfID) (None, error) {
	_, err := c.Accounts.RevokeToken(ctx, c.caller.Name, p.ID)
	return None{}, err
}
