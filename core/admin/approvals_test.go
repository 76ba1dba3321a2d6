package admin_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// startCall calls a tool that needs approval. It returns the card, and a function that waits for the call's end.
func (f *fixture) startCall() (approval.Card, func() error) {
	f.Helper()
	ended := make(chan error, 1)
	go func() {
		_, err := try(f, admin.ToolCall, admin.ToolRequest{Agent: "nova", Server: "notes", Tool: "delete_note"})
		ended <- err
	}()
	for card, err := range must(f, admin.ApprovalFollow, admin.AnyAgent{}) {
		f.check(err)
		return card, func() error { return <-ended }
	}
	f.Fatal("no card arrived")
	return approval.Card{}, nil
}

func approverOf(agent string) accounts.Caller {
	return accounts.Caller{User: accounts.User{Name: "ada", Role: accounts.Member, Approves: []string{agent}}}
}

func TestAnApproverSeesAndDecidesOnlyTheirAgentsCalls(t *testing.T) {
	f := newFixture(t)
	card, wait := f.startCall()
	approve := admin.ApprovalDecision{ID: card.ID, Approve: new(true), For: "1h"}
	seen, listErr := admin.ApprovalList.Call(t.Context(), f.api, approverOf("rex"), admin.CardFilter{})
	if _, err := admin.ApprovalDecide.Call(t.Context(), f.api, approverOf("rex"), approve); !errors.Is(err, admin.ErrForbidden) || len(seen.Cards) > 0 || listErr != nil {
		t.Errorf("another agent's approver got %v, and saw %v, %v", err, seen, listErr)
	}
	_, err := admin.ApprovalDecide.Call(t.Context(), f.api, approverOf("nova"), approve)
	f.check(errors.Join(err, wait()))

	if _, err := admin.GrantRevoke.Call(t.Context(), f.api, approverOf("rex"), admin.OfID{ID: card.ID}); problem.CodeOf(err) != problem.NotFound {
		t.Errorf("another agent's approver revoked it with %v", err)
	}
	must(f, admin.GrantRevoke, admin.OfID{ID: card.ID})
	want(f, len(must(f, admin.GrantList, admin.AnyAgent{}).Grants), 0)
}

func TestOnlySomebodyWhoMayEditThePolicyIsOfferedAlways(t *testing.T) {
	f := newFixture(t)
	card, wait := f.startCall()
	always := admin.ApprovalDecision{ID: card.ID, Approve: new(true), Always: true}
	seen, err := admin.ApprovalShow.Call(t.Context(), f.api, approverOf("nova"), admin.OfID{ID: card.ID})
	f.check(err)
	if _, err := admin.ApprovalDecide.Call(t.Context(), f.api, approverOf("nova"), always); !errors.Is(err, admin.ErrForbidden) || seen.Always != nil || seen.NoAlways == "" {
		t.Errorf("an approver got %v, and was offered %+v", err, seen.Offer)
	}
	wantField(f, "only", admin.ApprovalDecide, admin.ApprovalDecision{ID: card.ID, Approve: new(true), Always: true, Only: []string{"id"}})
	wantField(f, "only", admin.ApprovalDecide, admin.ApprovalDecision{ID: card.ID, Approve: new(true), Only: []string{"id"}})

	want(f, must(f, admin.ApprovalDecide, always).AddedRule, card.Always[0].Text)
	f.check(wait())
	want(f, strings.Contains(must(f, admin.PolicyReadFile, admin.OfAgent{Agent: "nova"}).Text, card.Always[0].Text), true)
	record := f.lastRecord(audit.PolicyChanged)
	want(f, []string{record.Rule, record.Approval, record.Detail}, []string{"allow tool notes.delete_note when * off", card.ID, "added"})
	must(f, admin.ToolCall, admin.ToolRequest{Agent: "nova", Server: "notes", Tool: "delete_note"})
}

func TestAlwaysLiftsNoBlockThatWasAddedWhileTheCallWaited(t *testing.T) {
	f := newFixture(t)
	card, wait := f.startCall()
	before := must(f, admin.PolicySetRule, admin.RuleChange{Agent: "nova", Effect: "delete", Verdict: "block"})
	_, err := try(f, admin.ApprovalDecide, admin.ApprovalDecision{ID: card.ID, Approve: new(true), Always: true})
	if err == nil || !strings.Contains(err.Error(), "no rule was added") || !strings.Contains(err.Error(), "a rule blocks this call") {
		t.Errorf("got %v", err)
	}
	want(f, must(f, admin.PolicyShow, admin.OfAgent{Agent: "nova"}), before)
	must(f, admin.ApprovalDecide, admin.ApprovalDecision{ID: card.ID, Approve: new(false)})
	want(f, wait() != nil, true)
}

