package gate

import (
	"errors"
	"slices"
	"sync/atomic"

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

// call is a request on its way through the gate.
type call struct {
	Request
	principal policy.Principal
	tool      string
	info      *toolInfo       // is nil until the server's listing has been consulted
	approved  *approvedCall   // is nil unless a person has agreed to the call
	asked     bool            // this is the repeat that carries the user's answer, so the user is not asked again
	resent    bool            // the call passed once, but its session ended before it was sent
	audited   policy.Decision // is the decision under which the call was last audited
	forward   jsonrpc.Message // is what the server gets once the call has passed

	watched []policy.Selector // are those of the agent's rules with After
	reading Reading           // is what the server's answer will be to the session, once expects is set
	expects atomic.Bool
}

// batch collects the outcomes of calls that arrived together, so that they share
// one write to the audit log.
type batch struct {
	records []audit.Record
	passed  []*call
	refused []refusedCall
}

type refusedCall struct {
	call *call
	err  error
}

func (b *batch) pass(c *call) { b.passed = append(b.passed, c) }

func (b *batch) refuse(c *call, err error, records ...audit.Record) {
	for _, record := range records {
		b.records = append(b.records, c.withApproval(record))
	}
	b.refused = append(b.refused, refusedCall{c, err})
}

// admit judges calls, audits the decisions, and only then answers or forwards each call.
func (g *Gate) admit(calls ...*call) {
	s, err := g.snapshot()
	if err != nil {
		for _, c := range calls {
			g.reject(c, err)
		}
		return
	}
	b := batch{passed: calls[:0], records: make([]audit.Record, 0, len(calls))}
	for _, c := range calls {
		g.judge(s, c, &b)
	}
	var auditErr error
	if len(b.records) > 0 {
		auditErr = g.config.Audit.Append(b.records...)
	}
	for _, r := range b.refused {
		g.fail(r.call, r.err)
	}
	for _, c := range b.passed {
		if auditErr != nil && c.Message.Method == mcp.CallTool {
			g.fail(c, refusal("the audit log cannot be written: "+g.describe(auditErr)))
		} else {
			g.forward(s, c)
		}
	}
}

// forward sends a call that has passed to the server, and its answer to the client.
func (g *Gate) forward(s *snapshot, c *call) {
	tracksTasks := g.config.Tasks != nil && s.Agent != nil
	if tracksTasks {
		if err := g.restrictToOwnTasks(s, c); err != nil {
			g.fail(c, err)
			return
		}
	}
	if err := g.expectReading(s, c); err != nil {
		g.fail(c, g.refusalFor(err))
		return
	}
	generation := g.tools.generation.Load()
	var stream upstream.Client
	if c.Stream != nil {
		stream = redactingClient{g, c.Stream}
	}
	g.link.Call(c.Context, c.forward, stream, func(answer jsonrpc.Message, err error) {
		if c.approved != nil {
			c.approved.outcome = outcomeOf(c, answer, err)
		}
		if !upstream.IsUnsent(err) { // Even an error may quote the server.
			if withheld := g.remember(c); withheld != nil {
				err = refusal("the request ran, but its answer is withheld: " + g.describe(withheld))
			}
		}
		switch {
		case upstream.IsUnsent(err) && !c.resent:
			c.resent, c.info = true, nil
			g.admit(c)
			return
		case err != nil:
			answer = g.failure(c.Message.ID, err)
		case answer.Failed || s.Agent == nil:
		case c.Message.Method == mcp.ListTools:
			answer = g.filterTools(c, answer, generation)
		case c.approved != nil && mcp.NeedsInput(answer):
			g.rounds.expect(c, answer.Body.Get("requestState"), round{consent: &c.approved.Consent}, g.config.Now())
		case tracksTasks:
			answer = g.trackTasks(s, c, answer)
		}
		g.answer(c, answer)
	})
}

// reject answers a call while the server is unusable or the terms cannot be read. A
// ping still succeeds, so that the client stays connected until that is mended.
func (g *Gate) reject(c *call, cause error) {
	if c.Message.Method == mcp.Ping {
		c.Done(mcp.EmptyAnswer(c.Message))
		return
	}
	if errors.Is(cause, server.ErrDisabled) && g.answerForDisabled(c) {
		return
	}
	if s := g.latest.Load(); s != nil && s.Agent != nil && c.Message.Method == mcp.CallTool {
		_ = g.config.Audit.Append(c.withApproval(s.requestRefusal(c, unavailableRule))) // It is refused either way.
	}
	g.fail(c, g.refusalFor(cause))
}

func (g *Gate) fail(c *call, err error) { g.answer(c, g.failure(c.Message.ID, err)) }

// failure returns the answer that reports an error. The error's stored form is no part of the message,
// which is redacted later, so its secrets are taken out here.
func (g *Gate) failure(id jsonrpc.ID, err error) jsonrpc.Message {
	scrubbed := problem.WithStoredForm(err, err, func(text string) string {
		if s := g.snapshotForAnswer(); s != nil {
			return redact.Scrub(text, slices.Concat(s.hidden(), s.credentials))
		}
		return text
	})
	return jsonrpc.NewWordedFailure(id, scrubbed, g.config.Wording)
}

// describe returns the text of an error for the agent, with its remedies in the configured wording.
func (g *Gate) describe(err error) string { return problem.Describe(err, g.config.Wording) }

// refusal returns the error for a request that the gate itself refuses.
func refusal(reason string) *jsonrpc.Error {
	return &jsonrpc.Error{
		Code:    mcp.CodeRefused,
		Message: refusedPrefix + reason,
		Data:    rawjson.Object{}.With("reason", rawjson.String(reason)).Value(),
	}
}

const refusedPrefix = "refused by Toolgate: "

// refusalFor returns a refusal that keeps its cause, and so the cause's remedies.
func (g *Gate) refusalFor(cause error) error { return causedRefusal{refusal(g.describe(cause)), cause} }

type causedRefusal struct {
	refusal *jsonrpc.Error
	cause   error
}

func (r causedRefusal) Error() string { return refusedPrefix + r.cause.Error() }

func (r causedRefusal) Unwrap() []error { return []error{r.refusal, r.cause} }

// record returns the audit record of a decision. The normal lane is not written down.
func (s *snapshot) record(event audit.Event, who policy.Principal, tool string, decision policy.Decision) audit.Record {
	record := audit.Record{
		Event: event, Agent: s.Agent.Name, By: who.Person, Server: s.Server.Name, Tool: tool,
		Effect: decision.Effect.String(), Verdict: decision.Verdict.String(), Rule: decision.Rule, Source: decision.Source,
	}
	if who.Lane != policy.Normal {
		record.Lane = who.Lane.String()
	}
	return record
}

// methodRefusal returns the audit record for refusing something other than a tool call.
func (s *snapshot) methodRefusal(who policy.Principal, method, rule string) audit.Record {
	record := s.record(audit.ToolRefused, who, "", policy.Decision{Rule: rule})
	record.Method = method
	return record
}

// requestRefusal returns the audit record for refusing any request under one of the gate's own rules.
func (s *snapshot) requestRefusal(c *call, rule string) audit.Record {
	if c.Message.Method != mcp.CallTool {
		return s.methodRefusal(c.principal, c.Message.Method, rule)
	}
	tool, _ := c.Message.Body.Get("name").Text()
	return s.record(audit.ToolRefused, c.principal, tool, policy.Decision{Rule: rule})
}
