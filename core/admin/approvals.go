package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The methods for calls that wait for a person.
var (
	ApprovalList   = reads("approvals.list", Approvers, call.listCards)
	ApprovalShow   = reads("approvals.show", Approvers, call.showCard)
	ApprovalDecide = changes("approvals.decide", Approvers, call.decideCard)
	GrantList      = reads("approvals.grants", Approvers, call.listGrants)
	GrantRevoke    = changes("approvals.revoke", Approvers, call.revokeGrant)
	SetApprovers   = changes("approvals.set_approvers", Admins, call.setApprovers)
	WebhookShow    = reads("approvals.webhook", Admins, call.showWebhook)
	WebhookSet     = changes("approvals.set_webhook", Admins, call.setWebhook)
	WebhookTest    = changes("approvals.test_webhook", Admins, call.testWebhook)
	ApprovalFollow = reads("approvals.follow", LocalUser, call.followCards)
	ApprovalAwait  = reads("approvals.await", LocalUser, call.awaitDecision)
)

// CardFilter selects cards. What it leaves empty selects all.
type CardFilter struct {
	Agent string         `json:"agent_id"`
	State approval.State `json:"state"`
}

func (p CardFilter) subject() (server.ID, error) { return agentOrAll(p.Agent) }

// Cards lists the approval cards that the caller may decide, oldest first.
type Cards struct {
	Cards []approval.Card `json:"approvals"`
}

func (c call) listCards(ctx context.Context, p CardFilter) (Cards, error) {
	if !slices.Contains([]approval.State{"", approval.Pending, approval.Approved, approval.Denied, approval.Expired, approval.Used}, p.State) {
		return Cards{}, problem.InField("state", errors.New("choose pending, approved, denied, expired or used"))
	}
	cards, err := c.Inbox.List(ctx, p.Agent)
	cards = slices.DeleteFunc(cards, func(card approval.Card) bool {
		return !c.caller.MayApprove(card.Agent) || p.State != "" && card.State != p.State
	})
	present := c.cardPresenter(ctx)
	for i := range cards {
		cards[i] = present(cards[i])
	}
	return Cards{cards}, err
}

// cardPresenter returns a function that prepares a card for the caller: it sets the Summary and
// the Obstacle, and keeps only the answers that they may give. It reads the settings of each server once.
func (c call) cardPresenter(ctx context.Context) func(approval.Card) approval.Card {
	finders := map[server.ID]func(approval.Card) string{}
	return func(card approval.Card) approval.Card {
		if card.ID != "" {
			card.Summary = card.Summarize().String()
		}
		if card.State != approval.Pending {
			card.Always, card.NoAlways = nil, ""
		} else if !c.mayEditPolicy() {
			card.Always, card.NoAlways = nil, onlyAdminsAddRules
		}
		if !card.IsOpen() {
			return card
		}
		id := server.ID{Agent: card.Agent, Name: card.Server}
		if finders[id] == nil {
			finders[id] = c.obstaclesAt(ctx, id)
		}
		card.Obstacle = finders[id](card)
		return card
	}
}

const onlyAdminsAddRules = "only an administrator may add a rule"

func (c call) mayEditPolicy() bool { return PolicySetRule.Audience().Includes(c.caller) }

// obstaclesAt returns a function that says why a call to this server could not run now, if
// anything. It quotes no error, since those can hold settings that an approver may not see.
func (c call) obstaclesAt(ctx context.Context, id server.ID) func(approval.Card) string {
	terms, explainer, err := c.readTerms(ctx, id, nil)
	if _, unstored := errors.AsType[gate.Removed](err); unstored { // The call came through a proxy that was given a command.
		terms, explainer, err = c.readTerms(ctx, id, &server.Record{ID: id, Status: server.Local, Command: &server.Command{}})
	}
	return func(card approval.Card) string {
		switch {
		case errors.Is(err, agent.ErrUnknown):
			return "the agent has been removed"
		case err != nil:
			return "the settings of its agent or server cannot be read"
		case terms.Paused:
			return "the agent is paused"
		case terms.Server.Status == server.Disabled:
			return "the server is disabled"
		case terms.Server.Usable() != nil:
			return "the server is not connected"
		}
		if redact.HasPlaceholder(card.Arguments) { // The rules will see other values, so only a block of all calls is certain.
			card.Arguments = nil
		}
		one := explainer
		one.Listing.Tools = slices.DeleteFunc(slices.Clone(one.Listing.Tools), func(tool rawjson.Object) bool { return !tool.Get("name").Is(card.Tool) })
		if one.Call(card.Tool, card.Arguments).Verdict == policy.Block {
			return "it is blocked by a rule, or its tool is held for review"
		}
		return ""
	}
}

func (c call) readTerms(ctx context.Context, id server.ID, given *server.Record) (terms gate.Terms, explainer gate.Explainer, err error) {
	config, err := c.Gate(id, given)
	if err == nil {
		terms, err = config.Terms(ctx)
	}
	if err == nil {
		explainer, err = gate.ExplainStored(ctx, config)
	}
	return terms, explainer, err
}

func (c call) showCard(ctx context.Context, p OfID) (approval.Card, error) {
	card, err := c.Inbox.Card(ctx, p.ID)
	if err == nil && !c.caller.MayApprove(card.Agent) {
		return approval.Card{}, fmt.Errorf("%w: you are not an approver for that agent", ErrForbidden)
	}
	return c.cardPresenter(ctx)(card), err
}

