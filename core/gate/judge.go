package gate

import (
	"context"
	"errors"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/store/audit"
)

// These are the gate's own rules, as the audit log and the agent are told them. They
// are about the protocol and the gate's state; package policy has those about tools.
const (
	unavailableRule  = audit.UnavailableRule
	unlistableRule   = audit.UnlistableRule
	principalRule    = "block a request that is not known to come from this agent"
	pausedRule       = "block a paused agent"
	rateRule         = "block a call past the agent's rate limit"
	malformedRule    = "block a call that could be read in two ways"
	unrestorableRule = "block a placeholder that cannot be restored"
	outdatedRule     = "block a call that the tool's changed definition no longer takes"
	retargetedRule   = "block a call whose server has got another address or command since its approval was asked for"
	strayRule        = "block a placeholder outside a tool call: only there can it be restored"
	eventsRule       = "block events/*: only an administrator subscribes to events"
	unknownRule      = "block a method that the gate does not know, since rules or a lane apply"
	misspeltRule     = "block another spelling of a method that the gate knows"
	notificationRule = "block a request that is sent as a notification"
)

// judge adds c to the batch as passed or refused, unless c has to wait for a listing
// or a person. After such a wait it comes back through admit and is judged again.
func (g *Gate) judge(s *snapshot, c *call, b *batch) {
	isNew := c.forward.Method == "" // forward is empty only the first time that a call is judged.
	c.forward = c.Message
	// A listen request lasts as long as its session, which a pause or a removal ends anyway.
	if isNew && s.Agent != nil && c.Message.Method != mcp.Listen {
		g.track(c)
	}
	switch {
	case c.Context.Err() != nil:
		b.refuse(c, context.Cause(c.Context))
	case s.Agent == nil:
		b.pass(c)
	case !g.serves(s, c.principal):
		b.refuse(c, refusal(principalRule), s.requestRefusal(c, principalRule))
	case s.Paused:
		g.refusePaused(s, c, b)
	case isNew && !g.withinLimits(s, c, b): // withinLimits has added the refusal to the batch.
	case c.Message.Method == mcp.CallTool:
		g.judgeTool(s, c, b)
	default:
		g.judgeMethod(s, c, b)
	}
}

func (g *Gate) judgeTool(s *snapshot, c *call, b *batch) {
	if err := c.readTool(); err != nil {
		b.refuse(c, err, s.requestRefusal(c, malformedRule))
		return
	}
	if c.approved.outdated(s.Server) {
		b.refuse(c, refusal(retargetedRule), s.record(audit.ToolRefused, c.principal, c.tool, policy.Decision{Verdict: policy.Block, Rule: retargetedRule}))
		return
	}
	if c.info == nil {
		if c.info = g.tools.find(c.tool, g.config.Now()); c.info == nil {
			g.awaitListing(c)
			return
		}
	}
	if err := g.watch(s, c); err != nil {
		b.refuse(c, g.refusalFor(err), s.requestRefusal(c, historyRule))
		return
	}
	g.resumeRound(c)
	e := g.evaluate(s, c)
	switch {
	case e.Verdict == policy.Block:
		b.refuse(c, e.refusal, s.record(audit.ToolRefused, c.principal, c.tool, e.Decision))
	case e.Verdict == policy.Ask && c.approved == nil:
		g.seekApproval(s, c, e)
	default:
		if e.Decision != c.audited { // A call that is resent is audited only once.
			record := s.record(audit.ToolCalled, c.principal, c.tool, e.Decision)
			if c.bringsInput() {
				record.Detail = audit.NextRound
			}
			b.records, c.audited = append(b.records, c.withApproval(record)), e.Decision
		}
		b.pass(c)
	}
}

// bringsInput reports whether the call answers a round of its server. The gate's own rounds have been taken out of it.
func (c *call) bringsInput() bool {
	return !c.Message.Body.Get("requestState").IsNull() || !c.Message.Body.Get("inputResponses").IsNull()
}

