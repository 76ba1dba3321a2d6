package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// progressInterval is how often a waiting call reports progress, for clients that time out on silence.
const progressInterval = 5 * time.Second

// outcomeTimeout is how long a busy store may hold up the answer to an approved call.
const outcomeTimeout = 5 * time.Second

// These errors end a call's wait while its card stays pending.
var (
	errStillPending = errors.New("the approval is still pending")
	errAskInRound   = errors.New("a modern client must first get an input_required result, which asks its user")
)

// seekApproval has a call wait for a person in the background, so that other calls go on.
func (g *Gate) seekApproval(s *snapshot, c *call, e evaluation) {
	if err := g.background(func() { g.awaitApproval(s, c, e) }); err != nil {
		g.fail(c, err)
	}
}

// awaitApproval admits the call again once it is approved, and otherwise answers it.
func (g *Gate) awaitApproval(s *snapshot, c *call, e evaluation) {
	toApprove := s.callToApprove(c, e)
	var (
		consent = &approval.Consent{}
		card    approval.Card
		err     error
	)
	if g.config.Inbox != nil {
		consent, card, err = g.waitInInbox(c, toApprove)
	} else {
		err = g.askApprover(c, toApprove)
	}
	if err == nil {
		g.approve(c, *consent)
		c.approved.server = s.Server
		c.info = nil // Without info, the tool is looked up again.
		g.admit(c)   // The rules or the tool may have changed during the wait.
		return
	}
	if errors.Is(err, errAskInRound) {
		c.Done(g.askInRound(c, card))
		return
	}

	record := s.record(audit.ToolRefused, c.principal, c.tool, e.Decision)
	answer := jsonrpc.NewFailure(c.Message.ID, refusal(e.Rule+": "+g.describe(err)))
	record.Approval = card.ID
	switch refused, settled := errors.AsType[*approval.Refusal](err); {
	case settled:
		record.Detail, record.Approval, record.Approver = string(refused.Card.State), refused.Card.ID, refused.Card.By
	case c.Context.Err() != nil:
		record.Detail = "cancelled"
	case errors.Is(err, errStillPending):
		record.Detail, answer = "pending", pendingAnswer(c.Message, card)
	}
	_ = g.config.Audit.Append(record) // The call does not run either way.
	g.answer(c, answer)
}

// callToApprove describes a call to the person who is asked. They see the arguments as the agent
// sent them, with their placeholders.
func (s *snapshot) callToApprove(c *call, e evaluation) approval.Call {
	tool, _ := s.describeTool(c.tool, c.info)
	asked := approval.Asked{
		Policy:   &s.Agent.Policy,
		Call:     policy.Call{Tool: tool, Arguments: c.Message.Body.Get("arguments"), Discloses: e.note != ""},
		Restored: c.forward.Body.Get("arguments"),
		After:    e.After, Schema: c.info.definition.InputSchema(), IsSecret: s.isSecret,
	}
	restored := policy.Call{Tool: tool, Arguments: asked.Restored}
	asked.Effects = asked.Policy.EffectsOf(restored)
	call := approval.Call{
		Server: s.Server.ID, Tool: c.tool, Effect: policy.MostDangerous(asked.Effects), Effects: asked.Effects,
		Rule: e.Rule, RulesDigest: e.rulesDigest, Arguments: asked.Call.Arguments, Note: e.note,
		Session: approval.SessionID(c.principal.Session), Offer: asked.Offer(), Unrecognised: asked.Policy.IsUnrecognised(restored),
		LiveValues: s.Server.LiveDigest(), Hinted: asked.Policy.DeletesOnlyByHint(restored),
	}
	for _, rule := range e.asking {
		call.AskRules = append(call.AskRules, s.rulesDigest([]policy.Rule{rule}))
	}
	if c.principal.Stateless {
		call.Credential = approval.SessionID(c.principal.Client.ID)
	}
	if e.After {
		call.Source = cmp.Or(e.Source, "what may be a result from any tool, since the session is not known")
	}
	return call
}

// secretDetector finds secrets whatever an agent's settings are.
var secretDetector = sync.OnceValue(func() *redact.Redactor {
	return redact.New(redact.Options{Settings: agent.Redaction{Detect: []string{agent.DetectSecrets}}})
})

// isSecret reports whether a string holds a placeholder, one of the server's credentials, what
// looks like a secret, or a match of one of the agent's own patterns.
func (s *snapshot) isSecret(v rawjson.Value) bool {
	text, _ := v.Text()
	_, found := secretDetector().Message(jsonrpc.NewNotification(mcp.CallTool, rawjson.Object{}.With("text", v)), mcp.CallTool)
	return len(found) > 0 || redact.HasPlaceholder(v) || s.redactor.ContainsCredential(v) ||
		slices.ContainsFunc(s.Agent.Redaction.Patterns, func(p agent.Pattern) bool { return p.Regexp.MatchString(text) })
}

// approvedCall is the consent that a call has, and what has become of the call so far.
type approvedCall struct {
	approval.Consent
	// server is the one that the call was for when a person was asked, if the call waited.
	server    *server.Record
	outcome   approval.Outcome
	refusedBy string
}

// outdated reports whether the call was approved for another address or command than the server has now.
func (a *approvedCall) outdated(now *server.Record) bool {
	return a != nil && a.server != nil && !a.server.Updated.Equal(now.Updated) && !a.server.SameTarget(*now)
}