func TestADecisionMustBeExplicitAndItsReasonReachesTheCaller(t *testing.T) {
	f := newFixture(t)
	card, wait := f.startCall()
	wantField(f, "approve", admin.ApprovalDecide, admin.ApprovalDecision{ID: card.ID})
	for _, span := range []string{"soon", "0s", "-1h", "70000d"} {
		wantField(f, "for", admin.ApprovalDecide, admin.ApprovalDecision{ID: card.ID, Approve: new(true), For: span})
	}
	must(f, admin.ApprovalDecide, admin.ApprovalDecision{ID: card.ID, Approve: new(false), Reason: "keep that note"})
	must(f, admin.ApprovalAwait, admin.OfID{ID: card.ID})
	if err := wait(); err == nil || !strings.Contains(err.Error(), "keep that note") {
		t.Errorf("the call ended with %v", err)
	}
}

func TestAnOpenCardSaysWhyItsCallCouldNotRun(t *testing.T) {
	setRules := func(rules string) func(vault.Tx) error {
		return func(tx vault.Tx) error {
			return vault.PutDocument(tx, agent.PolicyOf("nova"), "[capabilities]\naction_rules = ["+rules+"]")
		}
	}
	blockFor := func(id string) string {
		return `{ tool = "notes.delete_note", when = [{ field = "id", op = "eq", value = "` + id + `" }], verdict = "block" }`
	}
	pause := func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) }
	for name, c := range map[string]struct {
		server   string
		change   func(vault.Tx) error
		obstacle string
	}{
		"paused":                      {"notes", pause, "the agent is paused"},
		"paused, and no such server":  {"given", pause, "the agent is paused"},
		"a server that is not stored": {"given", setRules(""), ""},
		"blocked":                     {"notes", setRules(blockFor("7")), "it is blocked by a rule, or its tool is held for review"},
		"another call is blocked":     {"notes", setRules(blockFor("8")), ""},
		"broken settings":             {"notes", setRules("oops"), "the settings of its agent or server cannot be read"},
		"removed": {"notes", func(tx vault.Tx) error {
			_, err := vault.DeleteDocument(tx, agent.PolicyOf("nova"))
			return err
		}, "the agent has been removed"},
		"disconnected": {"notes", func(tx vault.Tx) error {
			record, err := vault.Server(tx, server.ID{Agent: "nova", Name: "notes"})
			record.Status = server.NeedsSignIn
			return errors.Join(err, vault.Servers.Put(tx, record.Key(), record))
		}, "the server is not connected"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			ctx, leave := context.WithCancel(t.Context())
			call := approval.Call{Server: server.ID{Agent: "nova", Name: c.server}, Tool: "delete_note", Effect: policy.Delete, Arguments: rawjson.Value(`{"id":"7"}`)}
			_, _ = f.Inbox.Await(ctx, call, func(approval.Card) { leave() }) // The card stays pending.
			f.check(f.Vault.Update(t.Context(), c.change))
			pending := must(f, admin.ApprovalList, admin.CardFilter{}).Cards[0]
			approved := must(f, admin.ApprovalDecide, admin.ApprovalDecision{ID: pending.ID, Approve: new(true)})
			want(f, []string{pending.Obstacle, approved.Obstacle}, []string{c.obstacle, c.obstacle})
			want(f, strings.Contains(approved.DescribeCall(), "It runs when"), c.obstacle == "")
		})
	}
}

func TestATestNoticeNeedsSomewhereToGo(t *testing.T) {
	f := newFixture(t)
	var sent []approval.Notice
	f.Notify = func(_ context.Context, notice approval.Notice) error {
		sent = append(sent, notice)
		return nil
	}
	f.api = admin.New(f.Dependencies)
	if _, err := try(f, admin.WebhookTest, admin.None{}); !errors.Is(err, autopilot.ErrNoNoticeTarget) {
		t.Errorf("got %v", err)
	}
	set := must(f, admin.WebhookSet, admin.NewWebhook{URL: secret.New("https://hooks.test/key")})
	want(f, set.Host, "hooks.test")
	want(f, strings.HasPrefix(set.Secret, "whsec_"), true)
	want(f, must(f, admin.WebhookShow, admin.None{}), admin.Webhook{Host: "hooks.test"})
	must(f, admin.WebhookTest, admin.None{})
	want(f, len(sent), 1)
}