// readTool sets c.tool. It fails if a server could read the parameters differently.
func (c *call) readTool() error {
	params := c.Message.Body
	err := params.CheckUnambiguous("name", "arguments", "_meta", "requestState", "inputResponses")
	var named bool
	if c.tool, named = params.Get("name").Text(); err == nil && !named {
		err = errors.New("a tool's name is a string")
	}
	if arguments := params.Get("arguments"); err == nil && !arguments.IsNull() && !arguments.IsObject() {
		err = errors.New("a tool's arguments are an object")
	}
	if err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	return nil
}

// evaluation is the decision on a tool call, with what it takes to carry it out.
type evaluation struct {
	policy.Decision
	// refusal is the agent's answer if the verdict is Block.
	refusal error
	// note and rulesDigest go on the [approval.Call] if the verdict is Ask.
	note, rulesDigest string
	// asking are the rules for which rulesDigest stands.
	asking []policy.Rule
}

// evaluate restores a call's placeholders and decides it. The restored arguments
// are what the rules see, and also what is forwarded.
func (g *Gate) evaluate(s *snapshot, c *call) evaluation {
	tool, held := s.describeTool(c.tool, c.info)
	judged := policy.Call{Tool: tool, Arguments: c.Message.Body.Get("arguments"), History: g.historyOf(s, c)}
	var e evaluation
	if held == nil && g.config.Placeholders != nil && redact.HasPlaceholder(judged.Arguments) {
		restored, origins, err := g.config.Placeholders.Restore(c.Context, s.Agent.Name, judged.Arguments)
		switch {
		case errors.Is(err, redact.ErrUnknown) && s.isPlainText(judged.Arguments):
		case err != nil:
			e.Effect, e.Rule, e.refusal = policy.MostDangerous(s.Agent.Policy.EffectsOf(judged)), unrestorableRule, refusal(g.describe(err))
			return e
		default:
			if judged.Discloses = s.discloses(c.tool, judged.Arguments); judged.Discloses {
				e.note = disclosureNote(origins)
			}
			judged.Arguments, c.forward = restored, c.Message.With("arguments", restored)
		}
	}

	rules, outdated := s.rules(c.principal), s.checkAgainstChange(c.info.definition, judged.Arguments)
	switch e.Decision = rules.Decide(judged); {
	case held != nil:
		e.refusal = g.refusalFor(held)
	case e.Verdict == policy.Block && e.After:
		e.refusal = refusal(e.Rule + ": this session has had " + e.Source)
	case e.Verdict == policy.Block:
		e.refusal = refusal(e.Rule)
	case outdated != nil:
		e.Verdict, e.Rule, e.refusal = policy.Block, outdatedRule, g.refusalFor(outdated)
	case e.Verdict == policy.Ask:
		e.asking = rules.AskRules(judged)
		e.rulesDigest = s.rulesDigest(e.asking)
		e.Effect = policy.MostDangerous(s.Agent.Policy.EffectsOf(judged))
	}
	return e
}

// disclosureNote tells the approver where the redacted values in a call came from.
func disclosureNote(origins []redact.Origin) string {
	texts := make([]string, len(origins))
	for i, origin := range origins {
		texts[i] = origin.String()
	}
	return "Approving sends the real values behind its placeholders: " + strings.Join(texts, "; ") + "."
}

// refusePaused answers a ping and a handshake itself, so that a client can connect
// and stay connected until the agent is resumed. It refuses every other request.
func (g *Gate) refusePaused(s *snapshot, c *call, b *batch) {
	switch c.Message.Method {
	case mcp.Ping:
		c.Done(mcp.EmptyAnswer(c.Message))
	case mcp.Initialize, mcp.Discover:
		c.Done(g.link.AnswerHandshake(c.Message))
		if !g.resuming.Swap(true) {
			_ = g.background(g.announceResume) // A closed gate has no client to tell.
		}
	default:
		g.refuseCounted(s, c, b, pausedRule, g.pausedRefusal(s))
	}
}

func (g *Gate) pausedRefusal(s *snapshot) error {
	return g.refusalFor(agent.PausedError(s.Agent.Name))
}

// announceResume waits for the pause to end, and then has the client ask for its lists again.
func (g *Gate) announceResume() {
	for g.tick() {
		if s, err := g.snapshot(); err == nil && !s.Paused {
			g.resuming.Store(false)
			g.link.NotifyListChanges()
			return
		}
	}
}
