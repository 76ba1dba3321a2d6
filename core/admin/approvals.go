package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// CardFilter selects cards. What it leaves empty selects all.
type CardFilter struct {
	Agent string         `json:"agent_id"`
	State approval.State `json:"state"`
}

func (p CardFilter) subject() (server.ID, error) { return agentOrAll(p.Agent) }

// Cards lists those that the caller may decide, oldest first.
type Cards struct {
	Cards []approval.Card `json:"approvals"`
}

func (c call) listCards(ctx context.Context, p CardFilter) (Cards, error) {
	if !slices.Contains([]approval.State{"", approval.Pending, approval.Approved, approval.Denied, approval.Expired, approval.Used}, p.State) {
		return Cards{}, problem.InField("state", errors.New("choose pending, approved, denied, expired or used"))
	}
	cards, err := c.Inbox.List(ctx, p.Agent)
	return Cards{slices.DeleteFunc(cards, func(card approval.Card) bool {
		return !c.caller.MayApprove(card.Agent) || p.State != "" && card.State != p.State
	})}, err
}

func (c call) showCard(ctx context.Context, p OfID) (approval.Card, error) {
	card, err := c.Inbox.Card(ctx, p.ID)
	if err == nil && !c.caller.MayApprove(card.Agent) {
		return approval.Card{}, fmt.Errorf("%w: you are not an approver for that agent", ErrForbidden)
	}
	return card, err
}

// ApprovalDecision answers a card.
type ApprovalDecision struct {
	ID      string `json:"id"`
	Approve *bool  `json:"approve"`
	// Reason is passed on to the model with a denial.
	Reason string `json:"reason"`
	// For, a span such as "1h", lets an approval stand for this rule and tool.
	For string `json:"for"`
}

func (c call) decideCard(ctx context.Context, p ApprovalDecision) (approval.Card, error) {
	if _, err := c.showCard(ctx, OfID{p.ID}); err != nil {
		return approval.Card{}, err
	}
	if p.Approve == nil {
		return approval.Card{}, problem.InField("approve", errors.New("say whether to approve: true or false"))
	}
	standing, err := ParseSpan("for", p.For)
	if err != nil {
		return approval.Card{}, err
	}
	return c.Inbox.Decide(ctx, p.ID, approval.Decision{Approve: *p.Approve, By: c.caller.Name, Reason: p.Reason, For: standing})
}

// Grants lists the standing approvals of the agents that the caller decides for.
type Grants struct {
	Grants []approval.Grant `json:"grants"`
}

func (c call) listGrants(ctx context.Context, p AnyAgent) (Grants, error) {
	grants, err := c.Inbox.Grants(ctx, p.Agent)
	return Grants{slices.DeleteFunc(grants, func(g approval.Grant) bool { return !c.caller.MayApprove(g.Agent) })}, err
}

func (c call) revokeGrant(ctx context.Context, p OfID) (None, error) {
	theirs, err := c.listGrants(ctx, AnyAgent{})
	if err != nil {
		return None{}, err
	}
	at := slices.IndexFunc(theirs.Grants, func(g approval.Grant) bool { return g.ID == p.ID })
	if at < 0 {
		return None{}, problem.InField("id", errors.New("none of the standing approvals that you can see has that id"))
	}
	return None{}, c.Inbox.Revoke(ctx, theirs.Grants[at].Agent, p.ID, c.caller.Name)
}

// NamedApprovers are all who decide an agent's calls besides the administrators.
type NamedApprovers struct {
	Agent string   `json:"agent_id"`
	Users []string `json:"users"`
}

func (p NamedApprovers) subject() (server.ID, error) { return agentNamed(p.Agent) }

func (c call) setApprovers(ctx context.Context, p NamedApprovers) (None, error) {
	if _, err := c.agent(p.Agent); err != nil {
		return None{}, err
	}
	return None{}, c.Accounts.SetApprovers(ctx, c.caller.Name, p.Agent, p.Users)
}