// approve lets a call pass the rules that ask. If the call has a card, its outcome is noted
// there before the client gets the answer, since the process may end right after that.
func (g *Gate) approve(c *call, consent approval.Consent) {
	c.approved = &approvedCall{Consent: consent, outcome: approval.NotSent}
	if consent.ID == "" || consent.Standing {
		return
	}
	done := c.Done
	c.Done = func(answer jsonrpc.Message) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(g.lifetime), outcomeTimeout)
		defer cancel()
		// If this fails, the card says that no result is on record.
		_ = g.config.Inbox.RecordOutcome(ctx, consent.ID, c.approved.outcome, c.approved.refusedBy)
		done(answer)
	}
}

// withApproval adds to the audit record of an approved call who approved it. If the record is
// a refusal, its rule is also kept for the card.
func (c *call) withApproval(record audit.Record) audit.Record {
	if c.approved == nil {
		return record
	}
	record.Approval, record.Approver = c.approved.ID, c.approved.By
	if c.approved.Standing {
		record.Detail = cmp.Or(record.Detail, "standing")
	}
	if record.Event == audit.ToolRefused {
		c.approved.refusedBy = record.Rule
	}
	return record
}

// outcomeOf says how a call that was forwarded has ended.
func outcomeOf(c *call, answer jsonrpc.Message, err error) approval.Outcome {
	switch {
	case upstream.IsUnsent(err):
		return approval.NotSent
	case err != nil && c.Context.Err() != nil:
		return approval.Cancelled
	case err != nil:
		return approval.Unanswered
	case answer.Failed || answer.Body.Get("isError").IsTrue():
		return approval.Failed
	case mcp.NeedsInput(answer):
		return approval.NeedsInput
	case startedTask(answer) != nil:
		return approval.TaskStarted
	}
	return approval.Succeeded
}

// rulesDigest returns a digest of the rules that ask, of the time when the server was last set up,
// and of its live variables' values. A standing approval covers a call only while that digest stays the same.
func (t Terms) rulesDigest(asking []policy.Rule) string {
	parts := append(policy.Describe(asking), t.Server.Updated.UTC().String()+t.Server.LiveDigest())
	slices.Sort(parts)
	return string(pin.Sum(fmt.Appendf(nil, "%q", parts)))
}

// askApprover puts a call to [Config.Approve], for as long as the client waits for the answer.
func (g *Gate) askApprover(c *call, toApprove approval.Call) error {
	if g.config.Approve == nil {
		return errors.New("it needs an approval, and there is nobody to ask")
	}
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	defer context.AfterFunc(g.waiting, cancel)()
	toApprove.Arguments = bytes.Clone(toApprove.Arguments) // The approver must not be able to change what runs.
	approved, err := g.config.Approve(ctx, toApprove)
	if err == nil && !approved {
		err = errors.New("the approver said no")
	}
	return err
}

// waitInInbox waits for a decision for at most [Config.Hold], and also asks the client's
// user if it may. It also returns the card that it last waited on.
func (g *Gate) waitInInbox(c *call, toApprove approval.Call) (consent *approval.Consent, card approval.Card, err error) {
	var reporter sync.WaitGroup
	defer reporter.Wait() // No progress may follow the call's answer.
	ctx, stop := context.WithCancelCause(c.Context)
	defer stop(nil)

	// The hold starts only once there is a card, so that even the shortest hold leaves one.
	consent, err = g.config.Inbox.Await(ctx, toApprove, func(waitingOn approval.Card) {
		first := card.ID == ""
		card = waitingOn
		card.Session = toApprove.Session // The card may be that of the same call in another session.
		switch asks := g.config.AskClient && !c.asked && g.clientShowsForms(c.Message); {
		case asks && mcp.VersionOf(c.Message) != "": // Only a modern request names its version.
			stop(errAskInRound)
			return
		case asks:
			g.askInDialog(card)
		}
		if first {
			reporter.Go(func() {
				g.waitOutHold(ctx, c, waitingOn)
				stop(errStillPending)
			})
		}
	})
	return consent, card, err
}

// waitOutHold returns when the hold is over, ctx ends or the client leaves. Until then
// it sends progress, if the request asked for it.
func (g *Gate) waitOutHold(ctx context.Context, c *call, card approval.Card) {
	holdOver := time.After(g.config.Hold)
	message := g.describe(problem.New(problem.ReviewNeeded, "Waiting for a person's approval").With(
		problem.Do("approve it", problem.Approve, "", card.ID)))
	for count := 1; ; count++ {
		if token := mcp.Meta(c.Message).Get("progressToken"); token != nil {
			// It counts in thousandths, to stay below the progress that the server reports later.
			cmp.Or(c.Stream, g.client).Notify(jsonrpc.NewNotification(mcp.Progress, rawjson.Object{}.
				With("progressToken", token).
				With("progress", strconv.AppendFloat(nil, float64(count)/1000, 'f', -1, 64)).
				With("message", rawjson.String(message))))
		}
		select {
		case <-time.After(progressInterval):
			continue
		case <-holdOver:
		case <-c.Disconnected:
		case <-g.waiting.Done():
		case <-ctx.Done():
		}
		return
	}
}

// pendingAnswer tells the model to repeat the call. It is a tool's result, which every client shows to its model.
func pendingAnswer(request jsonrpc.Message, card approval.Card) jsonrpc.Message {
	text := "This call has not run: a person's approval is pending (approval request " + card.ID + "). " +
		"Tell the user, and repeat the same call with exactly the same arguments to go on waiting. " +
		"It runs only when it is repeated after the approval."
	block := rawjson.Object{}.With("type", rawjson.String("text")).With("text", rawjson.String(text))
	return mcp.Answer(request, rawjson.Object{}.With("content", rawjson.Array(block.Value())).With("isError", rawjson.Value("true")))
}