// ApprovalDecision answers a card.
type ApprovalDecision struct {
	ID      string `json:"id"`
	Approve *bool  `json:"approve"`
	// Reason is passed on to the model with a denial.
	Reason string `json:"reason"`
	// For, a span such as "1h", lets an approval stand for this rule and tool.
	For string `json:"for"`
	// Session lets it stand for the calls of this kind in the same session.
	Session bool `json:"session"`
	// Always adds the rule that the card offers: the one that is kept to the values of the
	// arguments named in Only, if there are any.
	Always bool     `json:"always"`
	Only   []string `json:"only"`
}

func (c call) decideCard(ctx context.Context, p ApprovalDecision) (approval.Card, error) {
	card, err := c.showCard(ctx, OfID{p.ID})
	switch {
	case err != nil:
		return approval.Card{}, err
	case p.Always && !c.mayEditPolicy():
		return approval.Card{}, fmt.Errorf("%w: %s", ErrForbidden, onlyAdminsAddRules)
	case p.Session && card.Session == "":
		return approval.Card{}, problem.InField("session", fmt.Errorf("it is not known which session %s came from, so it cannot be approved for that", card.ID))
	}
	if p.Approve == nil {
		return approval.Card{}, problem.InField("approve", errors.New("say whether to approve: true or false"))
	}
	standing, err := parseSpan("for", p.For)
	if err != nil {
		return approval.Card{}, err
	}
	decision := approval.Decision{Approve: *p.Approve, By: c.caller.Name, Reason: p.Reason, For: standing, Always: p.Always, Only: p.Only}
	if p.Session {
		decision.Session = card.Session
	}
	card, err = c.Inbox.Decide(ctx, p.ID, decision)
	return c.cardPresenter(ctx)(card), err
}

// followCards yields the pending cards, and then each new one, until ctx ends.
func (c call) followCards(ctx context.Context, p AnyAgent) (iter.Seq2[approval.Card, error], error) {
	return func(yield func(approval.Card, error) bool) {
		for card, err := range c.Inbox.Follow(ctx, p.Agent) {
			if !yield(c.cardPresenter(ctx)(card), err) {
				return
			}
		}
	}, nil
}

// awaitDecision returns when a card is no longer pending.
func (c call) awaitDecision(ctx context.Context, p OfID) (None, error) {
	return None{}, c.Inbox.AwaitDecision(ctx, p.ID)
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
	if Admins.Includes(c.caller) { // This also reaches a grant that an edit of agent.toml has taken off the list.
		return None{}, c.Inbox.Revoke(ctx, "", p.ID, c.caller.Name)
	}
	visible, err := c.listGrants(ctx, AnyAgent{})
	if err != nil {
		return None{}, err
	}
	at := slices.IndexFunc(visible.Grants, func(g approval.Grant) bool { return g.ID == p.ID })
	if at < 0 {
		return None{}, problem.InField("id", problem.New(problem.NotFound, "none of the standing approvals that you can see has that id").With(
			problem.Do("list them", problem.ListGrants, "")))
	}
	return None{}, c.Inbox.Revoke(ctx, visible.Grants[at].Agent, p.ID, c.caller.Name)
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

// Webhook says where waiting calls are announced. Host is empty if nowhere.
type Webhook struct {
	Host string `json:"host"`
	// Secret signs the notices. It is shown only when the webhook is set.
	Secret string `json:"secret,omitzero"`
	// The notes say why the latest notices did not reach the webhook or the notify command.
	problem.NoteList
}

func (c call) showWebhook(ctx context.Context, _ None) (Webhook, error) {
	hook, err := inbox.Webhook(ctx, c.Vault)
	shown := Webhook{Host: hook.Host()}
	failures, _ := inbox.NoticeFailures(ctx, c.Vault, c.Config.Approvals.NotifyCommand) // The doctor reports a damaged record.
	for _, failure := range failures {
		shown.AddNote(failure)
	}
	return shown, err
}

// NewWebhook replaces the webhook. Without a URL it removes it.
type NewWebhook struct {
	URL          secret.Text `json:"url"`
	AllowPrivate []string    `json:"allow_private"`
}

func (c call) setWebhook(ctx context.Context, p NewWebhook) (Webhook, error) {
	var hook approval.Webhook
	if url := strings.TrimSpace(p.URL.Reveal()); url != "" {
		if _, err := address.NewScope(url, p.AllowPrivate); err != nil {
			return Webhook{}, problem.InField("url", err)
		}
		hook = approval.Webhook{URL: secret.New(url), Secret: subscription.NewSecret(), AllowPrivate: p.AllowPrivate}
	}
	if err := c.Inbox.SetWebhook(ctx, hook, c.caller.Name); err != nil {
		return Webhook{}, err
	}
	return Webhook{Host: hook.Host(), Secret: hook.Secret.Reveal()}, nil
}

func (c call) testWebhook(ctx context.Context, _ None) (None, error) {
	if err := c.Work.CheckNotices(ctx); err != nil {
		return None{}, err
	}
	return None{}, c.Notify(ctx, approval.Notice{Type: approval.Test})
}
